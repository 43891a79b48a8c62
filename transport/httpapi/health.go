package httpapi

import "net/http"

type statusJSON struct {
	Status string `json:"status"`
}

func (s *Server) healthRoutes() {
	s.handle("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, statusJSON{"ok"})
	})
	s.handle("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if why := s.broker.WhyNotReady(); why == "" {
			writeJSON(w, http.StatusOK, statusJSON{"ok"})
		} else {
			writeError(w, http.StatusServiceUnavailable, "unavailable", "this node is not ready: "+why)
		}
	})
}
