package broker

import "github.com/sluicemq/sluice/fsm"

// foresee answers a command that would change nothing from this node's state,
// if that is current, and reports whether it did. It needs sendMu.
func (ch *Channel) foresee(command fsm.Command, done func(*fsm.Reply)) bool {
	c := ch.conn
	// It holds up the connection for a round trip, so commands that come in a
	// run do better to share an entry.
	foreseeable, ok := command.(fsm.Foreseeable)
	if !ok || ch.closed || c.foreseen || !c.idle() {
		return false
	}
	var reply *fsm.Reply
	c.foreseen = c.session.Read(func(m *fsm.Machine) bool {
		reply = m.Foresee(c.session.Epoch, ch.ID, c.caller, foreseeable)
		return reply != nil
	})
	if c.foreseen {
		c.post(done, reply)
	}
	return c.foreseen
}

// Idle reports whether all that the connection has sent has been committed, and has had its effects posted.
func (c *Connection) Idle() bool {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	return c.idle()
}

func (c *Connection) idle() bool { return c.settling == nil && c.session.Applied() >= c.sequence }
