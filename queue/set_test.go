package queue

import (
	"flag"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// TestMain makes runs repeat. To explore, pass -rapid.seed=0 and more -rapid.checks.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

func TestSetAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set Set
		model := map[uint64]bool{}
		positions := rapid.Custom(func(t *rapid.T) uint64 {
			return rapid.Uint64Range(0, 12).Draw(t, "page")*pageRows + rapid.SampledFrom([]uint64{0, 1, 63, 64, 200, 255}).Draw(t, "row")
		})
		for range 200 {
			if position := positions.Draw(t, "position"); rapid.Bool().Draw(t, "add") {
				set.Add(position)
				model[position] = true
			} else {
				set.Remove(position)
				delete(model, position)
			}
			set = decodeSet(set.encode())
			probe, sorted := positions.Draw(t, "probe"), slices.Sorted(maps.Keys(model))
			i, _ := slices.BinarySearch(sorted, probe)
			if next, ok := set.Next(probe); ok != (i < len(sorted)) || ok && next != sorted[i] {
				t.Fatalf("Next(%d) = %d, %v in %v", probe, next, ok, sorted)
			}
			if previous, ok := set.Previous(probe); ok != (i > 0) || ok && previous != sorted[i-1] {
				t.Fatalf("Previous(%d) = %d, %v in %v", probe, previous, ok, sorted)
			}
			if set.Has(probe) != model[probe] || set.Empty() != (len(model) == 0) {
				t.Fatalf("Has(%d) or Empty is wrong in %v", probe, sorted)
			}
		}
	})
}
