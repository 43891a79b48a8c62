package wire

import (
	"fmt"
	"sync"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

// Structs are encoded as maps by field name, so a format can gain a field and
// still read what was stored before.
var handle = func() *codec.MsgpackHandle {
	h := &codec.MsgpackHandle{WriteExt: true}
	h.Canonical, h.Raw = true, true
	return h
}()

var (
	encoders = sync.Pool{New: func() any { return codec.NewEncoderBytes(new([]byte), handle) }}
	decoders = sync.Pool{New: func() any { return codec.NewDecoderBytes(nil, handle) }}
)

// Pack returns the msgpack encoding of a value made of plain data.
func Pack[T any](value T) []byte {
	var out []byte
	encoder := encoders.Get().(*codec.Encoder)
	encoder.ResetBytes(&out)
	encoder.MustEncode(value)
	encoder.ResetBytes(new([]byte))
	encoders.Put(encoder)
	return out
}

// Unpack decodes msgpack into what target points to. The result shares no
// memory with data.
func Unpack[T any](data []byte, target T) error {
	if len(data) == 0 {
		return ErrShort
	}
	decoder := decoders.Get().(*codec.Decoder)
	decoder.ResetBytes(data)
	if err := decoder.Decode(target); err != nil {
		return fmt.Errorf("decode %T: %w", target, err)
	}
	decoder.ResetBytes([]byte{})
	decoders.Put(decoder)
	return nil
}

// A Constant packs as its Value does, which must not change once it has been
// packed: the encoding is kept for the next time.
type Constant[T any] struct {
	Value  T
	once   sync.Once
	packed []byte
}

// CodecEncodeSelf implements codec.Selfer.
func (c *Constant[T]) CodecEncodeSelf(encoder *codec.Encoder) {
	c.once.Do(func() { c.packed = Pack(c.Value) })
	encoder.MustEncode(codec.Raw(c.packed))
}

// CodecDecodeSelf implements codec.Selfer.
func (c *Constant[T]) CodecDecodeSelf(decoder *codec.Decoder) { decoder.MustDecode(&c.Value) }
