package workload

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/history"
	"github.com/sluicemq/sluice/jepsen/rig"
)

// A consumer holds what arrives for a while, settles it, and waits until that is committed.
type consumer struct {
	queue    queue
	prefetch int
	// requeues and rejects are one in how many deliveries it treats so, or 0 for none.
	requeues, rejects int
	exclusive         bool
	// transactional settles in transactions.
	transactional bool
}

// A subscription is a consumer on one channel.
type subscription struct {
	consumer
	*channel
	deliveries <-chan amqp.Delivery
	since      history.Time
	use        history.Use
}

func (c *client) subscribe(k consumer) (*subscription, error) {
	ch, err := c.channel()
	if err == nil {
		err = ch.Qos(k.prefetch, 0, false)
	}
	if err == nil && k.transactional {
		err = ch.Tx()
	}
	if err != nil {
		return nil, err
	}
	s := &subscription{consumer: k, channel: ch, since: c.history.Now()}
	s.deliveries, err = ch.Consume(k.queue.name, "", false, k.exclusive, false, false, nil)
	s.use = history.Use{Queue: k.queue.name, Exclusive: k.exclusive, From: c.history.Now()}
	return s, ch.explain(err)
}

// recordUse records for how long the subscription is known to have lasted.
func (c *client) recordUse(s *subscription) {
	if s.use.Until != 0 {
		history.Add(c.history, &c.history.Uses, s.use)
	}
}

func (k consumer) run(c *client) error {
	s, err := c.subscribe(k)
	if k.exclusive && refusedWith(err, amqp.AccessRefused) {
		rig.Sleep(c.active, 5*c.options.Pace)
		return nil
	} else if err != nil {
		return err
	}
	defer c.recordUse(s)
	for err == nil && c.pause() {
		err = c.settle(s)
	}
	return err
}

// obeyCutOff resets the client's socket if it holds messages and CutOff is waiting.
func (c *client) obeyCutOff(held int) error {
	if held == 0 {
		return nil
	}
	select {
	case <-c.cutOff:
		return errors.Join(errors.New("the client was cut off"), c.socket.SetLinger(0), c.socket.Close())
	default:
		return nil
	}
}

// lull is how long a consumer waits for more before it settles what it has.
const lull = 2 * time.Millisecond

func next[T any](values <-chan T) (value T, arrived, open bool) {
	select {
	case value, open = <-values:
		return value, open, open
	case <-time.After(lull):
		return value, false, true
	}
}

// settle deals with all that has arrived.
func (c *client) settle(s *subscription) error {
	var held []history.Delivery
	var tags []uint64
	defer func() { history.Add(c.history, &c.history.Deliveries, held...) }()
	for {
		d, arrived, open := next(s.deliveries)
		if !open && s.IsClosed() {
			return s.failure()
		} else if !open {
			return errCancelled
		} else if !arrived {
			break
		}
		held, tags = append(held, c.delivered(s, d)), append(tags, d.DeliveryTag)
	}
	err := c.obeyCutOff(len(held))
	if err != nil || len(held) == 0 {
		return err
	}
	for i := 0; i < len(held) && err == nil; i++ {
		d := &held[i]
		d.Settled = c.history.Now()
		if d.Settlement = c.choose(s.consumer); d.Settlement == history.Ack {
			err = s.Ack(tags[i], false)
		} else {
			err = s.Reject(tags[i], d.Settlement == history.Requeue)
		}
	}
	if err == nil && s.transactional {
		err = s.TxCommit()
	}
	if err == nil {
		err = c.confirmUse(s)
	}
	for i := 0; i < len(held) && err == nil; i++ {
		held[i].Committed = c.history.Now()
	}
	return s.explain(err)
}

var errCancelled = errors.New("the broker cancelled the consumer")

func (c *client) confirmUse(s *subscription) error {
	asked := c.history.Now()
	err := s.barrier(s.queue.name)
	if err == nil {
		s.use.Until = asked
	}
	return err
}

func (c *client) choose(k consumer) history.Settlement {
	switch {
	case k.requeues > 0 && c.chance(k.requeues):
		return history.Requeue
	case k.rejects > 0 && c.chance(k.rejects):
		return history.Reject
	}
	return history.Ack
}

func (c *client) delivered(s *subscription, d amqp.Delivery) history.Delivery {
	id, altered := identify(d.Body)
	origin, _ := d.Headers["x-first-death-queue"].(string)
	reason, _ := d.Headers["x-first-death-reason"].(string)
	return history.Delivery{
		Copy: history.Copy{Queue: cmp.Or(s.queue.backlog, s.queue.name), ID: id}, Node: c.node.Name, Channel: s.id, Prefetch: s.prefetch,
		Altered: altered, Redelivered: d.Redelivered, Origin: origin, Reason: reason, Since: s.since, At: c.history.Now(),
	}
}

// left returns how many messages a queue has, in any state.
func (c *client) left(queue string) (int, error) {
	var reply struct{ Messages int }
	err := c.request(http.MethodGet, queue, "", nil, &reply)
	return reply.Messages, err
}

// drain acknowledges messages until the queue has none, and sets found if it had any.
func (c *client) drain(q queue, found *bool) error {
	var s *subscription
	for {
		left, err := c.left(cmp.Or(q.backlog, q.name))
		if err != nil || left == 0 {
			return err
		} else if *found = true; c.active.Err() != nil {
			return fmt.Errorf("%d messages are left", left)
		}
		if s == nil {
			// An exclusive consumer is still there if its node has yet to notice that it left.
			if s, err = c.subscribe(consumer{queue: q, prefetch: 500}); refusedWith(err, amqp.AccessRefused) {
				return errors.New("it still has an exclusive consumer")
			}
		}
		if err == nil {
			err = c.settle(s)
		}
		if err != nil {
			return err
		}
	}
}
