package metrics

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestRankingKeepsWhatSortingWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := ranking{limit: rapid.IntRange(0, 8).Draw(t, "limit")}
		var all []candidate
		for id, n := range rapid.SliceOf(rapid.IntRange(0, 20)).Draw(t, "queues") {
			c := candidate{depth: int64(n / 3), published: uint64(n % 3), id: uint64(id)}
			all = append(all, c)
			if r.offer(c); len(r.best) > 2*r.limit {
				t.Fatalf("it holds %d candidates under a limit of %d", len(r.best), r.limit)
			}
		}
		r.cut()
		slices.SortFunc(all, candidate.compare)
		slices.SortFunc(r.best, candidate.compare)
		if want := all[:min(len(all), r.limit)]; !slices.Equal(r.best, want) {
			t.Fatalf("kept %v, want %v", r.best, want)
		}
	})
}
