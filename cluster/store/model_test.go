package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/queue"
)

const testSegmentSize = 32 << 10

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type blob struct {
	span queue.Span
	data []byte
}

// A model is a store, and what it must hold.
type model struct {
	t       *testing.T
	random  *rand.Rand
	options Options
	store   *Store
	// entries starts at index 1. Those before first have left Raft's log.
	entries     []*raft.Log
	first, term uint64
	live        []blob
	// snapshot is the index of the last one, and roots what was live then.
	snapshot uint64
	state    []byte
	roots    roots
}

type roots []blob

func (r roots) Ranges(visit func(first, last uint64)) {
	for _, b := range r {
		visit(b.span.Index, b.span.Index)
	}
}

func (r roots) Spans(_ queue.BlobReader, first, last uint64, visit func(queue.Span)) error {
	for _, b := range r {
		if first <= b.span.Index && b.span.Index <= last {
			visit(b.span)
		}
	}
	return nil
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{t: t, random: rand.New(rand.NewPCG(seed, 0)), first: 1, term: 1, options: Options{Path: t.TempDir(), SegmentSize: testSegmentSize}}
	m.open()
	t.Cleanup(m.close)
	return m
}

func (m *model) open() {
	var err error
	m.store, err = Open(m.options)
	must(m.t, err)
}

func (m *model) close() {
	if m.store != nil {
		must(m.t, m.store.Close())
		m.store = nil
	}
}

func (m *model) last() uint64 { return uint64(len(m.entries)) }

func (m *model) bytes(most int) []byte {
	data := make([]byte, m.random.IntN(most))
	for i := range data {
		data[i] = byte(m.random.Uint32())
	}
	return data
}

func (m *model) append() {
	for range 1 + m.random.IntN(8) {
		entry := &raft.Log{Index: m.last() + 1, Term: m.term}
		for range m.random.IntN(5) {
			data := m.bytes(3000)
			span := queue.Span{Ref: queue.Ref{Index: entry.Index, Offset: uint32(len(entry.Data))}, Length: uint32(queue.BlobOverhead + len(data))}
			entry.Data, m.live = queue.AppendBlob(entry.Data, data), append(m.live, blob{span, data})
		}
		m.entries = append(m.entries, entry)
		must(m.t, m.store.Append([]*raft.Log{entry}))
	}
}

func (m *model) sync() { must(m.t, m.store.Sync(m.last())) }

func (m *model) forgetAfter(index uint64) {
	m.entries = m.entries[:index]
	m.live = slices.DeleteFunc(m.live, func(b blob) bool { return b.span.Index > index && b.span.Index < pageSpace })
}

func (m *model) truncate() {
	if m.last() > m.snapshot {
		kept := m.snapshot + m.random.Uint64N(m.last()-m.snapshot)
		must(m.t, m.store.DeleteRange(kept+1, m.last()))
		m.forgetAfter(kept)
		m.term++
	}
}

func (m *model) consume() {
	share := m.random.Float64()
	m.live = slices.DeleteFunc(m.live, func(blob) bool { return m.random.Float64() < share })
}

func (m *model) save() {
	if m.last() == m.snapshot {
		return
	}
	m.snapshot, m.state = m.snapshot+1+m.random.Uint64N(m.last()-m.snapshot), append(m.bytes(500), 1)
	sink, err := m.store.Create(1, m.snapshot, m.term, raft.Configuration{}, 0, nil)
	must(m.t, err)
	must(m.t, sink.(*Sink).Save(m.snapshot, func(store func([]byte) queue.Span) []byte {
		for range 1 + m.random.IntN(3) {
			page := m.bytes(5000)
			m.live = append(m.live, blob{store(queue.AppendBlob(nil, page)), page})
		}
		return m.state
	}))
	m.roots = slices.Clone(m.live)
}

func (m *model) collect() {
	if m.snapshot > 0 {
		to, _ := m.store.CompactionPoint(0, m.random.Int64N(2*testSegmentSize), 0)
		must(m.t, m.store.Collect(m.snapshot, to, m.roots, Effort(m.random.IntN(3))))
		m.first = max(m.first, min(to, m.snapshot+1))
	}
}

func (m *model) reopen() {
	m.sync()
	m.close()
	m.open()
}

// stream goes on with another store, which has had entries of its own and then this one's snapshot.
func (m *model) stream() {
	if m.snapshot == 0 {
		return
	}
	other := newModel(m.t, m.random.Uint64())
	other.append()
	meta, in, err := m.store.Open("")
	must(m.t, err)
	sink, err := other.store.Create(1, meta.Index, meta.Term, raft.Configuration{}, 0, nil)
	must(m.t, err)
	size, err := io.Copy(sink, in)
	must(m.t, errors.Join(err, in.Close(), sink.Close()))
	if size != meta.Size {
		m.t.Fatalf("the stream has %d bytes, and was announced with %d", size, meta.Size)
	}
	m.store, other.store, m.options = other.store, m.store, other.options
	other.close()
	m.forgetAfter(m.snapshot)
	m.first = m.snapshot + 1
}

// read returns the store's first error. A wrong answer fails the test.
func (m *model) read(s *Store) error {
	m.t.Helper()
	first, _ := s.FirstIndex()
	last, _ := s.LastIndex()
	if empty := m.first > m.last(); empty && first+last != 0 || !empty && (first != m.first || last != m.last()) {
		m.t.Fatalf("the log runs from %d to %d, not from %d to %d", first, last, m.first, m.last())
	}
	for _, want := range m.entries[m.first-1:] {
		var got raft.Log
		if err := s.GetLog(want.Index, &got); err != nil {
			return fmt.Errorf("entry %d: %w", want.Index, err)
		} else if got.Term != want.Term || !bytes.Equal(got.Data, want.Data) {
			m.t.Fatalf("entry %d is not what was appended", want.Index)
		}
	}
	reader := s.NewReader()
	for _, want := range m.live {
		if got, err := reader.ReadBlob(want.span); err != nil {
			return fmt.Errorf("blob %v: %w", want.span, err)
		} else if !bytes.Equal(got, want.data) {
			m.t.Fatalf("blob %v is not what was stored", want.span)
		}
	}
	state, err := s.State()
	if err == nil && !bytes.Equal(state, m.state) {
		m.t.Fatal("the state is not what was saved")
	}
	return err
}

func unpaced(int) error { return nil }

func TestTheStoreAgreesWithAModel(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			m := newModel(t, seed)
			steps := []func(){m.append, m.append, m.append, m.append, m.sync, m.truncate, m.consume, m.save, m.save, m.collect, m.collect, m.reopen, m.stream}
			for range 150 {
				steps[m.random.IntN(len(steps))]()
				must(t, m.read(m.store))
			}
			must(t, m.store.Scrub(unpaced))
		})
	}
}

func TestCollectingGivesBackTheDisk(t *testing.T) {
	m := newModel(t, 1)
	for m.store.Size() < 30*testSegmentSize {
		m.append()
	}
	m.live = []blob{m.live[0], m.live[len(m.live)/2]}
	for m.snapshot < m.last() {
		m.save()
	}
	must(t, m.store.Collect(m.snapshot, m.snapshot, m.roots, Thorough))
	m.first = m.snapshot
	must(t, m.read(m.store))
	if size := m.store.Size(); size > 6*testSegmentSize {
		t.Fatalf("two messages keep %d bytes", size)
	}
}
