package amqp091

import (
	"bytes"
	"net"
	"testing"

	"github.com/sluicemq/sluice/transport"
)

func FuzzClientEvents(f *testing.F) {
	w := writer{frameMax: leastFrameMax}
	w.method(1, basicDeliver).text("tag").longlong(1).bit(true).text("x").text("key").end()
	w.header(1, 4, []byte{0, 0})
	w.body(1, []byte("body"))
	w.method(1, basicAck).longlong(1).bit(true).end()
	w.method(0, connectionClose).short(320).text("bye").long(0).end()
	f.Add(w.Buffer)
	f.Fuzz(func(t *testing.T, stream []byte) {
		socket, _ := net.Pipe()
		c := &Client{socket: socket, in: transport.Input{Source: bytes.NewReader(stream)}}
		for {
			if e, err := c.Next(); err != nil {
				return
			} else if cap(e.Body) > 4*len(stream)+64 {
				t.Fatalf("%d bytes of input took %d of memory", len(stream), cap(e.Body))
			}
		}
	})
}
