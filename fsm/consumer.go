package fsm

import (
	"slices"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/selector"
)

// Consume starts a consumer or a browser. Its reply's ID is the queue's.
type Consume struct {
	// ID names the consumer within its channel, and Tag is the client's name for it.
	ID        uint64
	Tag       string
	Queue     string
	NoAck     bool    `codec:",omitempty"`
	Exclusive bool    `codec:",omitempty"`
	Prefetch  int     `codec:",omitempty"`
	Priority  int64   `codec:",omitempty"`
	Selector  string  `codec:",omitempty"`
	Browse    *Browse `codec:",omitempty"`
	// Timeout overrides the queue's x-consumer-timeout.
	Timeout int64 `codec:",omitempty"`
	// Steal fails the channels of the queue's other consumers: this one is
	// their client, which has come back before they were known to be gone.
	Steal  bool `codec:",omitempty"`
	Credit Credit
}

// ConsumerState is a consumer as a snapshot holds it.
type ConsumerState struct {
	Consume
	// Serial is unique in the cluster, and rises with the time of attaching.
	Serial     uint64
	Connection uint64
	Unacked    int
	// Sent and SentBytes count against the pace, and Used against the link's credit.
	Sent, SentBytes, Used uint64
	// Cursor is a browser's next position, and Stop is where AutoClose ends it.
	Cursor, Stop uint64 `codec:",omitempty"`
}

// A Consumer receives a queue's messages, or copies of them if it is a browser.
type Consumer struct {
	ConsumerState
	channel  *channel
	queue    *Queue // nil once cancelled
	selector *selector.Selector
	takers   []*taker
}

// Address returns the consumer's member, epoch and channel.
func (c *Consumer) Address() (member string, epoch, channel uint64) {
	return c.channel.epoch.Member, c.channel.epoch.ID, c.channel.channelID
}

func (c *Consumer) hasCredit() bool {
	return c.Sent < c.Credit.Messages && c.SentBytes < c.Credit.Bytes && c.Used < c.Credit.Link
}

// mayTake reports whether the consumer can be given one more message now.
func (c *Consumer) mayTake() bool {
	ch, q := c.channel, c.queue
	underPrefetch := (c.Prefetch == 0 || c.Unacked < c.Prefetch) && (ch.Prefetch == 0 || ch.unacked < ch.Prefetch)
	return c.hasCredit() && (c.NoAck || underPrefetch) && !q.Paused &&
		(!q.options.SingleActiveConsumer || q.Active == c.Serial && !q.outranked(c))
}

func (r *Consume) apply(c *call) *queue.Error {
	q, err := c.accessible(r.Queue)
	if err != nil {
		return err
	}
	filter, parseErr := selector.Parse(r.Selector)
	switch ch := c.existing(); {
	case parseErr != nil:
		return queue.PreconditionFailed.Errorf("invalid arg 'x-filter-jms-selector' for a consumer of %s: %v", q, parseErr)
	case ch != nil && ch.consumers[r.ID] != nil:
		return queue.NotAllowed.Errorf("attempt to reuse consumer tag '%s'", r.Tag)
	case r.Browse != nil:
	case filter != nil && q.options.GroupHeader != "":
		return queue.PreconditionFailed.Errorf("invalid arg 'x-filter-jms-selector' for a consumer of %s: it would break the order that x-group-header keeps", q)
	case r.Exclusive && q.options.SingleActiveConsumer:
		return queue.AccessRefused.Errorf("%s has x-single-active-consumer, so it takes no exclusive consumer", q)
	case len(q.consumers) > 0 && (r.Exclusive || q.consumers[0].Exclusive):
		return queue.AccessRefused.Errorf("%s in exclusive use", q)
	}
	consumer := &Consumer{ConsumerState: ConsumerState{Consume: *r, Serial: c.nextID(), Connection: c.Connection}, selector: filter}
	if b := r.Browse; b != nil {
		consumer.Cursor, consumer.Stop = q.Wanted(b.Start, b.End, b.Offset), q.End
	}
	c.claim(q)
	attach(c.open(), q, consumer)
	if r.Browse == nil {
		c.addTaker(consumer, q)
		for _, x := range q.topics {
			c.addTaker(consumer, x.topic)
		}
	}
	c.credited(consumer) // now, since the queue may go with the consumers that are failed
	for r.Steal && len(q.consumers) > 0 && q.consumers[0].channel != consumer.channel {
		c.fail(q.consumers[0].channel.address, queue.ResourceLocked.Errorf("another link has taken over %s", q), ByBroker)
	}
	c.useChanged(q)
	c.reply.ID = q.ID
	return nil
}

