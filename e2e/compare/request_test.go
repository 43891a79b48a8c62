package compare

import (
	"crypto/rand"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// BenchmarkRequest times the operations of AMQP 0-9-1 that wait for an answer, one at a time.
func BenchmarkRequest(b *testing.B) {
	run(b, nodes(b, "amqp"), []row{
		{"get and ack", "msg", get(leader, false)},
		{"get and ack on a follower", "msg", get(follower, false)},
		{"get with no ack", "msg", get(leader, true)},
		{"get from an empty queue", "gets", getNothing},
		{"passive declare", "declares", declareAgain(true)},
		{"declare again", "declares", declareAgain(false)},
		{"passive declare on every node at once", "declares", declareEverywhere},
		{"passive declare beside a publisher", "declares", besidePublisher(declareAgain(true))},
		{"confirm of an unroutable message", "msg", publishNowhere},
		{"purge 1000", "", purge},
		{"call with a reply queue", "calls", call(false)},
		{"call with direct reply-to", "calls", call(true)},
		{"connection churn", "connections", churnConnections},
		{"channel churn", "channels", churnChannels},
		{"consumer churn", "consumers", churnConsumers},
		{"queue churn", "queues", churnQueues(func(ch *amqp.Channel) (string, error) { return declare(ch, nil) })},
		{"exclusive queue churn", "queues", churnQueues(declareExclusive)},
		{"exchange churn", "exchanges", churnExchanges},
		{"a connection for each message", "msg", connectToPublish},
	})
}

func BenchmarkTLS(b *testing.B) {
	run(b, nodes(b, "amqps"), []row{
		{"usual", "msg", flow{}.prepare},
		{"connection churn", "connections", churnConnections},
	})
}

func get(node int, noAck bool) func(trial) work {
	return func(t trial) work {
		queue, ch, ledger := t.queue(nil), t.channel(node), t.ledger(1024)
		rig.Must(t, t.filler(queue, t.N)())
		return t.inTurn(func(int) error {
			d, _, err := ch.Get(queue, noAck)
			if err = errors.Join(err, ledger.record(d.Body)); err == nil && !noAck {
				err = d.Ack(false)
			}
			return err
		})
	}
}

func getNothing(t trial) work {
	queue, ch := t.queue(nil), t.channel(follower)
	return t.inTurn(func(int) error {
		_, found, err := ch.Get(queue, false)
		return expect(err, "found", found, false)
	})
}

func declareAgain(passive bool) func(trial) work {
	return func(t trial) work {
		queue, ch := t.queue(nil), t.channel(follower)
		rig.Must(t, t.filler(queue, 3)())
		declare := ch.QueueDeclare
		if passive {
			declare = ch.QueueDeclarePassive
		}
		return t.inTurn(func(int) error {
			q, err := declare(queue, true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
			return expect(err, "the count", q.Messages, 3)
		})
	}
}

func declareEverywhere(t trial) work {
	queue := t.queue(nil)
	var parts []work
	var begun atomic.Int64
	for node := range t.urls {
		ch := t.channel(node)
		parts = append(parts, func() (err error) {
			for err == nil && begun.Add(1) <= int64(t.N) {
				_, err = ch.QueueDeclarePassive(queue, true, false, false, false, nil)
			}
			return err
		})
	}
	return together(parts...)
}

// besidePublisher keeps another queue busy, one confirm at a time.
func besidePublisher(prepare func(trial) work) func(trial) work {
	return func(t trial) work {
		timed, publish := prepare(t), t.filler(t.queue(nil), 1)
		var over atomic.Bool
		return together(func() error {
			defer over.Store(true)
			return timed()
		}, func() (err error) {
			for err == nil && !over.Load() {
				err = publish()
			}
			return err
		})
	}
}

func publishNowhere(t trial) work {
	return flow{window: 1, from: follower}.withDefaults().publisher(t, "amq.direct", []string{"nowhere"}, 0, t.N)
}

// purge leaves the filling out of its rate but in the benchmark's time, which keeps b.N small.
func purge(t trial) work {
	const count = 1000
	queue, ch := t.queue(nil), t.channel(follower)
	fill, purging := t.filler(queue, count), time.Duration(0)
	return t.inTurn(func(n int) error {
		filled, began := fill(), time.Now()
		purged, err := ch.QueuePurge(queue, false)
		purging += time.Since(began)
		t.ReportMetric(float64(n+1)/purging.Seconds(), "purges/s")
		return expect(errors.Join(filled, err), "the count", purged, count)
	})
}

func declareExclusive(ch *amqp.Channel) (string, error) {
	q, err := ch.QueueDeclare("", false, false, true, false, nil)
	return q.Name, err
}

// call sends requests from a follower to a server on the leader, which echoes them.
func call(direct bool) func(trial) work {
	return func(t trial) work {
		queue, client, server, ledger := t.queue(nil), t.channel(follower), t.channel(leader), t.ledger(1024)
		requests, err := server.Consume(queue, "", false, false, false, false, nil)
		rig.Must(t, err)
		m := durable(ledger.size)
		if m.ReplyTo = "amq.rabbitmq.reply-to"; !direct {
			m.ReplyTo, err = declareExclusive(client)
			rig.Must(t, err)
			rig.Eventually(t, "the server's node to know the reply queue", func() error {
				_, err := t.channel(leader).QueueDeclarePassive(m.ReplyTo, false, false, true, false, nil)
				if refusal := new(amqp.Error); errors.As(err, &refusal) && refusal.Code == amqp.ResourceLocked {
					return nil
				}
				return err
			})
		}
		replies, err := client.Consume(m.ReplyTo, "", true, false, false, false, nil)
		rig.Must(t, err)
		return t.inTurn(func(n int) error {
			stamp(m.Body, n)
			rig.Must(t, client.Publish("", queue, false, false, m))
			d := rig.Receive(t, requests)
			rig.Must(t, server.Publish("", d.ReplyTo, false, false, amqp.Publishing{Body: d.Body}), d.Ack(false))
			return ledger.record(rig.Receive(t, replies).Body)
		})
	}
}

func churnConnections(t trial) work {
	return t.inTurn(func(int) error {
		conn, err := t.dial(follower)
		rig.Must(t, err)
		_, err = conn.Channel()
		return errors.Join(err, conn.Close())
	})
}

func churnChannels(t trial) work {
	conn := t.connection(follower)
	return t.inTurn(func(int) error {
		ch, err := conn.Channel()
		rig.Must(t, err)
		return ch.Close()
	})
}

func churnConsumers(t trial) work {
	queue, ch := t.queue(nil), t.channel(follower)
	return t.inTurn(func(int) error {
		_, err := ch.Consume(queue, "tag", false, false, false, false, nil)
		return errors.Join(err, ch.Cancel("tag", false))
	})
}

func churnQueues(declare func(*amqp.Channel) (string, error)) func(trial) work {
	return func(t trial) work {
		ch := t.channel(follower)
		return t.inTurn(func(int) error {
			name, err := declare(ch)
			rig.Must(t, err, ch.QueueBind(name, name, "amq.direct", false, nil))
			_, err = ch.QueueDelete(name, false, false, false)
			return err
		})
	}
}

func churnExchanges(t trial) work {
	ch, name := t.channel(follower), "bench-"+rand.Text()
	return t.inTurn(func(int) error {
		return errors.Join(ch.ExchangeDeclare(name, "topic", true, false, false, false, nil), ch.ExchangeDelete(name, false, false))
	})
}

// connectToPublish is how a short-lived script publishes.
func connectToPublish(t trial) work {
	queue, ledger := t.queue(nil), t.ledger(1024)
	m := durable(ledger.size)
	return together(ledger.await, flow{}.withDefaults().consumer(t, queue, ledger), t.inTurn(func(n int) (err error) {
		conn, err := t.dial(otherFollower)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, conn.Close()) }()
		ch, err := conn.Channel()
		if err != nil {
			return err
		}
		stamp(m.Body, n)
		selected := ch.Confirm(false)
		confirmation, err := ch.PublishWithDeferredConfirm("", queue, false, false, m)
		return expect(errors.Join(selected, err), "the confirm", confirmation != nil && confirmation.Wait(), true)
	}))
}
