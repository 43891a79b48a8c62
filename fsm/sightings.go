package fsm

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"slices"
)

// A sighting makes a message id a duplicate until a time.
type sighting struct {
	id    fingerprint
	until int64
}

// sightings are the message ids that a queue has taken within its window,
// numbered in the order of their arrival.
//
// A window can hold millions, so each look-up waits for memory. Here it waits
// once, and forgetting an id touches no table: a Go map takes twice as long.
type sightings struct {
	// chunks are only appended to and cut at the front, so a snapshot can share them.
	chunks [][]sighting
	// The sightings are those from first up to end, and chunks starts at base.
	base, first, end uint64
	tables           []sightingTable
}

const (
	chunkSightings = 1024
	// A queue with more than manySightings spreads them over sightingTables
	// tables, so that rebuilding one does not hold up the log.
	manySightings  = 1 << 15
	sightingTables = 256
)

// A sightingTable finds sightings by linear probing. The slots of those that
// have been forgotten stay until it is rebuilt.
type sightingTable struct {
	slots []slot
	used  int
}

// A slot has the low bits of a sighting's number, and a part of its id's hash that is never 0.
type slot struct{ tag, number uint32 }

// tableSeed keeps a publisher from choosing ids or keys that crowd one part of
// a hash table. It decides only where slots lie, which no result depends on.
var tableSeed = maphash.MakeSeed()

func newSightings() *sightings { return &sightings{tables: make([]sightingTable, 1)} }

func (s *sightings) empty() bool { return s.first == s.end }

func (s *sightings) at(number uint64) *sighting {
	return &s.chunks[(number-s.base)/chunkSightings][number%chunkSightings]
}

func (s *sightings) oldest() *sighting { return s.at(s.first) }

func (s *sightings) dropOldest() {
	if s.first++; s.first%chunkSightings == 0 {
		s.chunks[0] = nil
		s.chunks, s.base = s.chunks[1:], s.first
	}
}

// capture returns the sightings in order. They do not change.
func (s *sightings) capture() [][]sighting {
	chunks := slices.Clone(s.chunks)
	chunks[0] = chunks[0][s.first-s.base:]
	return chunks
}

// number returns that of a slot's sighting, and whether it is still remembered.
func (s *sightings) number(of slot) (uint64, bool) {
	number := s.first + uint64(of.number-uint32(s.first))
	return number, number < s.end
}

func (s *sightings) place(id fingerprint) (t *sightingTable, tag uint32) {
	hash := maphash.Comparable(tableSeed, binary.LittleEndian.Uint64(id[:]))
	return &s.tables[hash&uint64(len(s.tables)-1)], uint32(hash>>32) | 1
}

// start returns where the search for a tag starts. Tags lie in about their own
// order, so a rebuild goes through memory from one end to the other.
func (t *sightingTable) start(tag uint32) int { return int(uint64(tag) * uint64(len(t.slots)) >> 32) }

func (t *sightingTable) after(i int) int { return (i + 1) & (len(t.slots) - 1) }

// sightingOf returns a slot's sighting if it is of this id, or else nil.
func (s *sightings) sightingOf(id fingerprint, in slot) *sighting {
	if number, remembered := s.number(in); remembered && s.at(number).id == id {
		return s.at(number)
	}
	return nil
}

// holds reports whether the id is a duplicate now.
func (s *sightings) holds(id fingerprint, now int64) bool {
	t, tag := s.place(id)
	if t.used == 0 {
		return false
	}
	for i := t.start(tag); t.slots[i].tag != 0; i = t.after(i) {
		if t.slots[i].tag == tag {
			if found := s.sightingOf(id, t.slots[i]); found != nil && found.until > now {
				return true
			}
		}
	}
	return false
}

// add notes a sighting, which replaces any earlier one of its id.
func (s *sightings) add(latest sighting) {
	if s.end%chunkSightings == 0 {
		s.chunks = append(s.chunks, make([]sighting, 0, min(s.end, chunkSightings)))
	}
	last := &s.chunks[len(s.chunks)-1]
	*last = append(*last, latest)
	s.end++
	from := s.end - 1
	if len(s.tables) == 1 && s.end-s.first > manySightings {
		s.tables, from = make([]sightingTable, sightingTables), s.first
	}
	for number := from; number < s.end; number++ {
		s.index(number)
	}
}

func (s *sightings) index(number uint64) {
	id := s.at(number).id
	t, tag := s.place(id)
	if 4*t.used >= 3*len(t.slots) {
		s.rebuild(t)
	}
	i := t.start(tag)
	for t.slots[i].tag != 0 && (t.slots[i].tag != tag || s.sightingOf(id, t.slots[i]) == nil) {
		i = t.after(i)
	}
	if t.slots[i].tag == 0 {
		t.used++
	}
	t.slots[i] = slot{tag, uint32(number)}
}

// rebuild leaves a table at most half full, and without what has been forgotten.
func (s *sightings) rebuild(t *sightingTable) {
	kept := slices.DeleteFunc(t.slots, func(old slot) bool {
		_, remembered := s.number(old)
		return old.tag == 0 || !remembered
	})
	t.slots, t.used = make([]slot, max(8, 2<<bits.Len(uint(len(kept))))), len(kept)
	for _, old := range kept {
		i := t.start(old.tag)
		for t.slots[i].tag != 0 {
			i = t.after(i)
		}
		t.slots[i] = old
	}
}
