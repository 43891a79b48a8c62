package bench

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestPercentilesAreNeverLowAndBarelyHigh(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		durations := rapid.SliceOfN(rapid.Int64Min(0), 1, 200).Draw(t, "durations")
		share := rapid.SampledFrom([]float64{0.5, 0.9, 0.99, 0.999, 1}).Draw(t, "share")
		var halves [2]histogram
		for i, d := range durations {
			halves[i%2].add(time.Duration(d))
		}
		halves[0].merge(&halves[1])
		slices.Sort(durations)
		exact := durations[int(math.Ceil(share*float64(len(durations))))-1]
		if got := int64(halves[0].percentile(share)); got < exact || got-exact > exact/128 {
			t.Fatalf("got %d, and the exact percentile is %d", got, exact)
		}
	})
}
