package fsm

import (
	"cmp"

	"github.com/sluicemq/sluice/queue"
)

// A timer is the next moment at which a queue, or else a channel, needs
// attention.
type timer struct {
	at                    int64
	queue, epoch, channel uint64
}

func (t timer) less(u timer) bool {
	if t.at != u.at {
		return t.at < u.at
	}
	return cmp.Or(cmp.Compare(t.queue, u.queue), cmp.Compare(t.epoch, u.epoch), cmp.Compare(t.channel, u.channel)) < 0
}

// Due returns the time from which an entry, even an empty one, would have work
// to do. It is 0 if nothing is pending.
func (m *Machine) Due() int64 {
	first, _ := m.timers.Min()
	return first.at
}

// setTimer moves a timer from *current to at, where 0 is never.
func (m *Machine) setTimer(t timer, current *int64, at int64) {
	if at == *current {
		return
	}
	if t.at = *current; t.at != 0 {
		m.timers.Delete(t)
	}
	if t.at, *current = at, at; at != 0 {
		m.timers.ReplaceOrInsert(t)
	}
}

func (m *Machine) setChannelDeadline(ch *channel, at int64) {
	m.setTimer(timer{epoch: ch.epoch.ID, channel: ch.channelID}, &ch.Deadline, at)
}

func (m *Machine) schedule(q *Queue) {
	var at int64
	switch {
	case q.Unfinished:
		at = m.Now
	case !q.Retired:
		at, _ = m.Deletion(q)
		at = queue.Earliest(queue.Earliest(at, q.Deadline()), q.seen.deadline())
	}
	m.setTimer(timer{queue: q.ID}, &q.Due, at)
}

// Deletion returns when an idle queue is to be deleted, or 0, and whether that
// is by its auto-delete delay and not by x-expires. A new leader starts both
// afresh, because clients could not come back while there was none.
func (m *Machine) Deletion(q *Queue) (at int64, byDelay bool) {
	var delayed, expired int64
	// A stamp is rounded down, so counting from the next is never early.
	if q.IdleSince != 0 {
		delayed = queue.After(max(q.IdleSince, m.TermStart)+1, q.options.AutoDeleteDelay)
	}
	if q.options.Expires > 0 && len(q.consumers)+len(q.browsers) == 0 {
		expired = queue.After(max(q.Renewed, m.TermStart)+1, q.options.Expires)
	}
	at = queue.Earliest(delayed, expired)
	return at, at != 0 && at == delayed
}

// renew restarts x-expires.
func (m *Machine) renew(q *Queue) {
	if q.options.Expires > 0 {
		q.Renewed = m.Now
	}
	m.touch(q)
}

// useChanged starts or cancels the auto-delete delay after a consumer, a
// browser or an owner has come or gone.
func (m *Machine) useChanged(q *Queue) {
	inUse := len(q.consumers)+len(q.browsers) > 0 || q.Owner.Epoch != 0
	if inUse {
		q.IdleSince = 0
	} else if q.InUse && q.options.AutoDeleteDelay > 0 {
		q.IdleSince = m.Now
	}
	q.InUse = inUse
	m.renew(q)
}

func (m *Machine) fireTimers() {
	for m.budget = scanBudget; m.budget > 0; m.budget-- {
		t, ok := m.timers.Min()
		if !ok || t.at > m.Now {
			return
		}
		if t.queue == 0 {
			m.timeOut(m.epochs[t.epoch].channels[t.channel])
		} else {
			q := m.queues[t.queue]
			if at, byDelay := m.Deletion(q); at != 0 && at <= m.Now {
				m.deleteQueue(q, byDelay)
			}
			m.touch(q)
		}
		m.work()
	}
}

// timeOut ends a lease, or closes a channel that has held a message too long.
func (m *Machine) timeOut(ch *channel) {
	if ch.epoch.ID == 0 {
		m.endLease(ch)
		return
	}
	var next int64
	for i := range ch.holds {
		h := &ch.holds[i]
		if h.queue != nil && h.Deadline != 0 && h.Deadline <= m.Now {
			m.fail(ch.address, queue.PreconditionFailed.Errorf(
				"delivery acknowledgement timed out: delivery tag %d was not settled within its x-consumer-timeout", h.Tag), ByBroker)
			return
		}
		next = queue.Earliest(next, h.Deadline)
	}
	m.setChannelDeadline(ch, next)
}
