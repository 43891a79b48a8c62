package fsm

import (
	"slices"

	"github.com/sluicemq/sluice/queue"
)

// readyAgain notes that a message behind the end of the queue has become ready.
func (m *Machine) readyAgain(q *Queue, position uint64) {
	q.rewind(position)
	for i := range q.expiredBelow {
		q.expiredBelow[i] = min(q.expiredBelow[i], position)
	}
	places := m.output.Rewound
	if last := len(places) - 1; last >= 0 && places[last].Queue == q.ID {
		places[last].Position = min(places[last].Position, position)
	} else {
		m.output.Rewound = append(places, Place{q.ID, position})
	}
}

// dispatch hands ready messages to the takers in line, in turn. One without
// room leaves the line until it is woken.
func (m *Machine) dispatch(q *Queue) {
	var d Delivery
	for i := 0; i < len(q.line) && q.Ready.Count > 0 && !q.Paused; {
		t := q.line[i]
		switch {
		case !t.consumer.mayTake():
			q.line, t.inLine = cutFirst(q.line, i), false
		case !m.next(t, &d):
			i++
		default:
			m.handOut(t.consumer.channel, q, t.consumer, &d, t.consumer.NoAck, t.consumer.timeout(q))
			m.send(t.consumer, &d)
			if i < len(q.line)-1 {
				q.line = cutFirst(q.line, i)
				t.joinLine()
			}
		}
	}
}

// cutFirst removes item i, which is nearly always the first.
func cutFirst(line []*taker, i int) []*taker {
	if i == 0 && len(line) > 16 {
		line[0] = nil
		return line[1:]
	}
	return slices.Delete(line, i, i+1)
}

func (c *Consumer) timeout(q *Queue) int64 {
	if c.Timeout > 0 {
		return c.Timeout
	}
	return q.options.ConsumerTimeout
}

// next finds the next message that the taker may have.
func (m *Machine) next(t *taker, d *Delivery) bool {
	q := t.queue
	conditional := t.consumer.selector != nil || q != t.consumer.queue || q.options.GroupHeader != ""
	for conditional && len(t.cursors) < q.Priorities() {
		t.cursors = append(t.cursors, 0)
	}
	for priority := q.Priorities() - 1; priority >= 0; priority-- {
		cursor := new(uint64)
		if conditional {
			cursor = &t.cursors[priority]
		}
		for {
			position, ok := q.NextReady(priority, *cursor)
			if !ok {
				break
			}
			q.look(position, d)
			expired := q.expired(d, m.Now)
			if !expired && (!conditional || m.accepts(t, d)) {
				return true
			}
			if !m.spend(q, 1) {
				return false
			}
			if *cursor = position + 1; expired {
				m.discard(q, position, queue.Expired)
			}
		}
	}
	return false
}

// look reads a live message into d.
func (q *Queue) look(position uint64, d *Delivery) {
	q.Get(position, &d.Message)
	d.Position, d.Requeues, d.State = position, q.Deliveries(position), queue.Ready
	if d.Releases = 0; d.Requeues > 0 {
		d.Releases = q.Releases(position)
	}
}

// expired spares a message whose TTL of 0 began with the current command.
func (q *Queue) expired(d *Delivery, now int64) bool {
	return d.Expired(now) && d.Position < q.End-q.fresh
}

func (m *Machine) accepts(t *taker, d *Delivery) bool {
	c, q := t.consumer, t.queue
	subscribed := q == c.queue || q.exchange.options.Routing == queue.Fanout && len(q.exchange.selectors) == 0
	if !subscribed || c.selector != nil {
		head := m.pager.Head(&d.Message)
		if !c.selector.Matches(&head, d.Requeues) || !subscribed && !m.bound(q.exchange, c.queue, &head, d.Notes) {
			return false
		}
	}
	return d.Group == 0 || q.groupAdmits(c, d)
}

// bound reports whether one of the exchange's bindings to q matches the head.
func (m *Machine) bound(x *Exchange, q *Queue, head *queue.Head, encodedNotes []byte) bool {
	e, notes := &m.probe, queue.ParseNotes(encodedNotes)
	e.head = *head
	e.keys = notes.Keys(e.keys[:0], head)
	return slices.ContainsFunc(m.routing.match(x, e.keys, &e.head), func(b *queue.Binding) bool { return b.Destination == q.Name })
}

// handOut takes a ready message from the queue for a channel, and gives it a tag.
func (m *Machine) handOut(ch *channel, q *Queue, c *Consumer, d *Delivery, noAck bool, timeout int64) {
	ch.LastTag++
	d.Tag = ch.LastTag
	q.Hold(d.Position, &d.Row)
	m.leftWaiting(q, &d.Row)
	q.Stats.Delivered++
	m.Stats.Delivered++
	if d.Requeues > 0 {
		q.Stats.Redelivered++
		m.Stats.Redelivered++
	}
	if noAck {
		m.remove(q, d.Position, d.Size())
		m.countDropped(q, queue.AutoAcked, 1)
	} else {
		m.hold(ch, q, c, d, timeout)
	}
}

func (m *Machine) send(c *Consumer, d *Delivery) {
	c.Sent++
	c.Used++
	c.SentBytes += uint64(d.BodySize)
	if effect := m.emit(c.channel.address, Delivered); effect != nil {
		effect.Consumer, effect.Delivery = c.ID, *d
	}
}
