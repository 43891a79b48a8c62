package httpapi

import (
	"net/http"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/metrics"
)

// ServeMetrics adds /metrics, for users who may monitor: it names queues of every vhost.
func (s *Server) ServeMetrics(handlers metrics.Handlers) {
	s.handle("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		c := &call{broker: s.broker, w: w, r: r}
		switch err := c.login(monitoring); {
		case err == nil && c.user.Administrator():
			handlers.All.ServeHTTP(w, r)
		case err == nil:
			handlers.Public.ServeHTTP(w, r)
		case err.Code == queue.ConnectionForced:
			handlers.Readiness.ServeHTTP(w, r)
		default:
			c.refuse(err)
		}
	})
}
