package queue

import (
	"maps"
	"slices"

	"github.com/google/btree"
)

// State is where a live message stands.
type State uint8

// The states. Each is a bit, so that they can be combined to select messages.
const (
	Ready State = 1 << iota
	Unacked
	Delayed
)

func (s State) String() string {
	switch s {
	case Ready:
		return "ready"
	case Unacked:
		return "unacked"
	}
	return "delayed"
}

// Retry is the overlay of a message that has been requeued more than once, has
// been released, or waits out a backoff.
type Retry struct {
	Position  uint64
	Count     uint32
	NotBefore int64 `codec:",omitempty"`
	// Releases is how many of Count were no failure to process it.
	Releases uint32 `codec:",omitempty"`
}

// An Index holds one queue's messages by position.
//
// A message enters by Append and is ready or delayed. Hold makes it unacked,
// and from there it leaves by Remove or returns by Requeue.
type Index struct {
	Totals
	pager       *Pager
	pages       []*page // one for each block of live
	live        Set
	delayed     Set
	redelivered Set
	ready       []Set // by priority
	retries     map[uint64]Retry
	deadlines   *btree.BTreeG[pageDeadline]
}

type pageDeadline struct {
	at    int64
	first uint64
}

// NewIndex returns an empty index.
func NewIndex(pager *Pager) Index { return Index{pager: pager} }

// Start returns the position of the oldest unsettled message, or End.
func (ix *Index) Start() uint64 {
	if position, ok := ix.live.Next(0); ok {
		return position
	}
	return ix.End
}

func (ix *Index) page(position uint64) *page {
	i, _ := ix.live.find(position)
	return ix.pages[i]
}

// Get reads the live message at a position into m.
func (ix *Index) Get(position uint64, m *Message) {
	p := ix.page(position)
	if p.rows == nil {
		ix.pager.load(p)
	}
	p.get(position, m)
}

// Append gives the message the next position.
func (ix *Index) Append(m *Message) (position uint64) {
	position = ix.End
	ix.End++
	last := len(ix.pages) - 1
	if last < 0 || ix.pages[last].number() != position/pageRows {
		ix.pages = append(ix.pages, &page{PageSummary: PageSummary{First: position, MinIndex: m.Index}})
		last++
	}
	p := ix.pages[last]
	if len(p.rows) == cap(p.rows) && ix.Live.Count >= pageRows/4 {
		p.makeFullSize()
	}
	p.append(m)
	ix.live.Add(position)
	ix.Live = ix.Live.Plus(m.Size())
	ix.place(p, position, &m.Row, m.NotBefore)
	return position
}

// place makes a message delayed until notBefore, or ready if that is 0.
func (ix *Index) place(p *page, position uint64, row *Row, notBefore int64) {
	if at := Earliest(row.Expiry, notBefore); at != 0 {
		ix.setDeadline(p, Earliest(p.Deadline, at))
	}
	if notBefore != 0 {
		ix.delayed.Add(position)
		return
	}
	for int(row.Priority) >= len(ix.ready) {
		ix.ready = append(ix.ready, Set{})
	}
	ix.ready[row.Priority].Add(position)
	ix.Ready = ix.Ready.Plus(row.Size())
}

// Hold makes a ready or delayed message unacked.
func (ix *Index) Hold(position uint64, row *Row) {
	if !ix.delayed.Empty() && ix.delayed.Has(position) {
		ix.delayed.Remove(position)
	} else {
		ix.ready[row.Priority].Remove(position)
		ix.Ready = ix.Ready.Minus(row.Size())
	}
	ix.Unacked = ix.Unacked.Plus(row.Size())
}

// Remove settles an unacked message for good.
func (ix *Index) Remove(position uint64, size Size) {
	ix.Unacked, ix.Live = ix.Unacked.Minus(size), ix.Live.Minus(size)
	if !ix.redelivered.Empty() {
		ix.redelivered.Remove(position)
		delete(ix.retries, position)
	}
	if ix.live.Remove(position) {
		i, _ := ix.live.find(position) // where its block was
		ix.setDeadline(ix.pages[i], 0)
		ix.pages[i].recycle()
		ix.pages = cut(ix.pages, i)
	}
}

// Requeue returns an unacked message to its place, counting the delivery. It
// is delayed until notBefore unless that is 0.
func (ix *Index) Requeue(position uint64, row *Row, notBefore int64) {
	ix.requeue(position, row, notBefore, 0)
}

// Release is Requeue for a message that its holder did not try to process.
func (ix *Index) Release(position uint64, row *Row) { ix.requeue(position, row, 0, 1) }

// Releases returns how many of the message's requeues were releases.
func (ix *Index) Releases(position uint64) uint32 { return ix.retries[position].Releases }

