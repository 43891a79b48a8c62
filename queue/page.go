package queue

import (
	"encoding/binary"
	"errors"
	"sync"

	"github.com/sluicemq/sluice/queue/wire"
)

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
