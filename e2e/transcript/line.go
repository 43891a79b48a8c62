package transcript

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
)

// A Line is one method, with its message if it carries one.
type Line struct {
	Name string
	// Fields lacks those that are zero. A bit that is set is "true".
	Fields map[string]string
	// Headers is the headers table as it arrived.
	Headers field.Table
}

var fieldPattern = regexp.MustCompile(`(\S+?)(?:=("(?:[^"\\]|\\.)*"|\S*)|\s|$)`)

// Parse reads a line.
func Parse(text string) Line {
	name, rest, _ := strings.Cut(text, " ")
	line := Line{Name: name, Fields: map[string]string{}}
	for _, match := range fieldPattern.FindAllStringSubmatch(rest, -1) {
		value := match[2]
		if unquoted, err := strconv.Unquote(value); err == nil {
			value = unquoted
		} else if !strings.Contains(match[0], "=") {
			value = "true"
		}
		line.Fields[match[1]] = value
	}
	return line
}

// String writes the fields in the order of their names.
func (l Line) String() string {
	words := []string{l.Name}
	for _, name := range slices.Sorted(maps.Keys(l.Fields)) {
		switch value := l.Fields[name]; {
		case value == "true":
			words = append(words, name)
		case strings.Contains(value, " "):
			words = append(words, name+"="+strconv.Quote(value))
		default:
			words = append(words, name+"="+value)
		}
	}
	return strings.Join(words, " ")
}

var be = binary.BigEndian

// frames returns the payloads of the line's method frame and, if it has them, its header and body.
func (l Line) frames() (payloads [][]byte, err error) {
	m, known := methods[l.Name]
	if !known {
		return nil, fmt.Errorf("there is no method %q", l.Name)
	}
	unused := maps.Clone(l.Fields)
	out, bits := be.AppendUint16(be.AppendUint16(nil, m.class), m.id), 0
	for _, s := range parseLayout(m.fields) {
		delete(unused, s.name)
		if s.kind != 'b' {
			if out, err = s.append(out, l.Fields[s.name]); err != nil {
				return nil, err
			}
			continue
		}
		if bits == 0 {
			out = append(out, 0)
		}
		if l.Fields[s.name] == "true" {
			out[len(out)-1] |= 1 << bits
		}
		bits++
	}
	payloads = append(payloads, out)
	if hasContent(l.Name) {
		header, flags := append(be.AppendUint64([]byte{0, 60, 0, 0}, uint64(len(l.Fields["body"]))), 0, 0), uint16(0)
		for i, s := range properties {
			if value, given := l.Fields[s.name]; given {
				delete(unused, s.name)
				flags |= 0x8000 >> i
				if header, err = s.append(header, value); err != nil {
					return nil, err
				}
			}
		}
		be.PutUint16(header[12:], flags)
		delete(unused, "body")
		if payloads = append(payloads, header); l.Fields["body"] != "" {
			payloads = append(payloads, []byte(l.Fields["body"]))
		}
	}
	if len(unused) > 0 {
		return nil, fmt.Errorf("%s has no such fields: %v", l.Name, unused)
	}
	return payloads, nil
}

func (s slot) append(dst []byte, value string) (_ []byte, err error) {
	data := field.Table(value)
	if digits, raw := strings.CutPrefix(value, "0x"); raw {
		data, err = hex.DecodeString(digits)
	} else if s.kind == 'F' && value != "" {
		err = data.UnmarshalJSON([]byte(value))
	}
	switch s.kind {
	case 's':
		return wire.AppendShort(dst, []byte(data)), err
	case 'S', 'F':
		return wire.AppendLong(dst, []byte(data)), err
	}
	n, err := strconv.ParseUint("0"+value, 10, 64)
	return append(dst, be.AppendUint64(nil, n)['8'-s.kind:]...), err
}

func (l *Line) read(s slot, r *wire.Reader) {
	var value string
	switch s.kind {
	case 's':
		value = string(r.Short())
	case 'S':
		value = string(r.Long())
	case 'F':
		table := field.Table(r.Long())
		if s.name == "headers" {
			l.Headers = table
		}
		if text, _ := table.MarshalJSON(); len(table) > 0 {
			value = string(text)
		}
	default:
		var n uint64
		for _, b := range r.Bytes(uint64(s.kind - '0')) {
			n = n<<8 | uint64(b)
		}
		if n != 0 {
			value = strconv.FormatUint(n, 10)
		}
	}
	if value != "" && s.name != "_" {
		l.Fields[s.name] = value
	}
}

func decodeMethod(payload []byte) Line {
	r := wire.NewReader(payload)
	class, id := r.Uint16(), r.Uint16()
	line := Line{Name: fmt.Sprint(class, ".", id), Fields: map[string]string{}}
	for name, m := range methods {
		if m.class == class && m.id == id {
			line.Name = name
		}
	}
	octet, bits := byte(0), 0
	for _, s := range parseLayout(methods[line.Name].fields) {
		if s.kind != 'b' {
			line.read(s, &r)
			continue
		}
		if bits == 0 {
			octet = r.Uint8()
		}
		if octet>>bits&1 == 1 {
			line.Fields[s.name] = "true"
		}
		bits++
	}
	return line
}

// decodeHeader adds a content header's properties, and returns the size of the body.
func (l *Line) decodeHeader(payload []byte) uint64 {
	r := wire.NewReader(payload)
	r.Uint32()
	size, flags := r.Uint64(), r.Uint16()
	for i, s := range properties {
		if flags&(0x8000>>i) != 0 {
			l.read(s, &r)
		}
	}
	return size
}
