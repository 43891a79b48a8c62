// Package metrics serves a node's measurements in Prometheus's format.
//
// Everything is read at scrape time from counters that the node keeps anyway,
// and nothing goes through the log, so a scrape needs no majority and an
// unscraped node pays nothing.
package metrics

import (
	"log/slog"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluicemq/sluice/transport/broker"
)

// maxScrapes bounds the scrapes that run at once. One more gets 503.
const maxScrapes = 8

// Handlers are the answers that a scrape can get.
type Handlers struct {
	// All is for an administrator.
	All http.Handler
	// Public is for anyone else who may monitor. It names no private queue.
	Public http.Handler
	// Readiness says only whether the node is ready and knows a leader. It is
	// for a node that has had no majority since it started, and so cannot check
	// a password. Its counters, which trail those that it last showed, would
	// also read as a reset.
	Readiness http.Handler
}

// New returns the handlers of a broker. At most queueLimit queues get series of their own.
func New(b *broker.Broker, queueLimit int) Handlers {
	readiness := collector(func(s scrape) { s.readiness(b.Node()) })
	handler := func(parts ...prometheus.Collector) http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(parts...)
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
			ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: maxScrapes,
			ErrorLog: slog.NewLogLogger(b.Logger.Handler(), slog.LevelWarn),
		})
	}
	whole := func(named func(queue string) bool) http.Handler {
		return handler(
			readiness,
			collector(func(s scrape) { s.node(b) }),
			collector(func(s scrape) { s.members(b.Node()) }),
			collector(func(s scrape) { s.messages(b.Node(), queueLimit, named) }),
			collectors.NewGoCollector(),
			collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		)
	}
	return Handlers{Readiness: handler(readiness), All: whole(func(string) bool { return true }), Public: whole(broker.IsPublicQueue)}
}

// A collector describes nothing beforehand, which Prometheus calls unchecked:
// collecting for the sake of a description would need a node that has started.
type collector func(scrape)

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) { c(out) }

// A scrape takes the samples of one request.
type scrape chan<- prometheus.Metric

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("sluice_"+name, help, labels, nil)
}

func (s scrape) sample(d *prometheus.Desc, kind prometheus.ValueType, value float64, labels []string) {
	metric, err := prometheus.NewConstMetric(d, kind, value, labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(d, err)
	}
	s <- metric
}

func (s scrape) gauge(d *prometheus.Desc, value float64, labels ...string) {
	s.sample(d, prometheus.GaugeValue, value, labels)
}

func (s scrape) counter(d *prometheus.Desc, value uint64, labels ...string) {
	s.sample(d, prometheus.CounterValue, float64(value), labels)
}

func (s scrape) flag(d *prometheus.Desc, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(d, value, labels...)
}
