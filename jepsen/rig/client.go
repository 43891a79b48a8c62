package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/transport/httpapi"
)

// A StatusError is an HTTP answer that is not 2xx.
type StatusError struct {
	Status int
	Body   string
}

func (e *StatusError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.Status, e.Body) }

var httpClient = &http.Client{Timeout: Patience, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// Request makes an HTTP request as the rig's user, and returns any answer.
func (n *Node) Request(ctx context.Context, method, path string, body []byte) (status int, answer []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+n.HTTP+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.SetBasicAuth(n.User, n.Password)
	response, err := httpClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}

// Do is Request for an answer that must be 2xx. It decodes its JSON into reply, unless that is nil.
func (n *Node) Do(method, path string, body []byte, reply any) error {
	status, answer, err := n.Request(context.Background(), method, path, body)
	switch {
	case err != nil:
		return err
	case status/100 != 2:
		return &StatusError{status, string(answer)}
	case reply == nil:
		return nil
	}
	return json.Unmarshal(answer, reply)
}

// Get is Do for a GET.
func (n *Node) Get(path string, reply any) error { return n.Do(http.MethodGet, path, nil, reply) }

// QueuePath returns the path of a queue in the default vhost.
func QueuePath(name string) string { return "/api/queues/%2F/" + url.PathEscape(name) }

// Queue returns a queue in the default vhost, which must exist.
func (n *Node) Queue(name string) (q httpapi.QueueJSON) {
	n.cluster.t.Helper()
	if err := n.Get(QueuePath(name), &q); err != nil {
		n.cluster.t.Fatalf("queue %s on %s: %v", name, n.Name, err)
	}
	return q
}

// URL returns the node's AMQP URL, with the rig's user.
func (n *Node) URL() string {
	return (&url.URL{Scheme: "amqp", User: url.UserPassword(n.User, n.Password), Host: n.AMQP}).String()
}

// Dial returns an AMQP 0-9-1 connection that is closed when the test ends.
func (n *Node) Dial() *amqp.Connection {
	t := n.cluster.t
	t.Helper()
	conn, err := amqp.Dial(n.URL())
	if err != nil {
		t.Fatalf("connect to %s: %v", n.Name, err)
	}
	t.Cleanup(func() { _ = conn.CloseDeadline(time.Now().Add(time.Second)) })
	return conn
}

// A Channel is an amqp091-go channel with short forms that fail the test on an error.
type Channel struct {
	*amqp.Channel
	Conn *amqp.Connection
	t    T
}

// Channel returns a channel in confirm mode, on a connection of its own.
func (n *Node) Channel() *Channel {
	n.cluster.t.Helper()
	ch := &Channel{Conn: n.Dial(), t: n.cluster.t}
	var err error
	ch.Channel, err = ch.Conn.Channel()
	ch.Must(err)
	ch.Must(ch.Confirm(false))
	return ch
}

// Must fails the test if there is an error.
func (ch *Channel) Must(err error) {
	ch.t.Helper()
	if err != nil {
		ch.t.Fatalf("%v", err)
	}
}

// Declare declares a durable queue.
func (ch *Channel) Declare(name string, arguments amqp.Table) {
	ch.t.Helper()
	_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
	ch.Must(err)
}

// Offer publishes a message, and reports whether it was confirmed.
func (ch *Channel) Offer(exchange, key string, message amqp.Publishing) bool {
	ch.t.Helper()
	confirmation, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, message)
	ch.Must(err)
	return confirmation.Wait()
}

// Send publishes each body to a queue, and fails unless all are confirmed.
func (ch *Channel) Send(queue string, bodies ...string) {
	ch.t.Helper()
	var confirmations []*amqp.DeferredConfirmation
	for _, body := range bodies {
		confirmation, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Body: []byte(body)})
		ch.Must(err)
		confirmations = append(confirmations, confirmation)
	}
	for i, confirmation := range confirmations {
		if !confirmation.Wait() {
			ch.t.Fatalf("message %d of %d to %s was not confirmed", i+1, len(bodies), queue)
		}
	}
}

// Subscribe starts a consumer that must acknowledge.
func (ch *Channel) Subscribe(queue string, prefetch int, arguments amqp.Table) <-chan amqp.Delivery {
	ch.t.Helper()
	ch.Must(ch.Qos(prefetch, 0, false))
	deliveries, err := ch.Consume(queue, "", false, false, false, false, arguments)
	ch.Must(err)
	return deliveries
}

// Receive returns the next value of a channel, which must not be closed.
func Receive[V any](t T, values <-chan V) V {
	t.Helper()
	timeout := time.NewTimer(Patience)
	defer timeout.Stop()
	var value V
	select {
	case next, open := <-values:
		if value = next; !open {
			t.Fatalf("the channel of %T closed", value)
		}
	case <-timeout.C:
		t.Fatalf("no %T arrived", value)
	}
	return value
}
