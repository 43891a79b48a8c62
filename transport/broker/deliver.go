package broker

import "github.com/sluicemq/sluice/fsm"

const (
	// paceMessages is how far deliveries may run ahead of a consumer's socket.
	// Past it they stay in the queue, for this consumer or another.
	paceMessages = 8192
	// paceBytes does the same for messages that have left their queue for good.
	paceBytes = 8 << 20
)

// handle passes an effect from the outbox to the channel's protocol.
func (ch *Channel) handle(e *event) {
	switch e.Kind {
	case fsm.Delivered, fsm.Cancelled, fsm.Drained:
		if len(ch.postponed) > 0 || ch.tellConsumer(e) {
			ch.postpone(e)
		}
	case fsm.Published:
		ch.handler.Confirmed(e.Count)
	case fsm.Refused:
		ch.handler.Refused(e.Reply.Err)
	case fsm.Returned:
		if m := ch.conn.Open(&e.Delivery); m != nil {
			if ch.handler.Returned(m, e.Reply.Err); e.Count > 0 {
				ch.handler.Confirmed(e.Count)
			}
		}
	case fsm.Failed:
		ch.handler.Failed(e.Reply.Err, e.Cause)
	}
}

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

func (c *Consumer) pace() (messages, bytes uint64) {
	if c.NoAck || c.Browse != nil {
		return c.written.Messages + paceMessages, c.written.Bytes + paceBytes
	}
	return c.written.Messages + paceMessages, fsm.NoLimit
}

func (ch *Channel) deliver(consumer *Consumer, d *fsm.Delivery) (postponed bool) {
	c := ch.conn
	if ch.muted {
		return false
	}
	m := c.Open(d)
	if m == nil {
		return false
	}
	m.Browsed = consumer.Browse != nil
	if ch.handler.Deliver(consumer, m); m.postponed {
		return true
	}
	consumer.written.Messages++
	if consumer.Credit.Bytes != fsm.NoLimit {
		consumer.written.Bytes += uint64(d.BodySize)
	}
	owed := consumer.written.Messages-consumer.reported.Messages >= paceMessages/4 || consumer.written.Bytes-consumer.reported.Bytes >= paceBytes/4
	if owed && !consumer.listed {
		consumer.listed, c.drained = true, append(c.drained, consumer)
	}
	return false
}

// replenish gives credit for what the socket has taken.
func (c *Connection) replenish() {
	if len(c.drained) == 0 {
		return
	}
	for _, consumer := range c.drained {
		var credit fsm.Credit
		credit.Messages, credit.Bytes = consumer.pace()
		consumer.credit(credit, true)
		consumer.reported, consumer.listed = consumer.written, false
	}
	clear(c.drained)
	c.drained = c.drained[:0]
	c.sendPending()
}
