package amqp10

import (
	"runtime"
	"testing"
	"weak"

	"github.com/sluicemq/sluice/transport/amqp10/codec"
	"github.com/sluicemq/sluice/transport/broker"
)

func newConnection(maxMessageSize int64) *connection {
	return &connection{broker: &broker.Broker{Options: broker.Options{Limits: broker.Limits{MaxMessageSize: maxMessageSize}}}}
}

func (c *connection) newIncoming() *incoming {
	return &incoming{link: &link{session: &session{connection: c}}}
}

func TestGatheredMessageIsFreed(t *testing.T) {
	l := newConnection(2 << 20).newIncoming()
	if err := l.gather(new(codec.Writer).Describe(codec.Data).Sized(codec.Binary, make([]byte, 1<<20)).Bytes); err != nil {
		t.Fatal(err)
	}
	memory := weak.Make(&l.partial.payload[0])
	if err := l.sections.Parse(l.partial.payload, 1); err != nil {
		t.Fatal(err)
	}
	l.dropPartial()
	runtime.GC() // a pool outlasts one
	if runtime.GC(); memory.Value() != nil {
		t.Error("the connection still refers to the message")
	}
	runtime.KeepAlive(l)
}

func TestSmallBeginningsDoNotHoldLargeMemory(t *testing.T) {
	const size = 1 << 20
	c, large, held := newConnection(size), make([]byte, size), 0
	for range 20 {
		whole, begun := c.newIncoming(), c.newIncoming()
		if err := whole.gather(large); err != nil {
			t.Fatal(err)
		}
		whole.dropPartial()
		if err := begun.gather([]byte{0}); err != nil {
			t.Fatal(err)
		}
		held += cap(begun.partial.payload)
	}
	if held > maxGathered*size {
		t.Errorf("20 bytes of messages hold %d", held)
	}
}