func attach(ch *channel, q *Queue, c *Consumer) {
	c.channel, c.queue = ch, q
	ch.consumers[c.ID] = c
	if c.Browse != nil {
		ch.Browsed = true
		q.browsers = append(q.browsers, c)
	} else {
		q.consumers = append(q.consumers, c)
	}
}

// Cancel ends a consumer. What it holds can still be settled.
type Cancel struct{ ID uint64 }

func (r *Cancel) apply(c *call) *queue.Error {
	if ch := c.existing(); ch != nil && ch.consumers[r.ID] != nil {
		c.cancel(ch.consumers[r.ID])
	}
	return nil
}

func (m *Machine) cancel(c *Consumer) {
	q := c.queue
	delete(c.channel.consumers, c.ID)
	for _, t := range slices.Clone(c.takers) {
		m.removeTaker(t)
	}
	c.queue = nil
	q.consumers, q.browsers = without(q.consumers, c), without(q.browsers, c)
	if q.Retired {
		return
	}
	if c.Browse == nil && len(q.consumers) == 0 && q.AutoDelete && q.options.AutoDeleteDelay == 0 {
		m.deleteQueue(q, false)
		return
	}
	m.useChanged(q)
}

// dismiss ends a consumer by the broker's decision.
func (m *Machine) dismiss(c *Consumer) {
	if effect := m.emit(c.channel.address, Cancelled); effect != nil {
		effect.Consumer = c.ID
	}
	m.cancel(c)
}

func (m *Machine) credited(c *Consumer) {
	m.wake(c)
	c.queue.Draining = c.queue.Draining || c.Credit.Drain
}

// finishDrains answers the drains of a queue that has nothing more to offer.
func (m *Machine) finishDrains(q *Queue) {
	q.Draining = false
	for _, c := range slices.Concat(q.consumers, q.browsers) {
		switch {
		case !c.Credit.Drain:
		case c.Used < c.Credit.Link && !c.hasCredit():
			q.Draining = true // its socket has to catch up first
		default:
			c.Used, c.Credit.Drain = max(c.Used, c.Credit.Link), false
			if effect := m.emit(c.channel.address, Drained); effect != nil {
				effect.Consumer, effect.Count = c.ID, c.Used
			}
		}
	}
}

// outranked reports whether a consumer of higher priority waits to be the active one.
func (q *Queue) outranked(active *Consumer) bool { return q.TopPriority > active.Priority }

// electActive keeps the single active consumer until it leaves, or is
// outranked and has settled what it holds.
func (m *Machine) electActive(q *Queue) {
	var active, best *Consumer
	for _, c := range q.consumers {
		if c.Serial == q.Active {
			active = c
		}
		if best == nil || c.Priority > best.Priority {
			best = c
		}
	}
	if best == nil {
		q.Active = 0
		return
	}
	wasOutranked := active != nil && q.outranked(active)
	q.TopPriority = best.Priority
	if active == nil || q.outranked(active) && active.Unacked == 0 {
		q.Active = best.Serial
		m.wake(best)
	} else if wasOutranked && !q.outranked(active) {
		m.wake(active)
	}
}
