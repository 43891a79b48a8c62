package broker

import "github.com/sluicemq/sluice/fsm"

// Postpone, called from Handler.Deliver, says that the protocol's own flow
// control has no room for the message, or for the rest of it. It and all that
// follows for the channel's consumers wait, as references, for Channel.Resume.
// They do not count as written, so the consumer's pace bounds them.
func (m *Message) Postpone() { m.postponed = true }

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

// RemovePostponed acknowledges the postponed deliveries, up to the first that is
// not wanted. Once that is committed, done gets the last one's tag, so that a
// protocol can look at messages and still send each at most once. The channel
// must hold no earlier delivery. Call it from a callback.
func (ch *Channel) RemovePostponed(wanted func(*Message) bool, done func(last uint64)) {
	c, removal := ch.conn, fsm.Settlement{Outcome: fsm.Ack}
	for i := range ch.postponed {
		if e := &ch.postponed[i]; e.Kind == fsm.Delivered {
			if m := c.Open(&e.Delivery); m == nil || !wanted(m) {
				break
			}
			removal.Last = e.Delivery.Tag
		}
	}
	// Under one lock, or a Close could come between the removal and its answer.
	c.sendMu.Lock()
	// Once the consumer is cancelled, its deliveries may already be on their way back.
	if removal.Last != 0 && !ch.closed && len(ch.Consumers()) > 0 {
		ch.append(fsm.MaxFraming, func(batch []byte) []byte { return removal.Append(batch, ch.ID) })
		ch.after(func(reply *fsm.Reply) {
			if reply.Err == nil {
				done(removal.Last)
			}
		})
	}
	c.sendMu.Unlock()
	c.sendPending()
}
