package cluster

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/fsm"
)

// A clock is the cluster's time in milliseconds. It runs by the monotonic
// clock from the last stamp, or from the wall clock if a new leader's is later.
type clock struct {
	mu    sync.Mutex
	base  time.Duration
	since time.Time
	// latest is the last stamp applied, and led the last term that this node stamped in.
	latest int64
	led    uint64
}

func (c *clock) now() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.read()
}

func (c *clock) read() int64 { return (c.base + time.Since(c.since)).Milliseconds() }

// observe follows another leader's stamp. A leader's own clock only moves forward.
func (c *clock) observe(stamp int64, term uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest = stamp; c.led == 0 || term > c.led || stamp > c.read() {
		c.base, c.since = time.Duration(stamp)*time.Millisecond, time.Now()
	}
}

// stamp returns the time for an entry of a term in which this node leads. The
// wall clock is read only for the term's first, so a jump in it fires no timer.
func (c *clock) stamp(term uint64, wall func() time.Time) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if term > c.led {
		c.led, c.since = term, time.Now()
		c.base = max(time.Duration(c.latest)*time.Millisecond, time.Duration(wall().UnixNano()))
	}
	return c.read()
}

// The cluster timer makes the leader propose an empty entry when something is
// due. An idle cluster writes nothing.
type clusterTimer struct {
	due, armed atomic.Int64
	changed    chan struct{}
}

// set is called after each entry. It wakes the timer only if that would be late.
func (t *clusterTimer) set(due int64) {
	t.due.Store(due)
	if armed := t.armed.Load(); due != 0 && (armed == 0 || due < armed) {
		peer.Signal(t.changed)
	}
}

const (
	// tickGap lets deadlines that fall close together share an entry.
	tickGap = 5 * time.Millisecond
	// tickRetry is how long a tick may take before another is sent.
	tickRetry = 250 * time.Millisecond
	// longestSleep keeps a far deadline from overflowing a Duration.
	longestSleep = time.Hour
)

func (n *Node) runTimer() {
	t := &n.timer
	var tickedAt time.Time
	var tickedIndex uint64
	sleep := time.NewTimer(0)
	for {
		select {
		case <-sleep.C:
		case <-t.changed:
		case <-n.lifetime.Done():
			return
		}
		if n.leader.Load().term == 0 {
			t.armed.Store(1) // nothing is earlier, so only becoming the leader wakes it
			continue
		}
		t.armed.Store(0)
		due, now := t.due.Load(), n.clock.now()
		waited := time.Since(tickedAt)
		switch {
		case due == 0:
		case due > now:
			t.armed.Store(due)
			sleep.Reset(max(tickGap, time.Duration(min(due-now, longestSleep.Milliseconds()))*time.Millisecond))
		case n.applied.Load() == tickedIndex && waited < tickRetry:
			sleep.Reset(tickRetry - waited)
		default:
			tickedAt, tickedIndex = time.Now(), n.applied.Load()
			n.propose(fsm.ClusterEntry())
			sleep.Reset(tickRetry)
		}
	}
}
