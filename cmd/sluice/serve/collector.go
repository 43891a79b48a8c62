package serve

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// Each collection walks all queues and bindings, and messages make garbage
	// at a rate that has nothing to do with those. So the heap may grow between
	// collections by headroomFactor times what is walked, up to maxHeadroom,
	// beyond Go's usual doubling. A state of under smallState gets none.
	headroomFactor = 4
	maxHeadroom    = 192 << 20
	smallState     = 16 << 20
)

// paceCollector sets the garbage collector's pace after each collection, unless GOGC does.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	live, walked := samples[0].Value.Uint64(), samples[1].Value.Uint64()
	headroom := min(headroomFactor*(walked-min(walked, smallState)), maxHeadroom)
	debug.SetGCPercent(int(100 + 100*headroom/max(live, smallState)))
	// The object is too large to share an allocation, so the next collection finds it dead.
	runtime.AddCleanup(new([64]byte), func(struct{}) { paceCollector() }, struct{}{})
}
