package amqp091

import (
	"encoding/binary"
	"strings"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
	"github.com/sluicemq/sluice/transport"
)

// The kinds of frame.
const (
	frameMethod    = 1
	frameHeader    = 2
	frameBody      = 3
	frameHeartbeat = 8
)

const (
	frameEnd = 0xCE
	// frameHeadSize is the kind, channel and size before a payload.
	frameHeadSize = 7
	frameOverhead = frameHeadSize + 1
	// leastFrameMax and mostFrameMax bound the frame size that a client may choose.
	leastFrameMax = 4096
	mostFrameMax  = 128 << 10
)

var be = binary.BigEndian

// A frame's payload is valid until the next is read.
type frame struct {
	kind    byte
	channel uint16
	payload []byte
}

// readFrame returns a *queue.Error for a frame that breaks the rules. It refuses
// one that is too large at its first seven bytes.
func readFrame(in *transport.Input, frameMax int) (frame, error) {
	head, err := in.Peek(frameHeadSize)
	if err != nil {
		return frame{}, err
	}
	f, size := frame{kind: head[0], channel: be.Uint16(head[1:])}, int64(be.Uint32(head[3:]))
	if f.kind != frameMethod && f.kind != frameHeader && f.kind != frameBody && f.kind != frameHeartbeat {
		return f, queue.FrameError.Errorf("unknown frame type %d", f.kind)
	}
	// Some clients count only the payload against frame_max, and RabbitMQ lets them.
	if size > int64(frameMax) {
		return f, queue.FrameError.Errorf("frame too large: %d bytes, and the negotiated frame_max is %d", size+frameOverhead, frameMax)
	}
	whole, err := in.Peek(int(size) + frameOverhead)
	if err != nil {
		return f, err
	}
	in.Discard(len(whole))
	if whole[len(whole)-1] != frameEnd {
		return f, queue.FrameError.Errorf("a frame ends with %#x, not with the frame end marker", whole[len(whole)-1])
	}
	f.payload = whole[frameHeadSize : len(whole)-1]
	return f, nil
}

// arguments reads a method's fields in order.
type arguments struct{ wire.Reader }

func (a *arguments) text() string { return string(a.Short()) }

// name reads a queue or exchange name, without line breaks, as RabbitMQ does.
func (a *arguments) name() string { return lineBreaks.Replace(a.text()) }

var lineBreaks = strings.NewReplacer("\n", "", "\r", "")

func (a *arguments) bits() (bits [8]bool) {
	octet := a.Uint8()
	for i := range bits {
		bits[i] = octet>>i&1 == 1
	}
	return bits
}

func (a *arguments) malformed(m method) *queue.Error {
	if a.Err() != nil {
		return queue.SyntaxError.Errorf("the frame of method %s is cut short", m)
	}
	return nil
}

// A writer builds frames. Its methods chain, from begin to end.
type writer struct {
	transport.Output
	frameMax int
	start    int
}

func (w *writer) begin(kind byte, channel uint16) *writer {
	w.Reserve()
	w.start = len(w.Buffer)
	w.Buffer = append(w.Buffer, kind, byte(channel>>8), byte(channel), 0, 0, 0, 0)
	return w
}

func (w *writer) method(channel uint16, m method) *writer {
	return w.begin(frameMethod, channel).long(uint32(m))
}

func (w *writer) end() {
	be.PutUint32(w.Buffer[w.start+3:], uint32(len(w.Buffer)-w.start-frameHeadSize))
	w.Buffer = append(w.Buffer, frameEnd)
}

func (w *writer) bit(set bool) *writer {
	if w.Buffer = append(w.Buffer, 0); set {
		w.Buffer[len(w.Buffer)-1] = 1
	}
	return w
}

func (w *writer) short(n uint16) *writer {
	w.Buffer = be.AppendUint16(w.Buffer, n)
	return w
}

func (w *writer) long(n uint32) *writer {
	w.Buffer = be.AppendUint32(w.Buffer, n)
	return w
}

// count writes a number of messages or consumers, which may not fit.
func (w *writer) count(n uint64) *writer { return w.long(uint32(min(n, 1<<32-1))) }

func (w *writer) longlong(n uint64) *writer {
	w.Buffer = be.AppendUint64(w.Buffer, n)
	return w
}

func (w *writer) text(s string) *writer {
	if len(s) > wire.MaxShort { // an error's text, which must stay UTF-8
		s = strings.ToValidUTF8(s[:wire.MaxShort-3], "") + "..."
	}
	w.Buffer = wire.AppendShort(w.Buffer, s)
	return w
}

func (w *writer) bytes(b []byte) *writer {
	w.Buffer = wire.AppendShort(w.Buffer, b)
	return w
}

func (w *writer) longBytes(b []byte) *writer {
	w.Buffer = wire.AppendLong(w.Buffer, b)
	return w
}

// close writes a connection.close or a channel.close.
func (w *writer) close(channel uint16, m method, err *queue.Error, cause method) {
	w.method(channel, m).short(uint16(err.Code)).text(err.Error()).long(uint32(cause)).end()
}

func (w *writer) header(channel uint16, size uint32, properties queue.Properties) {
	w.begin(frameHeader, channel).short(classBasic).short(0).longlong(uint64(size))
	w.Buffer = append(w.Buffer, properties...)
	w.end()
}

func (w *writer) body(channel uint16, body []byte) {
	for len(body) > 0 {
		part := body[:min(len(body), w.frameMax-frameOverhead)]
		body = body[len(part):]
		w.begin(frameBody, channel)
		be.PutUint32(w.Buffer[w.start+3:], uint32(len(part)))
		w.Append(part)
		w.Buffer = append(w.Buffer, frameEnd)
	}
}
