package amqp10

import (
	"bytes"
	"testing"

	"github.com/sluicemq/sluice/transport"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
)

// FuzzAttach reads frames, and takes each as an attach, which has the most to
// it. What would be echoed to the client must be well formed.
func FuzzAttach(f *testing.F) {
	w := writer{frameSize: mostFrameSize}
	w.begin(0, codec.Attach).String("link").Uint(1).Bool(true).Null().Null().
		Fields(codec.Source).String("/exchanges/a%20b/c").Uint(2).Symbol("never").Uint(5).Null().Null().Symbol("copy").
		Map().Symbol("jms-selector").String("a > 1").End().Fields(codec.Modified).Bool(true).End().Null().Symbols("topic", "shared").End().
		Empty(codec.Target)
	w.end()
	f.Add(bytes.Clone(w.Buffer))
	f.Fuzz(func(t *testing.T, data []byte) {
		in := transport.Input{Source: bytes.NewReader(data)}
		for next := new(frame); next.read(&in, frameAMQP) == nil; {
			var a attach
			if next.performative == codec.Undescribed || a.parse(&next.fields, 8) != nil || a.source.kind == codec.Undescribed {
				continue
			}
			_, _ = parseAddress(a.source.address)
			var echo codec.Writer
			a.source.write(&echo)
			var again terminus
			if v, _, err := codec.Read(echo.Bytes); err != nil || again.parse(v, 8) != nil || again.address != a.source.address || len(again.filters) != len(a.source.filters) {
				t.Fatalf("the source is echoed as %x", echo.Bytes)
			}
		}
	})
}
