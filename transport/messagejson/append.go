package messagejson

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/sluicemq/sluice/queue/field"
)

// appendEscaped appends UTF-8 as the inside of a JSON string. It goes by bytes,
// so the text may be cut anywhere.
func appendEscaped(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	for {
		n := plainPrefix(text)
		if dst = append(dst, text[:n]...); n == len(text) {
			return dst
		}
		switch c := text[n]; c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, `\n`...)
		default:
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
		text = text[n+1:]
	}
}

// plainPrefix returns how many leading bytes need no escape. It tests eight at
// a time: a subtraction borrows into the top bit of a byte that is too small.
func plainPrefix(text []byte) (n int) {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	for ; n+8 <= len(text); n += 8 {
		word := binary.LittleEndian.Uint64(text[n:])
		if ((word-' '*ones)|((word^'"'*ones)-ones)|((word^'\\'*ones)-ones))&^word&tops != 0 {
			break
		}
	}
	for n < len(text) && text[n] >= ' ' && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}

func appendString(dst, text []byte) []byte {
	if !utf8.Valid(text) {
		return appendMarshalled(dst, field.Value{Kind: field.KindString, Data: text})
	}
	return append(appendEscaped(append(dst, '"'), text), '"')
}

// appendTable is a quick way to field.Table's own JSON for the usual tables:
// small ones, in which no key is repeated.
func appendTable(dst []byte, table field.Table) []byte {
	var space [16][]byte
	start, keys := len(dst), space[:0]
	dst = append(dst, '{')
	for key, value := range table.All() {
		if len(keys) == len(space) || slices.ContainsFunc(keys, func(other []byte) bool { return bytes.Equal(key, other) }) {
			return appendMarshalled(dst[:start], field.Nested(table))
		}
		if len(keys) > 0 {
			dst = append(dst, ',')
		}
		keys = append(keys, key)
		dst = append(appendString(dst, key), ':')
		switch n, whole := value.Int(); {
		case whole:
			dst = strconv.AppendInt(dst, n, 10)
		case value.IsText():
			dst = appendString(dst, value.Data)
		case value.Kind == field.KindTable:
			dst = appendTable(dst, value.Table())
		default:
			dst = appendMarshalled(dst, value)
		}
	}
	return append(dst, '}')
}

func appendMarshalled(dst []byte, value field.Value) []byte {
	text, _ := value.MarshalJSON() // every value has a JSON form
	return append(dst, text...)
}
