package remote

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/amqp091"
)

// Dial connects to the first node that is available. With no AMQP URL, it asks
// each node's HTTP API for the port. The name is shown in the list of connections.
func (b *Broker) Dial(ctx context.Context, name string) (client *amqp091.Client, err error) {
	nodes := &b.amqp
	if len(nodes.endpoints) == 0 {
		nodes = &b.web
	}
	err = nodes.try(func(e endpoint) (err error) {
		login := amqp091.Login{
			User: e.user, Password: e.password, Vhost: b.Vhost, Name: name, External: e.anonymous && len(b.tls.Certificates) > 0,
		}
		discovered := !e.isAMQP()
		if discovered {
			// Behind a port mapping, the port that a node names may be another broker's.
			if e, login.Cluster, err = b.discover(ctx, e); err != nil {
				return err
			}
		}
		if client, err = b.open(ctx, e, login); err == nil || ctx.Err() != nil || !Transient(err) {
			return err
		}
		if discovered {
			err = fmt.Errorf("its AMQP listener, %s: %w (add an amqp:// URL if the port is mapped)", e, err)
		}
		return unavailable{err}
	})
	return client, err
}

// Spread makes the next Dial start at the next URL.
func (b *Broker) Spread() {
	b.web.current.Add(1)
	b.amqp.current.Add(1)
}

func (b *Broker) open(ctx context.Context, e endpoint, login amqp091.Login) (*amqp091.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	dial := b.dialer().DialContext
	if e.secure() {
		dial = (&tls.Dialer{NetDialer: b.dialer(), Config: b.tls}).DialContext
	}
	socket, err := dial(ctx, "tcp", e.host)
	if err != nil {
		return nil, err
	}
	return amqp091.Open(ctx, socket, login)
}

// discover returns a node's AMQP endpoint, which has TLS if its HTTP one has, and its cluster's name.
func (b *Broker) discover(ctx context.Context, web endpoint) (endpoint, string, error) {
	var overview struct {
		Node      string
		Cluster   string `json:"cluster_name"`
		Listeners []struct {
			Node, Protocol string
			Port           int
		}
	}
	request := Request{Method: http.MethodGet, Path: "/api/overview"}
	if err := b.send(ctx, web, request, func(body io.Reader, _ int64) error { return json.NewDecoder(body).Decode(&overview) }); err != nil {
		return web, "", fmt.Errorf("asking for the AMQP port, which an amqp:// URL would give: %w", err)
	}
	e, protocol := web, "amqp"
	if e.scheme, e.path = "amqp", ""; web.secure() {
		e.scheme, protocol = "amqps", "amqp/ssl"
	}
	for _, listener := range overview.Listeners {
		if listener.Node == overview.Node && listener.Protocol == protocol {
			e.host = net.JoinHostPort(web.hostname, strconv.Itoa(listener.Port))
			return e, overview.Cluster, nil
		}
	}
	return web, "", &Refusal{http.StatusNotFound, fmt.Sprintf("%s lists no %s listener: add an AMQP URL", web, e.scheme)}
}

// Transient reports whether an error is the loss of a node, and not a broker's refusal.
func Transient(err error) bool {
	if _, lost := errors.AsType[unavailable](err); lost {
		return true
	}
	if refusal, ok := errors.AsType[*queue.Error](err); ok {
		return refusal.Code == queue.ConnectionForced
	}
	_, refused := errors.AsType[*Refusal](err)
	return !refused
}

// Redial connects and runs prepare, again and again while the failure is
// transient, for at most the given time. A locked queue counts as transient: the
// broker may not yet know that our last connection has gone.
func (b *Broker) Redial(ctx context.Context, name string, patience time.Duration, prepare func(*amqp091.Client) error) (*amqp091.Client, error) {
	deadline := time.Now().Add(patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		client, err := b.Dial(ctx, name)
		if err == nil {
			if err = prepare(client); err == nil {
				return client, nil
			}
			_ = client.Close()
		}
		refusal, _ := errors.AsType[*queue.Error](err)
		if locked := refusal != nil && refusal.Code == queue.ResourceLocked; !locked && !Transient(err) || time.Until(deadline) <= 0 {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}
