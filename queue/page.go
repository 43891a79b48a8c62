package queue

import (
	"encoding/binary"
	"errors"
	"sync"

	"github.com/sluicemq/sluice/queue/wire"
)

// A Row is what a queue's index holds of one message. It never changes.
type Row struct {
	// Ref is where the head's blob starts.
	Ref
	// HeadSize is the size of the encoded head. BodySize is that of the body,
	// whose blob follows the head's unless it is Chunked.
	HeadSize, BodySize uint32
	// Expiry and NotBefore are 0 where the message has no such time.
	Enqueued, Expiry, NotBefore int64
	// Group is a hash of the message's group key, or 0.
	Group uint64
	// HeaderSize is the size of the properties, which Qpid's limits count.
	HeaderSize uint32
	Priority   uint8
	Chunked    bool
}

// Head returns the blob of the message's head.
func (r *Row) Head() Span { return Span{r.Ref, BlobOverhead + r.HeadSize} }

// Body returns the blob of a body that is not Chunked.
func (r *Row) Body() Span {
	return Span{Ref{r.Index, r.Head().End()}, BlobOverhead + r.BodySize}
}

// A Message is a row and its encoded Notes: all that is needed to read a
// message from the log.
type Message struct {
	Row
	Notes []byte
}

// Spans visits the places in the log that the message needs.
func (m *Message) Spans(visit func(Span)) {
	if !m.Chunked {
		visit(Span{m.Ref, m.Body().End() - m.Offset})
		return
	}
	visit(m.Head())
	for _, chunk := range ParseNotes(m.Notes).Chunks {
		visit(chunk)
	}
}

// ReadHead returns the head that consumers see. It is valid until the
// reader's next use.
func (m *Message) ReadHead(reader BlobReader) (head Head, err error) {
	data, err := reader.ReadBlob(m.Head())
	if err != nil {
		return head, err
	}
	if err = head.Parse(data); err == nil && m.Notes != nil {
		notes := ParseNotes(m.Notes)
		notes.Annotate(&head)
	}
	return head, err
}

// ReadBody passes the body to write, in one piece or several.
func (m *Message) ReadBody(reader BlobReader, write func([]byte)) error {
	return m.ReadBodyPart(reader, 0, m.BodySize, write)
}

// ReadBodyPart is ReadBody for the bytes from start up to end. It reads only
// the chunks that hold them.
func (m *Message) ReadBodyPart(reader BlobReader, start, end uint32, write func([]byte)) error {
	pieces := []Span{m.Body()}
	if m.Chunked {
		pieces = ParseNotes(m.Notes).Chunks
	}
	var from, to uint32
	for _, piece := range pieces {
		if from, to = to, to+piece.Length-BlobOverhead; to < start || from > end {
			continue
		}
		data, err := reader.ReadBlob(piece)
		if err != nil {
			return err
		}
		write(data[max(from, start)-from : min(to, end)-from])
	}
	return nil
}

// PageSummary is what stays in memory of every page.
type PageSummary struct {
	// First is the position of the page's first row. It is in the middle of
	// the page's range if the rows before it were all gone when it arrived.
	First uint64
	// Deadline is the earliest time at which a row may need attention, or 0.
	Deadline int64 `codec:",omitempty"`
	// MinIndex and MaxIndex bound the log entries that the rows refer to.
	MinIndex, MaxIndex uint64
}

// A page holds the rows of up to pageRows consecutive positions. Rows are only
// appended, and a full page that has been stored may drop them from memory.
type page struct {
	PageSummary
	rows   []Row
	notes  [][]byte // by row; shorter than rows if the last ones have none
	stored Span
	imaged bool // an image may be reading its rows
}

// spareRows holds the rows of pages that have emptied. A queue that keeps up
// with its publishers would otherwise leave them all to the garbage collector.
var spareRows = sync.Pool{New: func() any { return new([pageRows]Row) }}

func (p *page) makeFullSize() { p.rows = append(spareRows.Get().(*[pageRows]Row)[:0], p.rows...) }

func (p *page) recycle() {
	if cap(p.rows) == pageRows && !p.imaged {
		spareRows.Put((*[pageRows]Row)(p.rows[:pageRows]))
		p.rows = nil
	}
}

func (p *page) number() uint64 { return p.First / pageRows }

