package workload

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/history"
)

// A route is where to publish, and the queues that this reaches.
type route struct {
	exchange, key string
	queues        []string
	// expiration is the messages' time to live, in milliseconds.
	expiration string
}

func direct(queue string) route { return route{key: queue, queues: []string{queue}} }

func (r route) copies(id uint64) (copies []history.Copy) {
	for _, queue := range r.queues {
		copies = append(copies, history.Copy{Queue: queue, ID: id})
	}
	return copies
}

func (ch *channel) send(r route, body []byte) error {
	return ch.explain(ch.Publish(r.exchange, r.key, false, false, amqp.Publishing{Body: body, Expiration: r.expiration}))
}

// maxBurst is the most that a publisher sends before it waits for confirms.
const maxBurst = 8

// A confirming channel tells a nack from a lost connection, which the library's
// deferred confirmations do not.
type confirming struct {
	*channel
	confirms chan amqp.Confirmation
}

func (c *client) confirming() (confirming, error) {
	ch, err := c.channel()
	if err != nil {
		return confirming{}, err
	}
	return confirming{ch, ch.NotifyPublish(make(chan amqp.Confirmation, maxBurst))}, ch.Confirm(false)
}

// await ends the oldest publish that has had no answer.
func (c *client) await(ch confirming, op *history.Op) error {
	confirmation, open := <-ch.confirms
	if op.End = c.history.Now(); !open {
		return ch.failure()
	}
	if op.Outcome = history.OK; !confirmation.Ack {
		op.Outcome = history.Failed
	}
	return nil
}

// publisher sends bursts of messages with confirms, each by one of the routes.
func publisher(routes ...route) worker {
	return func(c *client) error {
		ch, err := c.confirming()
		for err == nil && c.pause() {
			var burst []history.Publish
			for n := 1 + c.random.IntN(maxBurst); n > 0 && err == nil; n-- {
				r := routes[c.random.IntN(len(routes))]
				id, body := c.newMessage()
				burst = append(burst, history.Publish{Op: c.begin(), Channel: ch.id, Copies: r.copies(id), Expires: r.expiration != ""})
				err = ch.send(r, body)
			}
			for i := 0; i < len(burst) && err == nil; i++ {
				err = c.await(ch, &burst[i].Op)
			}
			history.Add(c.history, &c.history.Publishes, burst...)
		}
		return err
	}
}

// transactor publishes a few messages at a time in a transaction, and rolls some back.
func transactor(routes ...route) worker {
	return func(c *client) error {
		ch, err := c.channel()
		if err == nil {
			err = ch.Tx()
		}
		for err == nil && c.pause() {
			p := history.Publish{Op: c.begin(), Channel: ch.id}
			for n := 2 + c.random.IntN(4); n > 0 && err == nil; n-- {
				r := routes[c.random.IntN(len(routes))]
				id, body := c.newMessage()
				p.Copies, err = append(p.Copies, r.copies(id)...), ch.send(r, body)
			}
			// It stays open for a while, so that faults find it so.
			if p.RolledBack = err != nil || !c.pause() || c.chance(5); p.RolledBack {
				p.End, p.Outcome = c.history.Now(), history.Failed
				if err == nil {
					err = ch.explain(ch.TxRollback())
				}
			} else {
				err = ch.explain(ch.TxCommit())
				c.end(&p.Op, err)
			}
			full := !p.RolledBack && refusedWith(err, amqp.PreconditionFailed)
			if full {
				p.Outcome = history.Failed
			}
			if history.Add(c.history, &c.history.Publishes, p); full {
				return nil
			}
		}
		return err
	}
}
