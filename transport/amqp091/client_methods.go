package amqp091

import (
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
)

// QueueFlags are the bits of queue.declare.
type QueueFlags uint8

// The flags, in their wire order.
const (
	Passive QueueFlags = 1 << iota
	Durable
	Exclusive
)

// DeclareQueue awaits its answer.
func (c *Client) DeclareQueue(name string, flags QueueFlags, table field.Table) error {
	_, err := c.call(queueDeclareOk, func(w *writer) {
		w.method(clientChannel, queueDeclare).short(0).text(name).Append([]byte{byte(flags)})
		w.longBytes(table).end()
	})
	return err
}

// DeleteQueue awaits its answer.
func (c *Client) DeleteQueue(name string) error {
	_, err := c.call(queueDeleteOk, func(w *writer) { w.method(clientChannel, queueDelete).short(0).text(name).bit(false).end() })
	return err
}

// CheckExchange fails unless the exchange exists.
func (c *Client) CheckExchange(name string) error {
	_, err := c.call(exchangeDeclareOk, func(w *writer) {
		w.method(clientChannel, exchangeDeclare).short(0).text(name).text("").bit(true).longBytes(nil).end()
	})
	return err
}

// Bind awaits its answer.
func (c *Client) Bind(name, exchange, key string, table field.Table) error {
	_, err := c.call(queueBindOk, func(w *writer) {
		w.method(clientChannel, queueBind).short(0).text(name).text(exchange).text(key).bit(false).longBytes(table).end()
	})
	return err
}

// SelectConfirms awaits its answer.
func (c *Client) SelectConfirms() error {
	_, err := c.call(confirmSelectOk, func(w *writer) { w.method(clientChannel, confirmSelect).bit(false).end() })
	return err
}

const clientTag = "sluice"

// Consume starts the one consumer, which must acknowledge, and awaits the answer.
func (c *Client) Consume(name string, prefetch uint16, table field.Table) error {
	c.SetPrefetch(prefetch)
	_, err := c.call(basicConsumeOk, func(w *writer) {
		w.method(clientChannel, basicConsume).short(0).text(name).text(clientTag).bit(false).longBytes(table).end()
	})
	return err
}

// SetPrefetch is buffered.
func (c *Client) SetPrefetch(count uint16) {
	c.write(func(w *writer) { w.method(clientChannel, basicQos).long(0).short(count).bit(false).end() })
}

// Cancel ends the consumer. It is buffered.
func (c *Client) Cancel() {
	c.write(func(w *writer) { w.method(clientChannel, basicCancel).text(clientTag).bit(true).end() })
}

// Ack acknowledges a delivery, or also all before it. It is buffered.
func (c *Client) Ack(tag uint64, multiple bool) {
	c.write(func(w *writer) { w.method(clientChannel, basicAck).longlong(tag).bit(multiple).end() })
}

// Publish is buffered, and keeps neither properties nor body. A message with no route comes back.
func (c *Client) Publish(exchange, key string, properties queue.Properties, body []byte) {
	c.write(func(w *writer) {
		w.method(clientChannel, basicPublish).short(0).text(exchange).text(key).bit(true).end()
		w.header(clientChannel, uint32(len(body)), properties)
		w.body(clientChannel, body)
	})
}

// An EventKind is something that a broker says unasked.
type EventKind uint8

// The kinds of Event, each with the fields that it sets.
const (
	Delivered EventKind = iota // Tag, Redelivered and the message
	Returned                   // Reason and the message
	Acked                      // Tag and Multiple
	Nacked                     // Tag and Multiple
	Cancelled
	Blocked // Reason
)

// An Event is valid until the next is read.
type Event struct {
	Kind                  EventKind
	Tag                   uint64
	Multiple, Redelivered bool
	Reason                string
	Exchange, RoutingKey  []byte
	Properties            queue.Properties
	Body                  []byte
}

// Next waits for an event.
func (c *Client) Next() (*Event, error) {
	for e := &c.event; ; {
		m, a, err := c.nextMethod()
		if err != nil {
			return nil, err
		}
		switch m {
		case basicDeliver:
			a.Short()
			e.Kind, e.Tag, e.Redelivered = Delivered, a.Uint64(), a.bits()[0]
			return e, c.readMessage(&a)
		case basicReturn:
			a.Uint16()
			e.Kind, e.Reason = Returned, a.text()
			return e, c.readMessage(&a)
		case basicAck:
			e.Kind, e.Tag, e.Multiple = Acked, a.Uint64(), a.bits()[0]
		case basicNack:
			e.Kind, e.Tag, e.Multiple = Nacked, a.Uint64(), a.bits()[0]
		case basicCancel:
			e.Kind = Cancelled
		case connectionBlocked:
			e.Kind, e.Reason = Blocked, a.text()
		default:
			continue
		}
		return e, a.Err()
	}
}

// readMessage reads the rest of a method that carries content, and the content.
func (c *Client) readMessage(a *arguments) error {
	e := &c.event
	e.Exchange = append(e.Exchange[:0], a.Short()...)
	e.RoutingKey = append(e.RoutingKey[:0], a.Short()...)
	if err := a.Err(); err != nil {
		return err
	}
	payload, err := c.readContent(frameHeader)
	if err != nil {
		return err
	}
	header := wire.NewReader(payload)
	header.Uint32()
	size := header.Uint64()
	e.Properties, e.Body = append(e.Properties[:0], header.Rest()...), e.Body[:0]
	for err = header.Err(); err == nil && uint64(len(e.Body)) < size; {
		payload, err = c.readContent(frameBody)
		e.Body = append(e.Body, payload...)
	}
	return err
}

func (c *Client) readContent(kind byte) ([]byte, error) {
	for {
		f, err := c.read()
		switch {
		case err != nil || f.kind == kind:
			return f.payload, err
		case f.channel != 0: // the connection's own frames may come in between
			return nil, queue.UnexpectedFrame.Errorf("a frame of type %d came inside a message", f.kind)
		}
	}
}
