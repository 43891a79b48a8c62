// Package codec reads and writes AMQP 1.0's type system.
//
// Reading is done in place: a Value is a view of its input, and a container is
// looked into only when asked. Nothing allocates, and only Validate recurses,
// to a depth that its caller bounds.
package codec

import (
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/queue/wire"
)

// Kind is a value's type, whichever encoding it has.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Bool
	Ubyte
	Ushort
	Uint
	Ulong
	Byte
	Short
	Int
	Long
	Float
	Double
	Decimal
	Char
	Timestamp
	UUID
	Binary
	String
	Symbol
	List
	Map
	Array
	Described
	kindCount
)

// The format codes that are more than a row of kinds.
const (
	codeDescribed  = 0x00
	codeNull       = 0x40
	codeTrue       = 0x41
	codeFalse      = 0x42
	codeUint0      = 0x43
	codeList0      = 0x45
	codeUbyte      = 0x50
	codeSmallUint  = 0x52
	codeSmallUlong = 0x53
	codeBinary8    = 0xa0
	codeString8    = 0xa1
	codeSymbol8    = 0xa3
	codeList32     = 0xd0
	codeMap32      = 0xd1
	codeArray32    = 0xf0
	// wide is the bit by which a size of four bytes differs from a size of one.
	wide = 0x10
)

// kinds gives each kind's name and format codes, the widest first.
var kinds = [kindCount]struct {
	name  string
	codes []byte
}{
	Null: {"null", []byte{codeNull}}, Bool: {"boolean", []byte{0x56, codeTrue, codeFalse}},
	Ubyte: {"ubyte", []byte{codeUbyte}}, Ushort: {"ushort", []byte{0x60}},
	Uint: {"uint", []byte{0x70, codeSmallUint, codeUint0}}, Ulong: {"ulong", []byte{0x80, codeSmallUlong, 0x44}},
	Byte: {"byte", []byte{0x51}}, Short: {"short", []byte{0x61}}, Int: {"int", []byte{0x71, 0x54}}, Long: {"long", []byte{0x81, 0x55}},
	Float: {"float", []byte{0x72}}, Double: {"double", []byte{0x82}}, Decimal: {"decimal", []byte{0x94, 0x84, 0x74}},
	Char: {"char", []byte{0x73}}, Timestamp: {"timestamp", []byte{0x83}}, UUID: {"uuid", []byte{0x98}},
	Binary: {"binary", []byte{0xb0, codeBinary8}}, String: {"string", []byte{0xb1, codeString8}}, Symbol: {"symbol", []byte{0xb3, codeSymbol8}},
	List: {"list", []byte{codeList32, 0xc0, codeList0}}, Map: {"map", []byte{codeMap32, 0xc1}}, Array: {"array", []byte{codeArray32, 0xe0}},
	Described: {"described type", []byte{codeDescribed}},
}

// kindOf has kindCount for a code that the specification does not define.
var kindOf = func() (byCode [256]Kind) {
	for code := range byCode {
		byCode[code] = kindCount
	}
	for kind := range kindCount {
		for _, code := range kinds[kind].codes {
			byCode[code] = kind
		}
	}
	return byCode
}()

func (k Kind) String() string { return kinds[k].name }

// A Value is one encoded value. The zero Value is null.
type Value struct {
	// Data is what follows its format code and size.
	Data []byte
	Kind Kind
	code byte
}

// Read takes a value from the front of data.
func Read(data []byte) (v Value, rest []byte, err error) {
	if len(data) == 0 {
		return Value{}, nil, wire.ErrShort
	}
	if data[0] != codeDescribed {
		return readPrimitive(data[0], data[1:])
	}
	// A descriptor and its value may each be described in turn, so count what is owed.
	rest = data[1:]
	for owed := 2; owed > 0; {
		if len(rest) == 0 {
			return Value{}, nil, wire.ErrShort
		}
		if rest[0] == codeDescribed {
			owed, rest = owed+1, rest[1:]
		} else if _, rest, err = readPrimitive(rest[0], rest[1:]); err != nil {
			return Value{}, nil, err
		} else {
			owed--
		}
	}
	return Value{Kind: Described, Data: data[1 : len(data)-len(rest)]}, rest, nil
}

// fixedWidths is by the upper half of a format code.
var fixedWidths = [16]uint64{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16}

func readPrimitive(code byte, data []byte) (Value, []byte, error) {
	kind := kindOf[code]
	if kind == kindCount {
		return Value{}, nil, fmt.Errorf("unknown format code %#02x", code)
	}
	r, size := wire.NewReader(data), fixedWidths[code>>4]
	if code >= codeBinary8 {
		size = uint64(readSize(&r, code))
	}
	v := Value{r.Bytes(size), kind, code}
	if r.Err() != nil {
		return Value{}, nil, r.Err()
	}
	return v, r.Rest(), nil
}

func readSize(r *wire.Reader, code byte) uint32 {
	if code&wide != 0 {
		return r.Uint32()
	}
	return uint32(r.Uint8())
}

// IsNull reports whether the value is null, as an absent field is.
func (v Value) IsNull() bool { return v.Kind == Null }

// IsText reports whether the value is a string or a symbol.
func (v Value) IsText() bool { return v.Kind == String || v.Kind == Symbol }

// Bool reports whether the value is true.
func (v Value) Bool() bool {
	return v.code == codeTrue || v.Kind == Bool && len(v.Data) == 1 && v.Data[0] != 0
}

// Uint returns an unsigned integer's value, and 0 for null.
func (v Value) Uint() (n uint64) {
	for _, b := range v.Data[:min(len(v.Data), 8)] {
		n = n<<8 | uint64(b)
	}
	return n
}

// Int returns the value of a signed integer or a timestamp, and 0 for null.
func (v Value) Int() int64 {
	unused := 64 - 8*min(len(v.Data), 8)
	return int64(v.Uint()<<unused) >> unused
}

// Open returns a described value's descriptor and what it describes. Any other
// value comes back as it is, under Undescribed.
func (v Value) Open() (Descriptor, Value) {
	if v.Kind != Described {
		return Undescribed, v
	}
	descriptor, rest, _ := Read(v.Data) // both were read when v was
	inner, _, _ := Read(rest)
	if descriptor.Kind == Ulong {
		return Descriptor(descriptor.Uint()), inner
	}
	if known, ok := descriptors[string(descriptor.Data)]; ok && descriptor.Kind == Symbol {
		return known, inner
	}
	return Unknown, inner
}

// Validate checks all of the value's encoding, and that it nests at most
// maxNesting deep, counting itself. It takes time in proportion to its size.
func (v Value) Validate(maxNesting int) error {
	if v.Kind < List {
		return nil
	}
	if maxNesting <= 0 {
		return errors.New("values nest deeper than max-table-nesting allows")
	}
	items := v.Items()
	if v.Kind == Described {
		items = Items{rest: v.Data, left: 2}
	} else if v.Kind == Map && items.left%2 != 0 {
		return errors.New("a map has a key without a value")
	}
	if items.element != 0 && items.element < codeUbyte {
		items.left = 0 // they take no bytes, however many they claim to be
	}
	for items.More() {
		if err := items.Next().Validate(maxNesting - 1); err != nil {
			return err
		}
	}
	if items.err == nil && len(items.rest) > 0 {
		return fmt.Errorf("bytes follow the last item of a %s", v.Kind)
	}
	return items.err
}