func (ix *Index) requeue(position uint64, row *Row, notBefore int64, releases uint32) {
	if count := ix.Deliveries(position) + 1; count > 1 || notBefore != 0 || releases > 0 {
		if ix.retries == nil {
			ix.retries = map[uint64]Retry{}
		}
		ix.retries[position] = Retry{position, count, notBefore, ix.Releases(position) + releases}
	}
	ix.redelivered.Add(position)
	ix.Unacked = ix.Unacked.Minus(row.Size())
	ix.place(ix.page(position), position, row, notBefore)
}

// Deliveries returns how many times the message has been requeued.
func (ix *Index) Deliveries(position uint64) uint32 {
	if ix.redelivered.Empty() || !ix.redelivered.Has(position) {
		return 0
	}
	return max(1, ix.retries[position].Count)
}

// Purge removes every message that is not unacked, without reading a page.
func (ix *Index) Purge() (removed Size) {
	removed = ix.Live.Minus(ix.Unacked)
	for i := range ix.ready {
		ix.live.subtract(&ix.ready[i])
	}
	ix.live.subtract(&ix.delayed)
	ix.redelivered.intersect(&ix.live)
	maps.DeleteFunc(ix.retries, func(position uint64, _ Retry) bool { return !ix.live.Has(position) })
	ix.pages = slices.Clone(slices.DeleteFunc(ix.pages, func(p *page) bool {
		ix.setDeadline(p, 0)
		_, kept := ix.live.find(p.First)
		return !kept
	}))
	ix.ready, ix.delayed, ix.Ready, ix.Live = nil, Set{}, Size{}, ix.Unacked
	return removed
}

// State returns where the message at a position stands, or 0 if there is none.
func (ix *Index) State(position uint64) State {
	for i := range ix.ready {
		if ix.ready[i].Has(position) {
			return Ready
		}
	}
	switch {
	case ix.delayed.Has(position):
		return Delayed
	case ix.live.Has(position):
		return Unacked
	}
	return 0
}

// Priorities returns a bound on the priorities of the ready messages.
func (ix *Index) Priorities() int { return len(ix.ready) }

// NextReady returns the first ready position of one priority at or after from.
func (ix *Index) NextReady(priority int, from uint64) (uint64, bool) {
	return ix.ready[priority].Next(from)
}

// Next returns the first position at or after from that may be in one of the
// states. With Unacked among them it returns every live position, so check State.
func (ix *Index) Next(from uint64, states State) (position uint64, ok bool) {
	if states&Unacked != 0 {
		return ix.live.Next(from)
	}
	if states&Delayed != 0 {
		position, ok = ix.delayed.Next(from)
	}
	for i := 0; states&Ready != 0 && i < len(ix.ready); i++ {
		if next, found := ix.ready[i].Next(from); found && (!ok || next < position) {
			position, ok = next, true
		}
	}
	return position, ok
}

// PreviousReady returns the last ready position below before.
func (ix *Index) PreviousReady(before uint64) (position uint64, ok bool) {
	for i := range ix.ready {
		if previous, found := ix.ready[i].Previous(before); found && (!ok || previous > position) {
			position, ok = previous, true
		}
	}
	return position, ok
}

func (ix *Index) setDeadline(p *page, at int64) {
	if at == p.Deadline {
		return
	}
	if ix.deadlines == nil {
		ix.deadlines = btree.NewG(16, func(a, b pageDeadline) bool {
			return a.at < b.at || a.at == b.at && a.first < b.first
		})
	}
	ix.deadlines.Delete(pageDeadline{p.Deadline, p.First})
	if p.Deadline = at; at != 0 {
		ix.deadlines.ReplaceOrInsert(pageDeadline{at, p.First})
	}
}

// Deadline returns the earliest time at which Sweep may have work, or 0.
func (ix *Index) Deadline() int64 {
	if ix.deadlines == nil {
		return 0
	}
	earliest, _ := ix.deadlines.Min()
	return earliest.at
}

// Sweep attends to the page with the earliest deadline. It makes ready the
// delayed messages whose time has come and returns their positions, and those
// of the expired messages, which the caller must remove.
func (ix *Index) Sweep(now int64) (woken, expired []uint64) {
	earliest, _ := ix.deadlines.Min()
	p := ix.page(earliest.first)
	var m Message
	var next int64
	end := (p.number() + 1) * pageRows
	for position, ok := ix.Next(p.First, Ready|Delayed); ok && position < end; position, ok = ix.Next(position+1, Ready|Delayed) {
		ix.Get(position, &m)
		if m.Expired(now) {
			expired = append(expired, position)
			continue
		}
		next = Earliest(next, m.Expiry)
		if !ix.delayed.Has(position) {
			continue
		}
		if notBefore := max(m.NotBefore, ix.retries[position].NotBefore); notBefore > now {
			next = Earliest(next, notBefore)
			continue
		}
		ix.delayed.Remove(position)
		ix.place(p, position, &m.Row, 0)
		woken = append(woken, position)
	}
	ix.setDeadline(p, next)
	return woken, expired
}
