// Package wire reads and writes the primitive values that Sluice's binary
// formats are made of: big-endian integers, varints and counted strings.
package wire

import (
	"encoding/binary"
	"errors"
)

// ErrShort reports input that ends inside a value.
var ErrShort = errors.New("data ends inside a value")

// A Reader takes values from the front of a byte slice. Once it has run out it
// returns zeros, so a caller reads a whole structure and then checks Err.
// The slices that it returns alias the input.
type Reader struct {
	rest  []byte
	short bool
}

// NewReader returns a Reader of data.
func NewReader(data []byte) Reader { return Reader{rest: data} }

// Err returns ErrShort if a read went past the end.
func (r *Reader) Err() error {
	if r.short {
		return ErrShort
	}
	return nil
}

// Len returns the number of unread bytes.
func (r *Reader) Len() int { return len(r.rest) }

// Rest returns the unread bytes without consuming them.
func (r *Reader) Rest() []byte { return r.rest }

// Bytes reads n bytes.
func (r *Reader) Bytes(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.rest, r.short = nil, true
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Uint8 reads one byte.
func (r *Reader) Uint8() uint8 {
	if b := r.Bytes(1); len(b) == 1 {
		return b[0]
	}
	return 0
}

// Uint16 reads a big-endian 16-bit integer.
func (r *Reader) Uint16() uint16 {
	if b := r.Bytes(2); len(b) == 2 {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

// Uint32 reads a big-endian 32-bit integer.
func (r *Reader) Uint32() uint32 {
	if b := r.Bytes(4); len(b) == 4 {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

// Uint64 reads a big-endian 64-bit integer.
func (r *Reader) Uint64() uint64 {
	if b := r.Bytes(8); len(b) == 8 {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

// Uvarint reads an unsigned varint.
func (r *Reader) Uvarint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.rest, r.short = nil, true
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Varint reads a signed varint.
func (r *Reader) Varint() int64 {
	v := r.Uvarint()
	return int64(v>>1) ^ -int64(v&1)
}

// Short reads bytes counted by one byte: AMQP's short string.
func (r *Reader) Short() []byte { return r.Bytes(uint64(r.Uint8())) }

// Long reads bytes counted by 32 bits: AMQP's long string.
func (r *Reader) Long() []byte { return r.Bytes(uint64(r.Uint32())) }

// Counted reads bytes counted by a varint.
func (r *Reader) Counted() []byte { return r.Bytes(r.Uvarint()) }

// MaxShort is the longest short string.
const MaxShort = 255

// Text is either form of a byte string.
type Text interface{ ~string | ~[]byte }

// AppendShort appends a short string. Longer text is cut at MaxShort, so that
// the output is always well formed: callers refuse long names beforehand.
func AppendShort[T Text](dst []byte, s T) []byte {
	s = s[:min(len(s), MaxShort)]
	return append(append(dst, byte(len(s))), s...)
}

// AppendLong appends a long string.
func AppendLong[T Text](dst []byte, s T) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(s))), s...)
}

// AppendCounted appends bytes counted by a varint.
func AppendCounted[T Text](dst []byte, s T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

// AppendUvarints appends unsigned varints.
func AppendUvarints(dst []byte, values ...uint64) []byte {
	for _, v := range values {
		dst = binary.AppendUvarint(dst, v)
	}
	return dst
}

// Bit returns 1 for true and 0 for false.
func Bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}
