// Package field holds AMQP 0-9-1 field values and tables, with RabbitMQ's type
// letters. Values stay in their wire encoding and are read in place.
package field

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/sluicemq/sluice/queue/wire"
)

// Kind is a value's type letter.
type Kind byte

// The kinds of value. Missing is the zero Value's: a key that a table lacks.
const (
	Missing       Kind = 0
	KindBool      Kind = 't'
	KindInt8      Kind = 'b'
	KindUint8     Kind = 'B'
	KindInt16     Kind = 's'
	KindUint16    Kind = 'u'
	KindInt32     Kind = 'I'
	KindUint32    Kind = 'i'
	KindInt64     Kind = 'l'
	KindLongLong  Kind = 'L'
	KindFloat32   Kind = 'f'
	KindFloat64   Kind = 'd'
	KindDecimal   Kind = 'D'
	KindString    Kind = 'S'
	KindBytes     Kind = 'x'
	KindArray     Kind = 'A'
	KindTimestamp Kind = 'T'
	KindTable     Kind = 'F'
	KindVoid      Kind = 'V'
)

// A Value is one field value. Data is its encoding without kind or length.
type Value struct {
	Kind Kind
	Data []byte
}

// String returns a long string value.
func String(s string) Value { return Value{KindString, []byte(s)} }

// Int returns a signed 64-bit value.
func Int(n int64) Value { return Value{KindInt64, binary.BigEndian.AppendUint64(nil, uint64(n))} }

// Float returns a 64-bit floating point value.
func Float(f float64) Value {
	return Value{KindFloat64, binary.BigEndian.AppendUint64(nil, math.Float64bits(f))}
}

// Timestamp returns a time in seconds since 1970.
func Timestamp(seconds int64) Value { return Value{KindTimestamp, Int(seconds).Data} }

// Bool returns a boolean value.
func Bool(b bool) Value {
	if b {
		return Value{KindBool, []byte{1}}
	}
	return Value{KindBool, []byte{0}}
}

// Nested returns a table as a value.
func Nested(t Table) Value { return Value{KindTable, t} }

// Array returns an array of the given values.
func Array(items ...Value) Value {
	var data []byte
	for _, item := range items {
		data = item.appendTo(data)
	}
	return Value{KindArray, data}
}

// counted is the width of kinds whose data follows a 32-bit length.
const counted = -1

func (k Kind) width() (bytes int, known bool) {
	switch k {
	case KindVoid:
		return 0, true
	case KindBool, KindInt8, KindUint8:
		return 1, true
	case KindInt16, KindUint16:
		return 2, true
	case KindInt32, KindUint32, KindFloat32:
		return 4, true
	case KindDecimal:
		return 5, true
	case KindInt64, KindLongLong, KindFloat64, KindTimestamp:
		return 8, true
	case KindString, KindBytes, KindArray, KindTable:
		return counted, true
	}
	return 0, false
}

func readValue(r *wire.Reader) (Value, error) {
	v := Value{Kind: Kind(r.Uint8())}
	switch width, known := v.Kind.width(); {
	case r.Err() != nil:
	case !known:
		return v, fmt.Errorf("unknown field type %q", byte(v.Kind))
	case width == counted:
		v.Data = r.Long()
	default:
		v.Data = r.Bytes(uint64(width))
	}
	return v, r.Err()
}

func (v Value) appendTo(dst []byte) []byte {
	dst = append(dst, byte(v.Kind))
	if width, _ := v.Kind.width(); width == counted {
		return wire.AppendLong(dst, v.Data)
	}
	return append(dst, v.Data...)
}

// Int returns the value of any integer kind, or of a timestamp.
func (v Value) Int() (n int64, ok bool) {
	r := wire.NewReader(v.Data)
	switch v.Kind {
	case KindInt8:
		return int64(int8(r.Uint8())), true
	case KindUint8:
		return int64(r.Uint8()), true
	case KindInt16:
		return int64(int16(r.Uint16())), true
	case KindUint16:
		return int64(r.Uint16()), true
	case KindInt32:
		return int64(int32(r.Uint32())), true
	case KindUint32:
		return int64(r.Uint32()), true
	case KindInt64, KindLongLong, KindTimestamp:
		return int64(r.Uint64()), true
	}
	return 0, false
}

// Float returns the value of any numeric kind.
func (v Value) Float() (f float64, ok bool) {
	r := wire.NewReader(v.Data)
	switch v.Kind {
	case KindFloat32:
		return float64(math.Float32frombits(r.Uint32())), true
	case KindFloat64:
		return math.Float64frombits(r.Uint64()), true
	case KindDecimal:
		scale := r.Uint8()
		return float64(int32(r.Uint32())) / math.Pow10(int(scale)), true
	}
	n, ok := v.Int()
	return float64(n), ok
}

// Whole reads a numeric argument: an integer, a whole float or a string of digits.
func (v Value) Whole() (n int64, ok bool) {
	if n, ok := v.Int(); ok {
		return n, true
	}
	if f, ok := v.Float(); ok {
		if f != math.Trunc(f) || math.Abs(f) >= 1<<63 {
			return 0, false
		}
		return int64(f), true
	}
	if !v.IsText() {
		return 0, false
	}
	n, err := strconv.ParseInt(string(v.Data), 10, 64)
	return n, err == nil
}

// Text returns the value of a string or a byte array.
func (v Value) Text() (s string, ok bool) {
	if !v.IsText() {
		return "", false
	}
	return string(v.Data), true
}

// IsText reports whether Data is a string or a byte array.
func (v Value) IsText() bool { return v.Kind == KindString || v.Kind == KindBytes }

// Bool returns the value of a boolean.
func (v Value) Bool() (b, ok bool) {
	ok = v.Kind == KindBool && len(v.Data) == 1
	return ok && v.Data[0] != 0, ok
}

// Table returns a nested table, or nil.
func (v Value) Table() Table {
	if v.Kind != KindTable {
		return nil
	}
	return v.Data
}

// Items yields an array's values.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for r := wire.NewReader(v.Data); v.Kind == KindArray && r.Len() > 0; {
			if item, err := readValue(&r); err != nil || !yield(item) {
				return
			}
		}
	}
}

// Equal compares by value: numbers whatever their width, tables in any order.
func (v Value) Equal(w Value) bool {
	a, aInt := v.Int()
	b, bInt := w.Int()
	if aInt && bInt {
		return a == b
	}
	x, aNumber := v.Float()
	y, bNumber := w.Float()
	switch {
	case aNumber && bNumber && x == y:
		return true
	case v.IsText() && w.IsText():
		return bytes.Equal(v.Data, w.Data)
	case v.Kind != w.Kind:
		return false
	case v.Kind == KindTable:
		return v.Table().Equal(w.Table())
	case v.Kind == KindArray:
		return slices.EqualFunc(slices.Collect(v.Items()), slices.Collect(w.Items()), Value.Equal)
	}
	return bytes.Equal(v.Data, w.Data)
}

// String shows the value in an error message.
func (v Value) String() string {
	if v.Kind == Missing {
		return "none"
	}
	text, _ := v.MarshalJSON()
	return string(text)
}
