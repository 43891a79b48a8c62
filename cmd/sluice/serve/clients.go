package serve

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/transport"
	"github.com/sluicemq/sluice/transport/admin"
	"github.com/sluicemq/sluice/transport/amqp091"
	"github.com/sluicemq/sluice/transport/amqp10"
	"github.com/sluicemq/sluice/transport/broker"
	"github.com/sluicemq/sluice/transport/httpapi"
	"github.com/sluicemq/sluice/transport/metrics"
	"github.com/sluicemq/sluice/transport/web"
)

// shutdownTimeout is how long clients have to take their last answers.
const shutdownTimeout = 5 * time.Second

// uploadTimeout is how long an HTTP request may take to arrive. It does not bound a query's wait.
const uploadTimeout = 10 * time.Minute

// clientListeners are where clients connect. The console's is nil if that is off.
type clientListeners struct{ amqp, http, console net.Listener }

// listenForClients comes before broker.New, which is told of the listeners.
func (s *settings) listenForClients(ctx context.Context) (l clientListeners, err error) {
	if l.amqp, err = s.listen(ctx, "amqp-addr", s.amqpAddress); err != nil {
		return l, err
	}
	if l.http, err = s.listen(ctx, "http-addr", s.httpAddress); err != nil || s.consoleAddress == "" {
		return l, err
	}
	l.console, err = s.listen(ctx, "console-addr", s.consoleAddress)
	return l, err
}

// listen opens the client listener that a flag names, with TLS if it is to have that.
func (s *settings) listen(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	described := broker.Listener{Protocol: strings.TrimSuffix(flag, "-addr"), Address: listener.Addr().String()}
	if t := &s.tls; t.config != nil && (len(t.listeners) == 0 || slices.Contains(t.listeners, described.Protocol)) {
		listener, described.Protocol, described.TLS = tls.NewListener(listener, t.config), secureProtocols[described.Protocol], true
	}
	s.broker.Listeners = append(s.broker.Listeners, described)
	return listener, nil
}

// serveClients gives each listener its protocols, and returns what closes them and their clients.
func (s *settings) serveClients(ctx context.Context, b *broker.Broker, l clientListeners) (shutDown func()) {
	protocols := &transport.Protocols{
		ByHeader: map[transport.Header]transport.Protocol{
			amqp091.Header: amqp091.Protocol(b), amqp10.SASLHeader: amqp10.Protocol(b, s.idleTimeout), amqp10.Header: amqp10.Protocol(b, s.idleTimeout),
		},
		Preferred: amqp091.Header, HandshakeTimeout: b.Limits.HandshakeTimeout,
	}
	accepting := make(chan struct{})
	go func() {
		defer close(accepting)
		transport.Accept(l.amqp, protocols.Serve)
	}()
	if l.console != nil {
		go transport.Accept(l.console, func(socket net.Conn) { admin.ServeConsole(ctx, b, socket) })
	}
	api := httpapi.New(b)
	api.ServeConsole(web.Routes())
	api.ServeMetrics(metrics.New(b, s.metricsQueueLimit))
	httpServer := &http.Server{
		Handler: api, ReadHeaderTimeout: b.Limits.HandshakeTimeout, ReadTimeout: uploadTimeout, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(b.Logger.Handler(), slog.LevelDebug),
	}
	go func() { _ = httpServer.Serve(l.http) }() // it returns only when shut down
	return func() {
		b.Logger.Info("shutting down")
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
		defer cancel()
		_ = l.amqp.Close()
		if l.console != nil {
			_ = l.console.Close()
		}
		b.Close(closing)
		_ = httpServer.Shutdown(closing)
		select {
		case <-accepting:
		case <-closing.Done():
		}
	}
}
