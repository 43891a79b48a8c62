package amqp091

import (
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

// content is a publish whose frames are still arriving.
type content struct {
	// expected is the kind of frame that must come next, or 0.
	expected             byte
	exchange, routingKey []byte
	mandatory            bool
	remaining            uint64
}

func (ch *channel) beginContent(a *arguments) *queue.Error {
	c := &ch.content
	a.Uint16()
	c.exchange = append(c.exchange[:0], a.Short()...)
	c.routingKey = append(c.routingKey[:0], a.Short()...)
	bits := a.Uint8()
	if bits&2 != 0 {
		return queue.NotImplemented.Errorf("immediate=true")
	}
	c.mandatory, c.expected = bits&1 != 0, frameHeader
	return a.malformed(basicPublish)
}

func (ch *channel) readContent(kind byte, a *arguments) *queue.Error {
	c := &ch.content
	if kind != c.expected {
		return queue.UnexpectedFrame.Errorf("a frame of type %d is out of place on channel %d", kind, ch.number)
	}
	if kind == frameBody {
		part := a.Rest()
		if uint64(len(part)) > c.remaining {
			return queue.FrameError.Errorf("the body is longer than its content header said")
		}
		if c.remaining -= uint64(len(part)); c.remaining == 0 {
			c.expected = 0
		}
		return ch.inner.WriteBody(part)
	}
	class, _, size := a.Uint16(), a.Uint16(), a.Uint64()
	if a.Err() != nil || class != classBasic {
		return queue.UnexpectedFrame.Errorf("expected a content header of class %d", classBasic)
	}
	if c.remaining, c.expected = size, frameBody; size == 0 {
		c.expected = 0
	}
	return ch.inner.BeginPublish(queue.Head{Exchange: c.exchange, RoutingKey: c.routingKey, Properties: a.Rest()}, c.mandatory, size)
}

// Confirmed implements broker.Handler. Confirms gather into one ack, until the
// channel has something else to say or the connection is flushed.
func (ch *channel) Confirmed(count uint64) {
	if ch.confirmed == ch.sent {
		ch.acknowledged = append(ch.acknowledged, ch)
	}
	ch.confirmed += count
}

func (ch *channel) sendAck() {
	if ch.confirmed > ch.sent && !ch.closeSent {
		ch.out.method(ch.number, basicAck).longlong(ch.confirmed).bit(ch.confirmed > ch.sent+1).end()
	}
	ch.sent = ch.confirmed
}

// Refused implements broker.Handler.
func (ch *channel) Refused(*queue.Error) {
	if !ch.closeSent {
		ch.reply(basicNack).longlong(ch.confirmed + 1).bit(false).end()
	}
	ch.confirmed++
	ch.sent = ch.confirmed
}

// Returned implements broker.Handler.
func (ch *channel) Returned(m *broker.Message, err *queue.Error) {
	if ch.closeSent {
		return
	}
	text := err.Error()
	if err.Code == queue.NoRoute {
		text = err.Code.String()
	}
	ch.reply(basicReturn).short(uint16(err.Code)).text(text).bytes(m.Exchange).bytes(m.RoutingKey).end()
	ch.sendContent(m)
}
