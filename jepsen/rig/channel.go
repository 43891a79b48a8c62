package rig

import (
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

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
	Must(ch.t, err)
}

// Declare declares a durable queue.
func (ch *Channel) Declare(name string, arguments amqp.Table) {
	ch.t.Helper()
	_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
	ch.Must(err)
}

// DeclareMany declares the durable queues q-000000 and up, and waits only for the last.
func (ch *Channel) DeclareMany(count int) {
	ch.t.Helper()
	for i := range count {
		_, err := ch.QueueDeclare(fmt.Sprintf("q-%06d", i), true, false, false, i < count-1, nil)
		ch.Must(err)
	}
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
