package compare

import (
	"crypto/rand"
	"maps"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func (t trial) dial(node int) (*amqp.Connection, error) {
	return amqp.DialTLS(t.urls[node], anyCertificate.Clone())
}

func (t trial) connection(node int) *amqp.Connection {
	conn, err := t.dial(node)
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// channel opens a channel on a connection of its own.
func (t trial) channel(node int) *amqp.Channel {
	ch, err := t.connection(node).Channel()
	rig.Must(t, err)
	return ch
}

func declare(ch *amqp.Channel, arguments amqp.Table) (name string, err error) {
	all := amqp.Table{"x-queue-type": "quorum"}
	maps.Copy(all, arguments)
	q, err := ch.QueueDeclare("bench-"+rand.Text(), true, false, false, false, all)
	return q.Name, err
}

// queue declares a queue for the length of the trial.
func (t trial) queue(arguments amqp.Table) string {
	ch := t.channel(leader)
	name, err := declare(ch, arguments)
	rig.Must(t, err)
	t.Cleanup(func() {
		_, err := ch.QueueDelete(name, false, false, false)
		rig.Must(t, err)
	})
	return name
}

// filler returns the work of publishing count messages, of the usual size.
func (t trial) filler(queue string, count int) work {
	return flow{}.withDefaults().publisher(t, "", []string{queue}, 0, count)
}

func durable(size int) amqp.Publishing {
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Body: make([]byte, size)}
}
