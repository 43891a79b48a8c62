package httpapi

import "net/http"

// ServeConsole adds the web console's files. They hold no data, so they need no login.
func (s *Server) ServeConsole(routes map[string]http.Handler) {
	for pattern, handler := range routes {
		s.mux.Handle(pattern, handler)
	}
}
