package amqp10

import (
	"encoding/binary"

	"github.com/sluicemq/sluice/transport"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
)

const (
	frameAMQP = 0
	frameSASL = 1

	frameHeaderSize = 8
	// A client must take frames of leastFrameSize. Larger ones than
	// mostFrameSize are neither taken nor sent.
	leastFrameSize = 512
	mostFrameSize  = 128 << 10
)

// A frame is a view of the input, which is valid until the next is read.
type frame struct {
	channel uint16
	// performative is Undescribed for an empty frame, which only shows life.
	performative codec.Descriptor
	fields       codec.Items
	payload      []byte
}

// read returns a *fault if the client is to be told what is wrong.
func (f *frame) read(in *transport.Input, kind byte) error {
	header, err := in.Peek(frameHeaderSize)
	if err != nil {
		return err
	}
	size, offset := binary.BigEndian.Uint32(header), 4*uint32(header[4])
	switch f.channel = binary.BigEndian.Uint16(header[6:]); {
	case size > mostFrameSize:
		return framingError.errorf("a frame of %d bytes is larger than the max-frame-size of %d", size, mostFrameSize)
	case offset < frameHeaderSize || offset > size:
		return framingError.errorf("a frame of %d bytes cannot have its body at offset %d", size, offset)
	case header[5] != kind:
		return framingError.errorf("expected a frame of type %d, and got one of type %d", kind, header[5])
	}
	whole, err := in.Peek(int(size))
	if err != nil {
		return err
	}
	if in.Discard(len(whole)); offset == size {
		f.performative = codec.Undescribed
		return nil
	}
	body, payload, err := codec.Read(whole[offset:])
	if err != nil {
		return decodeError.errorf("malformed frame: %v", err)
	}
	f.performative, f.fields = body.Fields()
	if f.payload = payload; f.performative == codec.Undescribed || f.fields.Err() != nil {
		return decodeError.errorf("a frame must start with a performative")
	}
	return nil
}

// A writer writes frames.
type writer struct {
	transport.Output
	frameSize int
	// tooSmall is set if a frame was left out because it did not fit in frameSize.
	tooSmall *fault
	encoder  codec.Writer
	start    int
}

// begin starts a frame, and returns the writer of its performative's fields.
func (w *writer) begin(channel uint16, performative codec.Descriptor) *codec.Writer {
	kind := byte(frameAMQP)
	if performative >= codec.SASLMechanisms {
		kind = frameSASL
	}
	w.Reserve()
	w.start = len(w.Buffer)
	w.encoder.Bytes = append(w.Buffer, 0, 0, 0, 0, frameHeaderSize/4, kind, byte(channel>>8), byte(channel))
	return w.encoder.Fields(performative)
}

// end ends a frame that has no payload.
func (w *writer) end() { w.endBefore(0) }

// endBefore ends a frame whose payload the caller appends next.
func (w *writer) endBefore(payloadSize int) {
	w.Buffer, w.encoder.Bytes = w.encoder.End().Bytes, nil
	size := len(w.Buffer) - w.start + payloadSize
	binary.BigEndian.PutUint32(w.Buffer[w.start:], uint32(size))
	if size > w.frameSize {
		w.Buffer = w.Buffer[:w.start]
		w.tooSmall = frameSizeTooSmall.errorf("an answer takes %d bytes, and the client's max-frame-size is %d", size, w.frameSize)
	}
}

func (w *writer) raw(bytes ...byte) {
	w.Reserve()
	w.Append(bytes)
}

func (w *writer) empty() { w.raw(0, 0, 0, frameHeaderSize, frameHeaderSize/4, frameAMQP, 0, 0) }
