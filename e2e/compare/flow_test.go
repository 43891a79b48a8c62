package compare

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// A flow is a stream of messages through one queue, from publishers on the
// leader to consumers on a follower. Its zero value is the usual one: 1 KiB
// each, 1,000 unconfirmed, and a prefetch of 1,000.
type flow struct {
	size, window, prefetch int
	publishers, consumers  int
	from                   int
	autoAck, unconfirmed   bool
	// transaction is how many messages each side commits at a time.
	transaction int
	// requeue nacks each message once, and deadLetter rejects it into a second queue.
	requeue, deadLetter bool
	arguments           amqp.Table
	// exchange is a type. The queue is then bound to one with 100 patterns, of which each message matches one.
	exchange string
	vary     func(m *amqp.Publishing, n int)
}

const patterns = 100

func BenchmarkFlow(b *testing.B) {
	run(b, nodes(b, "amqp"), []row{
		{"usual", "msg", flow{}.prepare},
		{"prefetch 1", "msg", flow{prefetch: 1}.prepare},
		{"one confirm at a time", "msg", flow{window: 1}.prepare},
		{"one confirm at a time on a follower", "msg", flow{window: 1, from: otherFollower}.prepare},
		{"auto-ack", "msg", flow{autoAck: true}.prepare},
		{"no confirms", "msg", flow{unconfirmed: true}.prepare},
		{"transactions of 1", "msg", flow{transaction: 1}.prepare},
		{"transactions of 100", "msg", flow{transaction: 100}.prepare},
		{"1 MiB", "msg", flow{size: 1 << 20, window: 16, prefetch: 16}.prepare},
		{"16 MiB", "msg", flow{size: 16 << 20, window: 2, prefetch: 2}.prepare},
		{"topic routing", "msg", flow{exchange: "topic"}.prepare},
		{"headers routing", "msg", flow{exchange: "headers", vary: func(m *amqp.Publishing, n int) { m.Headers = headers(n) }}.prepare},
		{"nack with requeue", "msg", flow{requeue: true}.prepare},
		{"dead-lettering", "msg", flow{deadLetter: true}.prepare},
		{"TTL", "msg", flow{arguments: amqp.Table{"x-message-ttl": 600_000}, vary: func(m *amqp.Publishing, _ int) { m.Expiration = "300000" }}.prepare},
		{"priorities", "msg", prioritised},
		{"100 consumers", "msg", flow{consumers: 100, prefetch: 10}.prepare},
		{"100 publishers", "msg", flow{publishers: 100, window: 1}.prepare},
	})
}

func headers(n int) amqp.Table {
	return amqp.Table{"kind": "order", "region": fmt.Sprint(n % patterns)}
}

// prioritised asks for ten priorities. RabbitMQ's quorum queues always have two.
func prioritised(t trial) work {
	f := flow{vary: func(m *amqp.Publishing, n int) { m.Priority = uint8(n % 10) }}
	if t.connection(leader).Properties["product"] != "RabbitMQ" {
		f.arguments = amqp.Table{"x-max-priority": 9}
	}
	return f.prepare(t)
}

func (f flow) withDefaults() flow {
	f.size, f.window, f.prefetch = cmp.Or(f.size, 1024), cmp.Or(f.window, 1000), cmp.Or(f.prefetch, 1000)
	f.publishers, f.consumers = cmp.Or(f.publishers, 1), cmp.Or(f.consumers, 1)
	return f
}

func (f flow) prepare(t trial) work {
	f = f.withDefaults()
	ledger := t.ledger(f.size)
	parts := []work{ledger.await}
	if f.deadLetter {
		last := t.queue(nil)
		parts = append(parts, flow{prefetch: f.prefetch}.consumer(t, last, ledger))
		f.arguments = amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": last}
	}
	queue := t.queue(f.arguments)
	for range f.consumers {
		parts = append(parts, f.consumer(t, queue, ledger))
	}
	exchange, keys := "", []string{queue}
	if f.exchange != "" {
		exchange, keys = f.bind(t, queue)
	}
	for first := range f.publishers {
		parts = append(parts, f.publisher(t, exchange, keys, first, t.N))
	}
	return together(parts...)
}

func (f flow) bind(t trial, queue string) (exchange string, keys []string) {
	ch, exchange := t.channel(leader), "bench-"+rand.Text()
	rig.Must(t, ch.ExchangeDeclare(exchange, f.exchange, true, true, false, false, nil))
	for n := range patterns {
		rig.Must(t, ch.QueueBind(queue, fmt.Sprintf("*.%d.#", n), exchange, false, headers(n)))
		keys = append(keys, fmt.Sprintf("orders.%d.new.eu", n))
	}
	return exchange, keys
}

// publisher sends its share of the messages below end.
func (f flow) publisher(t trial, exchange string, keys []string, first, end int) work {
	ch, m := t.channel(f.from), durable(f.size)
	if f.transaction > 0 {
		rig.Must(t, ch.Tx())
	} else if !f.unconfirmed {
		rig.Must(t, ch.Confirm(false))
	}
	return func() (err error) {
		var pending []*amqp.DeferredConfirmation
		for n := first; n < end && err == nil; n += f.publishers {
			if stamp(m.Body, n); f.vary != nil {
				f.vary(&m, n)
			}
			var confirmation *amqp.DeferredConfirmation
			if confirmation, err = ch.PublishWithDeferredConfirm(exchange, keys[n%len(keys)], false, false, m); confirmation != nil {
				pending = append(pending, confirmation)
			}
			last := n+f.publishers >= end
			if f.transaction > 0 && (last || (n+1)%f.transaction == 0) {
				err = errors.Join(err, ch.TxCommit())
			}
			for ; len(pending) == f.window || last && len(pending) > 0; pending = pending[1:] {
				err = expect(err, "the confirm", pending[0].Wait(), true)
			}
		}
		return err
	}
}

func (f flow) consumer(t trial, queue string, ledger *ledger) work {
	ch := t.channel(follower)
	rig.Must(t, ch.Qos(f.prefetch, 0, false))
	if f.transaction > 0 {
		rig.Must(t, ch.Tx())
	}
	deliveries, err := ch.Consume(queue, "", f.autoAck, false, false, false, nil)
	rig.Must(t, err)
	return func() (err error) {
		for err == nil {
			select {
			case <-ledger.complete:
				return nil
			case d, open := <-deliveries:
				if !open {
					return amqp.ErrClosed
				}
				err = f.settle(ch, &d, ledger)
			}
		}
		return err
	}
}

func (f flow) settle(ch *amqp.Channel, d *amqp.Delivery, ledger *ledger) (err error) {
	if f.deadLetter || f.requeue && !d.Redelivered {
		return d.Nack(false, f.requeue)
	}
	if !f.autoAck {
		err = d.Ack(false)
	}
	if err == nil && f.transaction > 0 && d.DeliveryTag%uint64(f.transaction) == 0 {
		err = ch.TxCommit()
	}
	return errors.Join(err, ledger.record(d.Body))
}
