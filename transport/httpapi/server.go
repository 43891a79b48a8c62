// Package httpapi serves the HTTP API: RabbitMQ's management API, extended with
// Sluice's own fields and resources.
package httpapi

import (
	"net/http"
	"net/http/pprof"
	"net/url"
	"strings"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

// A Server is the handler of a node's HTTP address.
type Server struct {
	broker *broker.Broker
	mux    *http.ServeMux
	// patterns lists the routes, which a test compares with their description.
	patterns []string
}

// New returns the API of a broker.
func New(b *broker.Broker) *Server {
	s := &Server{broker: b, mux: http.NewServeMux()}
	s.healthRoutes()
	s.clusterRoutes()
	s.overviewRoutes()
	s.queueRoutes()
	s.queryRoutes()
	s.exchangeRoutes()
	s.messageRoutes()
	s.bindingRoutes()
	s.consumerRoutes()
	s.connectionRoutes()
	s.nodeRoutes()
	s.vhostRoutes()
	s.userRoutes()
	s.policyRoutes()
	s.definitionRoutes()
	s.featureRoutes()
	s.checkRoutes()
	s.openAPIRoutes()
	s.profileRoutes()
	return s
}

// ServeConsole adds the web console's files. They hold no data, so they need no login.
func (s *Server) ServeConsole(routes map[string]http.Handler) {
	for pattern, handler := range routes {
		s.mux.Handle(pattern, handler)
	}
}

// handle serves a pattern to anyone.
func (s *Server) handle(pattern string, handler http.HandlerFunc) {
	s.patterns = append(s.patterns, pattern)
	s.mux.HandleFunc(pattern, handler)
}

// route serves a pattern to users who have logged in. The handler writes the
// response, or else returns the error to answer with.
func (s *Server) route(pattern string, least role, handle func(*call) *queue.Error) {
	s.handle(pattern, func(w http.ResponseWriter, r *http.Request) {
		c := &call{broker: s.broker, w: w, r: r}
		defer c.end()
		err := c.login(least)
		if err == nil {
			err = handle(c)
		}
		if err != nil {
			c.refuse(err)
		}
	})
}

func (s *Server) profileRoutes() {
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /debug/pprof": func(w http.ResponseWriter, r *http.Request) {
			r.URL.Path += "/"
			pprof.Index(w, r)
		},
		"GET /debug/pprof/{name}":  pprof.Index,
		"GET /debug/pprof/profile": pprof.Profile,
		"GET /debug/pprof/trace":   pprof.Trace,
		"POST /debug/pprof/symbol": pprof.Symbol,
	} {
		s.route(pattern, administrator, func(c *call) *queue.Error {
			handler(c.w, c.r)
			return nil
		})
	}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	// A browser sends a remembered login, or guest's, from any page that asks it to.
	if origin := r.Header.Get("Origin"); origin != "" {
		if parsed, err := url.Parse(origin); err != nil || !strings.EqualFold(parsed.Host, r.Host) {
			writeError(w, http.StatusForbidden, "forbidden", "requests from pages of another origin are refused")
			return
		}
	}
	// ServeMux would take a name that is "/" or ".." for path syntax, so it is
	// given the path still escaped, and call.name undoes that.
	r = r.Clone(r.Context())
	r.URL.Path, r.URL.RawPath = r.URL.EscapedPath(), ""
	if len(r.URL.Path) > 1 {
		r.URL.Path = strings.TrimSuffix(r.URL.Path, "/")
	}
	if _, pattern := s.mux.Handler(r); pattern == "" {
		w = &jsonErrors{ResponseWriter: w}
	}
	s.mux.ServeHTTP(w, r)
}

// jsonErrors rewrites ServeMux's own 404 and 405 in the API's form.
type jsonErrors struct{ http.ResponseWriter }

func (w *jsonErrors) WriteHeader(status int) {
	writeError(w.ResponseWriter, status, strings.ToLower(strings.ReplaceAll(http.StatusText(status), " ", "_")), http.StatusText(status))
}

func (*jsonErrors) Write(text []byte) (int, error) { return len(text), nil }
