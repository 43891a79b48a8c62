package broker

import "github.com/sluicemq/sluice/fsm"

// Postpone, called from Handler.Deliver, says that the protocol's own flow
// control has no room for the message, or for the rest of it. It and all that
// follows for the channel's consumers wait, as references, for Channel.Resume.
// They do not count as written, so the consumer's pace bounds them.
func (m *Message) Postpone() { m.postponed = true }

func (ch *Channel) tellConsumer(e *event) (postponed bool) {
	switch e.Kind {
	case fsm.Delivered:
		return ch.deliver(e.consumer, &e.Delivery)
	case fsm.Cancelled:
		ch.handler.Cancelled(e.consumer)
	default:
		ch.handler.Drained(e.consumer, e.Count)
	}
	return false
}

func (ch *Channel) postpone(e *event) {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	ch.postponed = append(ch.postponed, *e)
}

// Resume makes the postponed callbacks, until a delivery is postponed again.
// Call it from a callback, and not once the channel has closed.
func (ch *Channel) Resume() {
	told := 0
	for told < len(ch.postponed) && !ch.tellConsumer(&ch.postponed[told]) {
		told++
	}
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	if ch.postponed = ch.postponed[told:]; len(ch.postponed) == 0 {
		ch.postponed = nil
	}
}
