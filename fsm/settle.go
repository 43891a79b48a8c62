package fsm

import "github.com/sluicemq/sluice/queue"

func (m *Machine) applySettlement(ch *channel, s Settlement) {
	if s.Holder != 0 {
		staging := s // so that only a staged settlement is allocated
		ch.Transaction = append(ch.Transaction, staged{Settlement: &staging})
		return
	}
	if s.First == 0 && s.Last == 0 {
		s.Last = ch.LastTag
	} else if tag, unknown := ch.unknownTag(s); unknown {
		// Single acks are merged on their way here, and those before the bad one count.
		if s.First != 0 && tag > s.First && !s.Transactional {
			m.settle(ch, Settlement{First: s.First, Last: tag - 1, Outcome: s.Outcome})
		}
		cause := BySettlement
		if s.Outcome != Ack {
			cause = ByRejection
		}
		m.fail(ch.address, queue.PreconditionFailed.Errorf("unknown delivery tag %d", tag), cause)
		return
	}
	if s.Transactional {
		ch.stageSettlement(s)
		return
	}
	m.settle(ch, s)
}

// unknownTag returns the first tag that the settlement needs and the channel does not hold.
func (ch *channel) unknownTag(s Settlement) (tag uint64, unknown bool) {
	if tag = s.First; tag == 0 {
		tag = s.Last
	}
	if ch.Browsed && s.Last <= ch.LastTag {
		return 0, false
	}
	for i := ch.from(tag); tag <= s.Last; i, tag = i+1, tag+1 {
		if i == len(ch.holds) || ch.holds[i].Tag != tag || ch.holds[i].queue == nil ||
			s.Transactional && (ch.holds[i].Staged || tag <= ch.StagedUpTo) {
			return tag, true
		}
	}
	return 0, false
}

// settle settles whichever tags of the range the channel holds.
func (m *Machine) settle(ch *channel, s Settlement) (settled uint64) {
	var woken *Consumer
	for i := ch.from(s.First); i < len(ch.holds) && ch.holds[i].Tag <= s.Last; i++ {
		h := &ch.holds[i]
		if h.queue == nil {
			continue
		}
		ch.unacked--
		settled++
		if c := h.consumer; c != nil {
			c.Unacked--
			if c != woken {
				woken = c
				m.wake(c)
			}
		}
		if !h.queue.gone {
			m.conclude(h, s.Outcome)
		}
		h.queue, h.consumer, h.Deadline, h.Staged = nil, nil, 0, false
	}
	ch.tidy()
	if ch.unacked == 0 {
		m.setChannelDeadline(ch, 0)
	}
	if ch.Prefetch > 0 && settled > 0 {
		for c := range inOrder(ch.consumers) {
			m.wake(c)
		}
	}
	return settled
}

func (m *Machine) conclude(h *hold, outcome Outcome) {
	q := h.queue
	if h.Group != 0 {
		q.leaveGroup(h)
	}
	if outcome == Ack {
		q.Stats.Acked++
		m.Stats.Acked++
		m.remove(q, h.Position, h.size())
		return
	}
	var message queue.Message
	q.Get(h.Position, &message)
	requeues, options := q.Deliveries(h.Position)-q.Releases(h.Position), q.options
	switch {
	case outcome == Release:
		q.Release(h.Position, &message.Row)
		m.offerAgain(h, &message)
	case outcome != Requeue:
		m.discardHeld(q, h.Position, &message, queue.Rejected)
	case options.DeliveryLimit != queue.None && int64(requeues) >= options.DeliveryLimit:
		m.discardHeld(q, h.Position, &message, queue.DeliveryLimit)
	case options.Backoff.First > 0:
		q.Requeue(h.Position, &message.Row, queue.After(m.Now+1, options.Backoff.Delay(requeues)))
	default:
		q.Requeue(h.Position, &message.Row, 0)
		m.offerAgain(h, &message)
	}
	m.touch(q)
}

// offerAgain lets everyone see a held message that has become ready.
func (m *Machine) offerAgain(h *hold, message *queue.Message) {
	q := h.queue
	m.readyAgain(q, h.Position)
	if h.consumer != nil {
		q.yield(h.consumer)
	}
	if q.Name == WaitingQueue {
		m.awaitAgain(h.Position, message)
	}
}

// remove takes an unacked message out of the queue for good.
func (m *Machine) remove(q *Queue, position uint64, size queue.Size) {
	q.Remove(position, size)
	m.letGo(size)
	m.touch(q)
}

// storedOverhead is about what a message takes in the log beyond its body and properties.
const storedOverhead = 48

func (m *Machine) letGo(size queue.Size) {
	m.Released += uint64(size.BodyBytes + size.HeaderBytes + storedOverhead*size.Count)
}

// discard dead-letters or drops a message that is ready or delayed.
func (m *Machine) discard(q *Queue, position uint64, reason queue.Reason) {
	var message queue.Message
	q.Get(position, &message)
	q.Hold(position, &message.Row)
	m.discardHeld(q, position, &message, reason)
}

func (m *Machine) discardHeld(q *Queue, position uint64, message *queue.Message, reason queue.Reason) {
	m.remove(q, position, message.Size())
	m.countDropped(q, reason, 1)
	m.deadLetter(q, message, reason)
}
