package fsm

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSightingsAgreeWithAMap(t *testing.T) {
	// The second start lets the 32 bits that a slot has of a number wrap.
	for _, start := range []uint64{0, 1<<32 - 40*chunkSightings} {
		random := rand.New(rand.NewPCG(1, start))
		s, until := newSightings(), map[fingerprint]int64{}
		s.base, s.first, s.end = start, start, start
		var order []sighting
		for now := range int64(10 * manySightings) {
			// Windows of both sizes, so that ids return before they can be forgotten.
			window := []int64{50, now / 3}[random.IntN(2)]
			var id fingerprint
			binary.LittleEndian.PutUint64(id[:], random.Uint64N(uint64(now)+10))
			id[15] = byte(random.IntN(2)) // these have the same tag
			if s.holds(id, now) != (until[id] > now) {
				t.Fatalf("at %d, an id that is held until %d", now, until[id])
			}
			if until[id] <= now {
				until[id] = now + 1 + window
				order = append(order, sighting{id, until[id]})
				s.add(order[len(order)-1])
			}
			for ; s.oldest().until <= now; order = order[1:] {
				s.dropOldest()
			}
		}
		if len(s.tables) == 1 || !slices.Equal(slices.Concat(s.capture()...), order) {
			t.Fatalf("%d tables have lost the order of %d sightings", len(s.tables), len(order))
		}
	}
}
