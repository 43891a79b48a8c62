package amqp10

import (
	"runtime"
	"testing"
	"weak"

	"github.com/sluicemq/sluice/transport/amqp10/codec"
)

func TestGatheredMessageIsFreed(t *testing.T) {
	l := &incoming{link: &link{session: &session{connection: &connection{}}}}
	l.partial = new(codec.Writer).Describe(codec.Data).Sized(codec.Binary, make([]byte, 1<<20)).Bytes
	memory := weak.Make(&l.partial[0])
	if err := l.sections.Parse(l.partial, 1); err != nil {
		t.Fatal(err)
	}
	l.dropPartial()
	if runtime.GC(); memory.Value() != nil {
		t.Error("the connection still refers to the message")
	}
	runtime.KeepAlive(l)
}
