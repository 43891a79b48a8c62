package messagejson

import (
	"encoding/base64"
	"fmt"
	"io"
	"strconv"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/sluicemq/sluice/transport/broker"
)

// A BrowseReply is the answer to a browse, for a client to decode.
type BrowseReply struct {
	QueueID  uint64    `json:"queue_id"`
	Start    uint64    `json:"start"`
	End      uint64    `json:"end"`
	Missed   uint64    `json:"missed"`
	Messages []Message `json:"messages"`
}

// A QueryReply is the answer to a query, for a client to decode.
type QueryReply struct {
	Start uint64 `json:"start"`
	End   uint64 `json:"end"`
	More  bool   `json:"more"`
	// NextBytes is the size of a first message that alone passes maxBytes.
	NextBytes int64     `json:"next_bytes,omitempty"`
	Messages  []Message `json:"messages"`
}

// ListingEnd completes what WriteListing writes.
const ListingEnd = "]}\n"

// SendListing writes a listing as one line, whose end follows the removal of
// what it consumes. Before that removal, deliver must push what has been
// written to the client. After an error the reply is incomplete.
func SendListing(w io.Writer, l *broker.Listing, deliver func() error) error {
	err := WriteListing(w, l)
	if err == nil && (l.Removes() || l.Leased()) {
		err = deliver()
	}
	if err == nil {
		if refusal := l.Commit(); refusal != nil {
			err = refusal
		}
	}
	if err == nil {
		_, err = io.WriteString(w, ListingEnd)
	}
	if err != nil {
		l.Abandon()
	}
	return err
}

// WriteListing writes a BrowseReply or a QueryReply, all but ListingEnd. Its
// memory follows neither the number of messages nor their size.
func WriteListing(w io.Writer, l *broker.Listing) error {
	e := encoders.Get().(*encoder)
	e.sink = w
	defer func() {
		*e = encoder{out: e.out[:0]}
		encoders.Put(e)
	}()
	if l.Browsed {
		e.out = fmt.Appendf(e.out, `{"queue_id":%d,"start":%d,"end":%d,"missed":%d`, l.QueueID, l.Start, l.End, l.Missed)
	} else {
		e.out = fmt.Appendf(e.out, `{"start":%d,"end":%d,"more":%t`, l.Start, l.End, l.More)
	}
	if l.NextBytes > 0 {
		e.number(`,"next_bytes":`, uint64(l.NextBytes))
	}
	e.raw(`,"messages":[`)
	separator := ""
	if err := l.Each(func(m *broker.Message) error {
		e.raw(separator)
		separator = ","
		return e.message(l, m)
	}); err != nil {
		return err
	}
	return e.flush(0)
}

// flushSize is how much an encoder gathers before it writes.
const flushSize = 128 << 10

// An encoder writes what encoding/json would for a Message, without holding its
// body and without reflection, which would make a browse slower than a consumer.
type encoder struct {
	out  []byte
	sink io.Writer
	err  error
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

func (e *encoder) raw(text string) { e.out = append(e.out, text...) }

func (e *encoder) number(before string, n uint64) {
	e.out = strconv.AppendUint(append(e.out, before...), n, 10)
}

func (e *encoder) flush(least int) error {
	if len(e.out) >= least {
		if e.err == nil {
			_, e.err = e.sink.Write(e.out)
		}
		e.out = e.out[:0]
	}
	return e.err
}

// Write takes text that needs no escaping.
func (e *encoder) Write(text []byte) (int, error) {
	e.out = append(e.out, text...)
	return len(text), e.flush(flushSize)
}

func (e *encoder) message(l *broker.Listing, m *broker.Message) error {
	e.number(`{"position":`, m.Position)
	e.number(`,"offset":`, m.Position-l.Start)
	e.raw(`,"state":"`)
	e.raw(m.State.String())
	e.raw(`","exchange":`)
	e.out = append(appendString(e.out, m.Exchange), `,"routing_key":`...)
	e.out = append(appendString(e.out, m.RoutingKey), `,"redelivered":`...)
	e.out = append(strconv.AppendBool(e.out, m.Redelivered()), `,"properties":`...)
	e.out = appendTable(e.out, NewProperties(m.Annotated()).Table)
	if l.Leased() {
		e.raw(`,"receipt":"`)
		e.out = append(l.AppendReceipt(e.out, m), '"')
	}
	write := e.wholeBody
	if m.Chunked {
		write = e.chunkedBody
	}
	if l.Truncate > 0 {
		e.number(`,"payload_bytes":`, uint64(m.BodySize))
		if int64(m.BodySize) > l.Truncate {
			e.raw(`,"truncated":true`)
			write = func(m *broker.Message) (bool, error) { return e.bodyStart(m, uint32(l.Truncate)) }
		}
	}
	e.raw(`,"payload":"`)
	text, err := write(m)
	if err != nil {
		return err
	}
	if text {
		e.raw(`","payload_encoding":"` + Text + `"}`)
	} else {
		e.raw(`","payload_encoding":"` + Base64 + `"}`)
	}
	return e.flush(flushSize)
}

func (e *encoder) wholeBody(m *broker.Message) (text bool, err error) {
	if failure := m.WriteBody(func(body []byte) {
		if text = utf8.Valid(body); text {
			e.out = appendEscaped(e.out, body)
		} else {
			e.out = base64.StdEncoding.AppendEncode(e.out, body)
		}
	}); failure != nil {
		return false, failure
	}
	return text, nil
}

// bodyStart writes up to size bytes of a longer body, and does not read the
// rest. It cuts text between characters.
func (e *encoder) bodyStart(m *broker.Message, size uint32) (text bool, err error) {
	start := make([]byte, 0, size)
	if failure := m.WriteBodyPart(0, size, func(part []byte) { start = append(start, part...) }); failure != nil {
		return false, failure
	}
	whole := start
	for i := len(start) - 1; i >= max(0, len(start)-utf8.UTFMax+1); i-- {
		if !utf8.FullRune(start[i:]) {
			whole = start[:i]
		}
	}
	if text = utf8.Valid(whole); text {
		e.out = appendEscaped(e.out, whole)
	} else {
		e.out = base64.StdEncoding.AppendEncode(e.out, start)
	}
	return text, nil
}

// chunkedBody reads a large body twice: to see whether it is text, and to write it.
func (e *encoder) chunkedBody(m *broker.Message) (text bool, err error) {
	validator := transform.NewWriter(io.Discard, encoding.UTF8Validator)
	text = true
	failure := m.WriteBody(func(part []byte) {
		if text {
			_, invalid := validator.Write(part)
			text = invalid == nil
		}
	})
	if failure != nil {
		return false, failure
	}
	// The encoder keeps the first error of these writes.
	if text = text && validator.Close() == nil; text {
		failure = m.WriteBody(func(part []byte) {
			e.out = appendEscaped(e.out, part)
			_ = e.flush(flushSize)
		})
	} else {
		binary := base64.NewEncoder(base64.StdEncoding, e)
		failure = m.WriteBody(func(part []byte) { _, _ = binary.Write(part) })
		_ = binary.Close()
	}
	if failure != nil {
		return false, failure
	}
	return text, nil
}
