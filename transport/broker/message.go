package broker

import (
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

// A Message is a delivery that has been opened. Its head is valid until its
// body is read, or the connection opens another.
type Message struct {
	*fsm.Delivery
	queue.Head
	// Browsed is set if it is a browser's copy, with the queue's counters.
	Browsed   bool
	conn      *Connection
	postponed bool
}

// Open reads a delivery's head. If that fails it aborts the connection, and
// returns nil. Call it from a callback, while the delivery is still pinned.
func (c *Connection) Open(d *fsm.Delivery) *Message {
	head, err := d.ReadHead(c.reader)
	if err != nil {
		c.Abort(inDoubt(err))
		return nil
	}
	c.message = Message{Delivery: d, Head: head, conn: c}
	return &c.message
}

// Redelivered reports whether the message has been handed out before.
func (m *Message) Redelivered() bool { return m.Requeues > 0 }

// Annotated returns the properties with the headers by which AMQP 0-9-1 tells
// of redelivery and of a browser's place.
func (m *Message) Annotated() queue.Properties {
	if m.Requeues == 0 && !m.Browsed {
		return m.Properties
	}
	headers := m.Properties.Headers()
	if m.Requeues > 0 {
		headers = headers.With("x-delivery-count", field.Int(int64(m.Requeues)))
	}
	if m.Browsed {
		headers = headers.Without("x-browse-start", "x-browse-end", "x-browse-offset").
			Append("x-browse-start", field.Int(int64(m.Start))).
			Append("x-browse-end", field.Int(int64(m.End))).
			Append("x-browse-offset", field.Int(int64(m.Position-m.Start)))
	}
	return m.Properties.With(queue.Headers, headers)
}

// WriteBody passes the body to write, in one piece or several. If it cannot be
// read, the connection is aborted and the body is cut short.
func (m *Message) WriteBody(write func([]byte)) *queue.Error {
	return m.WriteBodyPart(0, m.BodySize, write)
}

// WriteBodyPart is WriteBody for the bytes from start up to end.
func (m *Message) WriteBodyPart(start, end uint32, write func([]byte)) *queue.Error {
	err := inDoubt(m.ReadBodyPart(m.conn.reader, start, end, write))
	if err != nil {
		m.conn.Abort(err)
	}
	return err
}
