package codec

import (
	"encoding/binary"
	"math"

	"github.com/sluicemq/sluice/queue/wire"
)

// A Writer appends values to Bytes. Its methods chain, and it counts the items
// of the containers that are open.
type Writer struct {
	Bytes []byte
	open  []container
	count uint32
}

// A container is where an open one's size goes, and the count of the one around it.
type container struct {
	at    int
	outer uint32
}

func (w *Writer) put(encoded ...byte) *Writer {
	w.Bytes = append(w.Bytes, encoded...)
	w.count++
	return w
}

// Describe puts one of the specification's descriptors before the next value.
func (w *Writer) Describe(d Descriptor) *Writer {
	w.Bytes = append(w.Bytes, codeDescribed, codeSmallUlong, byte(d))
	return w
}

// List opens a list, which End closes.
func (w *Writer) List() *Writer { return w.begin(codeList32) }

// Map opens a map, which End closes.
func (w *Writer) Map() *Writer { return w.begin(codeMap32) }

// Fields opens a described list, which End closes.
func (w *Writer) Fields(d Descriptor) *Writer { return w.Describe(d).List() }

// Empty writes a described list that has no fields.
func (w *Writer) Empty(d Descriptor) *Writer { return w.Describe(d).put(codeList0) }

func (w *Writer) begin(code byte) *Writer {
	w.put(code, 0, 0, 0, 0, 0, 0, 0, 0)
	w.open, w.count = append(w.open, container{len(w.Bytes) - 8, w.count}), 0
	return w
}

// End closes the innermost container.
func (w *Writer) End() *Writer {
	c := w.open[len(w.open)-1]
	binary.BigEndian.PutUint32(w.Bytes[c.at:], uint32(len(w.Bytes)-c.at-4))
	binary.BigEndian.PutUint32(w.Bytes[c.at+4:], w.count)
	w.open, w.count = w.open[:len(w.open)-1], c.outer
	return w
}

// Null writes null.
func (w *Writer) Null() *Writer { return w.put(codeNull) }

// Bool writes a boolean.
func (w *Writer) Bool(b bool) *Writer {
	if b {
		return w.put(codeTrue)
	}
	return w.put(codeFalse)
}

// Uint writes a uint in its shortest form.
func (w *Writer) Uint(n uint32) *Writer {
	switch {
	case n == 0:
		return w.put(codeUint0)
	case n <= math.MaxUint8:
		return w.put(codeSmallUint, byte(n))
	}
	return w.Number(Uint, uint64(n))
}

// Number writes the low bits of n as a value of a kind that is at most eight bytes wide.
func (w *Writer) Number(kind Kind, n uint64) *Writer {
	var bits [8]byte
	binary.BigEndian.PutUint64(bits[:], n)
	code := kinds[kind].codes[0]
	w.Bytes = append(w.put(code).Bytes, bits[8-fixedWidths[code>>4]:]...)
	return w
}

// Size starts a binary, a string or a symbol, whose bytes the caller adds.
func (w *Writer) Size(kind Kind, size int) *Writer {
	code := kinds[kind].codes[0]
	if size <= math.MaxUint8 {
		return w.put(code&^wide, byte(size))
	}
	w.Bytes = binary.BigEndian.AppendUint32(w.put(code).Bytes, uint32(size))
	return w
}

// Sized writes a binary, a string or a symbol.
func (w *Writer) Sized(kind Kind, data []byte) *Writer {
	w.Bytes = append(w.Size(kind, len(data)).Bytes, data...)
	return w
}

// String writes a string.
func (w *Writer) String(s string) *Writer { return w.Sized(String, []byte(s)) }

// Symbol writes a symbol.
func (w *Writer) Symbol(s string) *Writer { return w.Sized(Symbol, []byte(s)) }

// Symbols writes an array of short symbols, or null if there are none.
func (w *Writer) Symbols(symbols ...string) *Writer {
	if len(symbols) == 0 {
		return w.Null()
	}
	w.Bytes = append(w.begin(codeArray32).Bytes, codeSymbol8)
	for _, s := range symbols {
		w.Bytes = wire.AppendShort(w.Bytes, s)
	}
	w.count = uint32(len(symbols))
	return w.End()
}

// Value writes a value that was read, in the encoding that it had.
func (w *Writer) Value(v Value) *Writer {
	switch {
	case v.IsNull():
		w.Null()
	case v.code < codeBinary8:
		w.Bytes = append(w.put(v.code).Bytes, v.Data...)
	case v.code&wide == 0:
		w.Bytes = wire.AppendShort(w.put(v.code).Bytes, v.Data)
	default:
		w.Bytes = wire.AppendLong(w.put(v.code).Bytes, v.Data)
	}
	return w
}
