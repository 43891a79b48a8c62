package queue

import (
	"cmp"
	"math/bits"
	"slices"
	"sort"

	"github.com/sluicemq/sluice/queue/wire"
)

// pageRows is how many positions share a page of the index, and a block of a Set.
const pageRows = 256

// A Set holds positions as a sorted run of bitmaps, one for each page that has
// any. Work at either end, where a queue does most of it, takes constant time.
type Set struct {
	blocks []block
}

type block struct {
	number uint64
	words  [pageRows / 64]uint64
}

// cut removes item i, moving whichever side of it is shorter.
func cut[T any](run []T, i int) []T {
	if i >= len(run)/2 {
		return slices.Delete(run, i, i+1)
	}
	copy(run[1:], run[:i])
	clear(run[:1])
	return run[1:]
}

// find returns the place of a position's block, or where that would go.
func (s *Set) find(position uint64) (i int, found bool) {
	// The run is usually dense, so the distance from its start is tried first.
	if len(s.blocks) > 0 {
		if i := position/pageRows - s.blocks[0].number; i < uint64(len(s.blocks)) && s.blocks[i].number == position/pageRows {
			return int(i), true
		}
	}
	return s.search(position / pageRows)
}

func (s *Set) search(number uint64) (i int, found bool) {
	switch last := len(s.blocks) - 1; {
	case last < 0 || number < s.blocks[0].number:
		return 0, false
	case number > s.blocks[last].number:
		return last + 1, false
	case number == s.blocks[last].number:
		return last, true
	}
	return sort.Find(len(s.blocks), func(i int) int { return cmp.Compare(number, s.blocks[i].number) })
}

// Add puts a position in the set.
func (s *Set) Add(position uint64) {
	i, found := s.find(position)
	if i == len(s.blocks) {
		s.blocks = append(s.blocks, block{})
		s.blocks[i].number = position / pageRows
	} else if !found {
		s.blocks = slices.Insert(s.blocks, i, block{number: position / pageRows})
	}
	s.blocks[i].words[position%pageRows/64] |= 1 << (position % 64)
}

// Remove takes a position out, and reports whether its page has none left.
func (s *Set) Remove(position uint64) (pageEmpty bool) {
	i, found := s.find(position)
	if !found {
		return true
	}
	words := &s.blocks[i].words
	words[position%pageRows/64] &^= 1 << (position % 64)
	if words[0]|words[1]|words[2]|words[3] != 0 {
		return false
	}
	if i == len(s.blocks)-1 {
		s.blocks = s.blocks[:i]
	} else {
		s.blocks = cut(s.blocks, i)
	}
	return true
}

// Has reports whether the position is in the set.
func (s *Set) Has(position uint64) bool {
	i, found := s.find(position)
	return found && s.blocks[i].words[position%pageRows/64]&(1<<(position%64)) != 0
}

// Empty reports whether the set has no positions.
func (s *Set) Empty() bool { return len(s.blocks) == 0 }

// Next returns the lowest position at or after from.
func (s *Set) Next(from uint64) (position uint64, ok bool) {
	i, _ := s.find(from)
	for ; i < len(s.blocks); i++ {
		b := &s.blocks[i]
		start := b.number * pageRows
		skipped := max(from, start) - start
		for w, mask := skipped/64, ^uint64(0)<<(skipped%64); w < uint64(len(b.words)); w, mask = w+1, ^uint64(0) {
			if word := b.words[w] & mask; word != 0 {
				return start + w*64 + uint64(bits.TrailingZeros64(word)), true
			}
		}
	}
	return 0, false
}

// Previous returns the highest position below before.
func (s *Set) Previous(before uint64) (position uint64, ok bool) {
	i, _ := s.find(before)
	for i = min(i, len(s.blocks)-1); i >= 0; i-- {
		b := &s.blocks[i]
		for w, word := range slices.Backward(b.words[:]) {
			base := b.number*pageRows + uint64(w)*64
			if before <= base {
				continue
			}
			if word &^= ^uint64(0) << (before - base); word != 0 {
				return base + uint64(bits.Len64(word)) - 1, true
			}
		}
	}
	return 0, false
}

// keep removes the positions whose bits, word by word, mask does not return.
func (s *Set) keep(other *Set, mask func(ours, theirs uint64) uint64) {
	var kept []block
	for _, b := range s.blocks {
		var theirs block
		if i, found := other.find(b.number * pageRows); found {
			theirs = other.blocks[i]
		}
		for w := range b.words {
			b.words[w] = mask(b.words[w], theirs.words[w])
		}
		if b.words != [len(b.words)]uint64{} {
			kept = append(kept, b)
		}
	}
	s.blocks = kept
}

func (s *Set) subtract(other *Set) {
	s.keep(other, func(ours, theirs uint64) uint64 { return ours &^ theirs })
}

func (s *Set) intersect(other *Set) {
	s.keep(other, func(ours, theirs uint64) uint64 { return ours & theirs })
}

// encode writes a full word, the commonest kind, as one byte.
func (s *Set) encode() []byte {
	var out []byte
	previous := uint64(0)
	for _, b := range s.blocks {
		out = wire.AppendUvarints(out, b.number-previous, ^b.words[0], ^b.words[1], ^b.words[2], ^b.words[3])
		previous = b.number
	}
	return out
}

func decodeSet(data []byte) (s Set) {
	number := uint64(0)
	for r := wire.NewReader(data); r.Len() > 0; {
		number += r.Uvarint()
		s.blocks = append(s.blocks, block{number, [...]uint64{^r.Uvarint(), ^r.Uvarint(), ^r.Uvarint(), ^r.Uvarint()}})
	}
	return s
}
