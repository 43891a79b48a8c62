package bench

import (
	"math"
	"math/bits"
	"time"
)

// precision is how many leading bits of a duration its bucket keeps, which makes
// a percentile at most 1/128 too high.
const precision = 8

// A histogram counts durations in constant memory.
type histogram struct {
	buckets [(64 - precision + 2) << (precision - 1)]uint64
	count   uint64
	longest time.Duration
}

func (h *histogram) add(d time.Duration) {
	d = max(d, 0)
	shift := max(0, bits.Len64(uint64(d))-precision)
	h.buckets[shift<<(precision-1)+int(d>>shift)]++
	h.count, h.longest = h.count+1, max(h.longest, d)
}

func (h *histogram) merge(other *histogram) {
	for i, n := range &other.buckets {
		h.buckets[i] += n
	}
	h.count, h.longest = h.count+other.count, max(h.longest, other.longest)
}

// percentile returns a duration that the given share of those counted do not exceed.
func (h *histogram) percentile(share float64) time.Duration {
	rank, seen := uint64(math.Ceil(share*float64(h.count))), uint64(0)
	for i, n := range &h.buckets {
		if seen += n; seen >= rank {
			shift := max(0, i>>(precision-1)-1)
			top := uint64(i-shift<<(precision-1)+1)<<shift - 1
			return time.Duration(min(top, uint64(h.longest)))
		}
	}
	return h.longest
}

// Latency is percentiles, in milliseconds.
type Latency struct {
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99.9"`
	Max  float64 `json:"max"`
}

func (h *histogram) latency() *Latency {
	if h.count == 0 {
		return nil
	}
	at := func(share float64) float64 { return float64(h.percentile(share).Microseconds()) / 1000 }
	return &Latency{at(0.5), at(0.9), at(0.99), at(0.999), at(1)}
}
