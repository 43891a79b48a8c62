package serve

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// The heap may grow by this much between collections. Go's own rule, to let it
// double, fits badly: most of a node's heap is log and index rows, which cost
// nothing to collect, while queues and bindings are walked every time.
const (
	usualHeadroom = 20 << 20
	// A state larger than smallState adds headroomFactor times the excess, up to maxHeadroom.
	smallState     = 16 << 20
	headroomFactor = 4
	maxHeadroom    = 192 << 20
)

// paceCollector sets the garbage collector's pace after each collection, unless GOGC does.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	live, walked := samples[0].Value.Uint64(), samples[1].Value.Uint64()
	headroom := min(live, usualHeadroom) + min(headroomFactor*(walked-min(walked, smallState)), maxHeadroom)
	percent := uint64(100)
	if live > 0 {
		percent = 100 * max(headroom, walked) / live
	}
	debug.SetGCPercent(int(max(percent, 10)))
	// The object is too large to share an allocation, so the next collection finds it dead.
	runtime.AddCleanup(new([64]byte), func(struct{}) { paceCollector() }, struct{}{})
}