func (p *page) full() bool { return p.First%pageRows+uint64(len(p.rows)) == pageRows }

func (p *page) append(m *Message) {
	if m.Notes != nil {
		p.notes = append(append(p.notes, make([][]byte, len(p.rows)-len(p.notes))...), m.Notes)
	}
	p.rows = append(p.rows, m.Row)
	if p.cover(m.Index); m.Chunked {
		m.Spans(func(s Span) { p.cover(s.Index) })
	}
}

func (p *page) cover(index uint64) {
	p.MinIndex, p.MaxIndex = min(p.MinIndex, index), max(p.MaxIndex, index)
}

func (p *page) get(position uint64, m *Message) {
	i := position - p.First
	m.Row, m.Notes = p.rows[i], nil
	if i < uint64(len(p.notes)) {
		m.Notes = p.notes[i]
	}
}

// relative stores a time that is 0, or not before base, as a small number.
func relative(at, base int64) int64 {
	if at == 0 {
		return 0
	}
	return at - base + 1
}

func absolute(distance, base int64) int64 {
	if distance == 0 {
		return 0
	}
	return distance + base - 1
}

// appendRow encodes a message as its differences from the one before it.
func appendRow(dst []byte, m *Message, previous *Row) []byte {
	dst = binary.AppendVarint(dst, int64(m.Index-previous.Index))
	dst = binary.AppendVarint(dst, m.Enqueued-previous.Enqueued)
	dst = wire.AppendUvarints(dst, uint64(m.Offset), uint64(m.HeadSize), uint64(m.BodySize), uint64(m.HeaderSize),
		uint64(relative(m.Expiry, m.Enqueued)), uint64(relative(m.NotBefore, m.Enqueued)),
		m.Group, uint64(m.Priority)<<1|wire.Bit(m.Chunked))
	return wire.AppendCounted(dst, m.Notes)
}

func (p *page) encode() []byte {
	var previous Row
	var m Message
	out := make([]byte, 0, 20*len(p.rows))
	for i := range p.rows {
		p.get(p.First+uint64(i), &m)
		out = appendRow(out, &m, &previous)
		previous = m.Row
	}
	return out
}

func (p *page) decode(data []byte) error {
	p.rows, p.notes = make([]Row, 0, min(pageRows, len(data)/11)), nil
	var m Message
	r := wire.NewReader(data)
	for r.Len() > 0 {
		m.Index += uint64(r.Varint())
		m.Enqueued += r.Varint()
		m.Offset, m.HeadSize = uint32(r.Uvarint()), uint32(r.Uvarint())
		m.BodySize, m.HeaderSize = uint32(r.Uvarint()), uint32(r.Uvarint())
		m.Expiry = absolute(int64(r.Uvarint()), m.Enqueued)
		m.NotBefore = absolute(int64(r.Uvarint()), m.Enqueued)
		m.Group = r.Uvarint()
		flags := r.Uvarint()
		m.Priority, m.Chunked = uint8(flags>>1), flags&1 == 1
		m.Notes = append([]byte(nil), r.Counted()...)
		p.append(&m)
	}
	if p.First%pageRows+uint64(len(p.rows)) > pageRows {
		return errors.New("an index page has too many rows")
	}
	return r.Err()
}

// cachedPages bounds the stored pages whose rows are in memory, to about 8 MiB.
// Past it the page that was loaded first is dropped.
const cachedPages = 512

// A Pager reads stored pages and message heads for the indexes that share it.
// If a read fails it panics, for Catch to recover.
type Pager struct {
	reader BlobReader
	loaded [cachedPages]*page
	next   int
}

// NewPager returns a pager that reads from reader.
func NewPager(reader BlobReader) *Pager { return &Pager{reader: reader} }

// Head returns a message's head, valid until the pager's next use.
func (pg *Pager) Head(m *Message) Head { return must(m.ReadHead(pg.reader)) }

func (pg *Pager) load(p *page) {
	must(p, p.decode(must(pg.reader.ReadBlob(p.stored))))
	if old := pg.loaded[pg.next]; old != nil && old != p {
		old.rows, old.notes = nil, nil
	}
	pg.loaded[pg.next] = p
	pg.next = (pg.next + 1) % cachedPages
}

// Blob returns the data of a stored blob. It is valid until the next read.
func (p *Pager) Blob(span Span) []byte { return must(p.reader.ReadBlob(span)) }
