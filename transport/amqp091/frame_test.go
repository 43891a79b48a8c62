package amqp091

import (
	"bytes"
	"testing"
	"testing/iotest"

	"github.com/sluicemq/sluice/transport"
)

// FuzzReadFrame checks that frames are read back as they were written, however the bytes arrive.
func FuzzReadFrame(f *testing.F) {
	w := &writer{frameMax: leastFrameMax}
	w.method(1, basicPublish).short(0).text("").text("q").bit(false).end()
	w.header(1, 5000, []byte{0, 0})
	w.body(1, make([]byte, 5000))
	f.Add(w.Buffer, true)
	f.Add([]byte{frameBody, 0, 1, 0xff, 0xff, 0xff, 0xff}, false)
	f.Fuzz(func(t *testing.T, data []byte, trickle bool) {
		in := transport.Input{Source: bytes.NewReader(data)}
		if trickle {
			in.Source = iotest.OneByteReader(in.Source)
		}
		for rest := data; ; {
			f, err := readFrame(&in, leastFrameMax)
			if err != nil {
				return
			}
			w := &writer{}
			w.begin(f.kind, f.channel)
			w.Buffer = append(w.Buffer, f.payload...)
			w.end()
			var same bool
			if rest, same = bytes.CutPrefix(rest, w.Buffer); !same || len(f.payload) > leastFrameMax {
				t.Fatalf("read %+v", f)
			}
		}
	})
}
