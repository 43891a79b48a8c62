package broker

import "github.com/sluicemq/sluice/fsm"

// maxUnappliedBytes bounds one connection's commands that await commit. Past it
// we stop reading, and TCP slows the publisher. It is kept in steps of a quarter.
const maxUnappliedBytes = 4 << 20

// sending is a connection's state on the way to the log, under its sendMu.
type sending struct {
	closed bool
	// owns is set once the connection may have an exclusive queue.
	owns bool
	// sequence is the batch of its last command. Until Flush, that is unsent.
	sequence uint64
	unsent   bool
	// foreseen is set if a command has been answered without the log since the last Flush.
	foreseen bool
	// marks are the batches that ended each of the last steps of maxUnappliedBytes.
	marks     [4]uint64
	sinceMark int
	// A run of single settlements waits here to become one command.
	settling   *Channel
	settlement fsm.Settlement
	// Small parts of a body gather here, for one channel at a time.
	gathering *Channel
	gathered  []byte
}

// append adds a command of the channel to the node's open batch.
func (ch *Channel) append(size int, encode func(batch []byte) []byte) {
	c := ch.conn
	if c.settling != nil {
		c.sendSettlement()
	}
	if c.sinceMark += size; c.sinceMark > maxUnappliedBytes/len(c.marks) {
		_ = c.session.Wait(c.ctx, c.marks[0]) // if either has ended, Run is about to say so
		copy(c.marks[:], c.marks[1:])
		c.marks[len(c.marks)-1], c.sinceMark = c.sequence, 0
	}
	c.sequence, c.unsent = c.session.Append(size, encode), true
	ch.sequence = c.sequence
}

func (c *Connection) sendSettlement() {
	ch := c.settling
	c.settling = nil
	ch.append(fsm.MaxFraming, func(batch []byte) []byte { return c.settlement.Append(batch, ch.ID) })
}

// Settle acknowledges, requeues or rejects the delivery with a tag. With
// multiple it settles all up to that tag, or all if the tag is 0.
func (ch *Channel) Settle(tag uint64, multiple bool, outcome fsm.Outcome) {
	ch.settle(0, tag, multiple, outcome)
}

// SettleFor settles, in this channel's transaction, a delivery that another
// channel of the connection holds.
func (ch *Channel) SettleFor(holder *Channel, tag uint64, outcome fsm.Outcome) {
	ch.settle(holder.ID, tag, false, outcome)
}

func (ch *Channel) settle(holder, tag uint64, multiple bool, outcome fsm.Outcome) {
	c := ch.conn
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	if ch.closed {
		return
	}
	run := &c.settlement
	if c.settling == ch && !multiple && run.First != 0 && tag == run.Last+1 && outcome == run.Outcome && run.Transactional == ch.transactional && run.Holder == holder {
		run.Last = tag
		return
	}
	if c.settling != nil {
		c.sendSettlement()
	}
	*run = fsm.Settlement{First: tag, Last: tag, Outcome: outcome, Transactional: ch.transactional, Holder: holder}
	if multiple {
		run.First = 0
	}
	c.settling, ch.holds = ch, true
}

// Flush sends the connection's commands on their way. Call it before waiting
// for more input. It blocks while the client is not reading its answers.
func (c *Connection) Flush() {
	c.sendPending()
	c.awaitRoom()
}

// sendPending is Flush without the wait, for callers that must not block on the client.
func (c *Connection) sendPending() {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	if c.settling != nil {
		c.sendSettlement()
	}
	if c.foreseen = false; c.unsent {
		c.unsent = false
		c.session.Flush()
	}
}
