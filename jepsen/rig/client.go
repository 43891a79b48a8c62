package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/transport/amqp091"
	"github.com/sluicemq/sluice/transport/httpapi"
)

// A StatusError is an HTTP answer that is not 2xx.
type StatusError struct {
	Status int
	Body   string
}

func (e *StatusError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.Status, e.Body) }

// StatusOf returns the status of a StatusError, and 0 for any other error.
func StatusOf(err error) int {
	if refusal, ok := errors.AsType[*StatusError](err); ok {
		return refusal.Status
	}
	return 0
}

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

// Call is Request for an answer that must be 2xx. It decodes its JSON into reply, unless that is nil.
func (n *Node) Call(ctx context.Context, method, path string, body []byte, reply any) error {
	status, answer, err := n.Request(ctx, method, path, body)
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

// Do is Call with no limit but Patience.
func (n *Node) Do(method, path string, body []byte, reply any) error {
	return n.Call(context.Background(), method, path, body, reply)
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

// QuickClient returns a connection of Sluice's own AMQP 0-9-1 client, for a
// benchmark that amqp091-go would hold back. It is cut when the test ends.
func (n *Node) QuickClient() *amqp091.Client {
	t := n.cluster.t
	t.Helper()
	socket, err := net.Dial("tcp", n.AMQP)
	Must(t, err)
	client, err := amqp091.Open(context.Background(), socket, amqp091.Login{User: n.User, Password: n.Password, Vhost: "/"})
	Must(t, err)
	t.Cleanup(client.Abort)
	return client
}
