package message

import (
	"bytes"
	"math"
	"net/url"
	"slices"
	"unicode/utf8"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
	"github.com/sluicemq/sluice/transport/broker"
)

// An Encoder writes what goes around a delivery's body. It reuses its memory.
type Encoder struct{ w codec.Writer }

// Around returns the bytes that go before and after the body. They are the
// same each time for one delivery, and are valid until the next call.
func (e *Encoder) Around(m *broker.Message) (before, after []byte) {
	w := &e.w
	w.Bytes = w.Bytes[:0]
	writeHeader(w, m)
	if m.Browsed {
		w.Describe(codec.DeliveryAnnotations).Map().
			Symbol("x-browse-start").Number(codec.Long, m.Start).Symbol("x-browse-end").Number(codec.Long, m.End).
			Symbol("x-browse-offset").Number(codec.Long, m.Position-m.Start).End()
	}
	annotations, before, after, native := parseNative(m.Native)
	switch {
	case !native:
		writeConverted(w, m)
		return w.Bytes, nil
	case len(m.Exchange) > 0 || len(m.Notes) > 0 && len(queue.ParseNotes(m.Notes).Deaths) > 0:
		writeAnnotations(w, m, annotations, isDeath)
	default:
		w.Bytes = append(w.Bytes, annotations...)
	}
	w.Bytes = append(append(w.Bytes, before...), after...) // copied, since reading the body may overwrite the head
	split := len(w.Bytes) - len(after)
	return w.Bytes[:split], w.Bytes[split:]
}

func writeHeader(w *codec.Writer, m *broker.Message) {
	w.Fields(codec.Header).Bool(m.Properties.Uint(queue.DeliveryMode) == persistent)
	if priority := m.Properties.Get(queue.Priority); priority != nil {
		w.Number(codec.Ubyte, uint64(priority[0]))
	} else {
		w.Null()
	}
	if ttl, ok := m.TTL(); ok && ttl <= math.MaxUint32 {
		w.Uint(uint32(ttl))
	} else {
		w.Null()
	}
	w.Bool(!m.Redelivered()).Uint(m.Requeues - m.Releases).End()
}

func isDeath(header []byte) bool {
	return string(header) == "x-death" || bytes.HasPrefix(header, []byte("x-first-death-")) || bytes.HasPrefix(header, []byte("x-last-death-"))
}

func isAnnotation(header []byte) bool { return bytes.HasPrefix(header, []byte("x-")) }

// writeAnnotations writes the route and the chosen headers, and then those of
// the publisher's own annotations that they do not replace.
func writeAnnotations(w *codec.Writer, m *broker.Message, ownSection []byte, chosen func(header []byte) bool) {
	w.Describe(codec.MessageAnnotations).Map()
	writeText(w.Symbol("x-exchange"), m.Exchange)
	writeText(w.Symbol("x-routing-key"), m.RoutingKey)
	written := keySet{"x-exchange": {}, "x-routing-key": {}}
	for key, value := range m.Properties.Headers().All() {
		if chosen(key) && written.add(key) {
			writeField(w.Sized(codec.Symbol, key), value)
		}
	}
	section, _, _ := codec.Read(ownSection)
	_, own := section.Open()
	for key, value := range own.Pairs() {
		if _, replaced := written[string(key.Data)]; !replaced {
			w.Value(key).Value(value)
		}
	}
	w.End()
}

// A keySet keeps a map's keys distinct and readable, which a table's need not be.
type keySet map[string]struct{}

func (s keySet) add(key []byte) bool {
	if _, seen := s[string(key)]; seen || !utf8.Valid(key) {
		return false
	}
	s[string(key)] = struct{}{}
	return true
}

// writeConverted writes a message from another protocol, up to its body's bytes.
func writeConverted(w *codec.Writer, m *broker.Message) {
	writeAnnotations(w, m, nil, isAnnotation)
	values := m.Properties.Values()
	optional := func(kind codec.Kind, value []byte) {
		if value == nil || kind != codec.Binary && !utf8.Valid(value) {
			w.Null()
		} else {
			w.Sized(kind, value)
		}
	}
	if name := values[queue.ReplyTo]; len(name) > 0 {
		values[queue.ReplyTo] = []byte(QueuePrefix + url.PathEscape(string(name)))
	}
	writeText(w.Fields(codec.Properties), values[queue.MessageID])
	optional(codec.Binary, values[queue.UserID])
	w.Null()
	optional(codec.String, values[queue.Type])
	optional(codec.String, values[queue.ReplyTo])
	writeText(w, values[queue.CorrelationID])
	optional(codec.Symbol, values[queue.ContentType])
	optional(codec.Symbol, values[queue.ContentEncoding])
	if w.Null(); values[queue.Timestamp] != nil {
		writeField(w, field.Value{Kind: field.KindTimestamp, Data: values[queue.Timestamp]})
	} else {
		w.Null()
	}
	optional(codec.String, values[queue.AppID])
	w.End()
	if headers := field.Table(values[queue.Headers]); len(headers) > 0 {
		w.Describe(codec.ApplicationProperties).Map()
		written := keySet{}
		for key, value := range headers.All() {
			// The specification allows only simple types here.
			if !isAnnotation(key) && value.Kind != field.KindTable && value.Kind != field.KindArray && written.add(key) {
				writeField(w.Sized(codec.String, key), value)
			}
		}
		w.End()
	}
	w.Describe(codec.Data).Size(codec.Binary, int(m.BodySize))
}

// writeText writes a string, or binary for bytes that are not UTF-8, or null for nil.
func writeText(w *codec.Writer, value []byte) {
	switch {
	case value == nil:
		w.Null()
	case utf8.Valid(value):
		w.Sized(codec.String, value)
	default:
		w.Sized(codec.Binary, value)
	}
}

func writeField(w *codec.Writer, v field.Value) {
	n, _ := v.Int()
	switch v.Kind {
	case field.KindVoid:
		w.Null()
	case field.KindBool:
		b, _ := v.Bool()
		w.Bool(b)
	case field.KindString:
		writeText(w, v.Data)
	case field.KindBytes:
		w.Sized(codec.Binary, v.Data)
	case field.KindLongLong:
		w.Number(codec.Long, uint64(n))
	case field.KindTimestamp:
		w.Number(codec.Timestamp, uint64(n*1000))
	case field.KindDecimal:
		f, _ := v.Float()
		w.Number(codec.Double, math.Float64bits(f))
	case field.KindArray:
		w.List()
		for item := range v.Items() {
			writeField(w, item)
		}
		w.End()
	case field.KindTable:
		w.Map()
		written := keySet{}
		for key, value := range v.Table().All() {
			if written.add(key) {
				writeField(w.Sized(codec.String, key), value)
			}
		}
		w.End()
	default:
		w.Number(codec.Kind(slices.Index(sameBytes[:], v.Kind)), codec.Value{Data: v.Data}.Uint())
	}
}
