package codec

import (
	"bytes"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"pgregory.net/rapid"
)

// bodyOf reads a value as go-amqp encodes it.
func bodyOf(t rapid.TB, value any) Value {
	encoded, err := (&amqp.Message{Value: value}).MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	section, rest, err := Read(encoded)
	kind, v := section.Open()
	if err != nil || len(rest) > 0 || kind != BodyValue || section.Validate(8) != nil {
		t.Fatalf("%x: section %#x, %d bytes left, %v", encoded, kind, len(rest), err)
	}
	return v
}

func TestReadsWhatAnotherLibraryWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, text := rapid.Int64().Draw(t, "n"), strings.Repeat("é", rapid.IntRange(0, 300).Draw(t, "length"))
		items := bodyOf(t, []any{n, int32(n), int8(n), uint64(n), uint32(n), n > 0, text, []amqp.Symbol{"a", "b"}, map[string]any{text: nil}}).Items()
		same := items.Required(Long).Int() == n && items.Required(Int).Int() == int64(int32(n)) && items.Required(Byte).Int() == int64(int8(n)) &&
			items.Required(Ulong).Uint() == uint64(n) && items.Required(Uint).Uint() == uint64(uint32(n)) && items.Required(Bool).Bool() == (n > 0) &&
			string(items.Required(String).Data) == text
		symbols := items.Required(Array)
		for key, value := range items.Required(Map).Pairs() {
			same = same && string(key.Data) == text && value.IsNull()
		}
		if !same || !symbols.Has("a") || !symbols.Has("b") || symbols.Has("c") || !items.Optional(Uint).IsNull() || items.Err() != nil {
			t.Fatalf("the values differ: %v", items.Err())
		}
	})
}

func TestValidateRefuses(t *testing.T) {
	for name, encoded := range map[string]string{
		"an odd map":            "\xc1\x02\x01\x40",
		"too few items":         "\xd0\x00\x00\x00\x05\xff\xff\xff\xff\x40",
		"too many items":        "\xc0\x03\x01\x40\x40",
		"no count":              "\xc0\x00",
		"an unknown code":       "\xc0\x02\x01\x57",
		"an unknown array":      "\xe0\x02\x09\x4f",
		"an array with no type": "\xe0\x01\x00",
		"deep descriptions":     strings.Repeat("\x00\x40", 9) + "\x40",
	} {
		if v, _, err := Read([]byte(encoded)); err != nil || v.Validate(8) == nil {
			t.Errorf("%s was not refused by Validate; Read said %v", name, err)
		}
	}
}

// walk looks at all of a value in every way that there is.
func walk(v Value, depth int) {
	_, _, _, _ = v.Uint(), v.Int(), v.Bool(), v.Has("a")
	if depth == 0 {
		return
	}
	if _, inner := v.Open(); v.Kind == Described {
		walk(inner, depth-1)
	}
	for items, left := v.Items(), len(v.Data); items.More() && left > 0; left-- {
		walk(items.Next(), depth-1)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(new(Writer).Value(bodyOf(f, map[string]any{"a": []any{math.Pi, time.Unix(1, 0), amqp.UUID{}, [][]byte{{1}}, []int32{1, 300}}})).Bytes)
	f.Add(new(Writer).Fields(Attach).String("a").Symbols("b", "c").Empty(Source).End().Bytes)
	f.Add([]byte("\xf0\x00\x00\x00\x08\xff\xff\xff\xff\x00\x53\x01\x40"))
	f.Fuzz(func(t *testing.T, data []byte) {
		v, rest, err := Read(data)
		if err != nil {
			return
		}
		if again := new(Writer).Value(v).Bytes; !bytes.Equal(append(again, rest...), data) {
			t.Fatalf("it is written back as %x", again)
		}
		if v.Validate(8) == nil && v.Validate(9) != nil {
			t.Fatal("a higher limit refuses it")
		}
		walk(v, 8)
	})
}
