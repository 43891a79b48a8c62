package broker

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

const (
	// sampleInterval is the span that a rate covers. It is RabbitMQ's.
	sampleInterval = 5 * time.Second
	// QueuesPerView is how many queues a reader looks at before it lets the log go on.
	QueuesPerView = 512
)

// Traffic is counts of messages, or their rates per second.
type Traffic[N uint64 | float64] struct {
	// Delivered includes AutoAcked.
	Published, Delivered, AutoAcked, Redelivered, Acked, Unroutable N
}

// TrafficOf returns the counts that have rates.
func TrafficOf(s *fsm.Stats) Traffic[uint64] {
	return Traffic[uint64]{s.Published, s.Delivered, s.Dropped[queue.AutoAcked], s.Redelivered, s.Acked, s.Dropped[queue.Unroutable]}
}

// Add adds u to t.
func (t *Traffic[N]) Add(u Traffic[N]) {
	*t = Traffic[N]{
		t.Published + u.Published, t.Delivered + u.Delivered, t.AutoAcked + u.AutoAcked,
		t.Redelivered + u.Redelivered, t.Acked + u.Acked, t.Unroutable + u.Unroutable,
	}
}

func rateBetween(a, b Traffic[uint64], elapsed time.Duration) Traffic[float64] {
	rate := func(from, to uint64) float64 { return float64(to-min(from, to)) / elapsed.Seconds() }
	return Traffic[float64]{
		rate(a.Published, b.Published), rate(a.Delivered, b.Delivered), rate(a.AutoAcked, b.AutoAcked),
		rate(a.Redelivered, b.Redelivered), rate(a.Acked, b.Acked), rate(a.Unroutable, b.Unroutable),
	}
}

// Rates holds, by ID, the queues that moved in the last interval. It never changes.
type Rates map[uint64]Traffic[float64]

// AllQueues is the key in Rates of the cluster as a whole. No queue has this ID.
const AllQueues = 0

// Rates returns the latest rates.
func (b *Broker) Rates() Rates {
	b.sampler.mu.Lock()
	defer b.sampler.mu.Unlock()
	return b.sampler.rates
}

// A sampler turns the state machine's counters into rates. It looks only at
// queues that have moved, and has no timer running while none does.
type sampler struct {
	mu    sync.Mutex
	rates Rates

	// The rest is under the machine's lock.
	session *cluster.Session
	moved   map[uint64]struct{}
	// last holds the counts at the last sample, but for those that were all 0.
	last map[uint64]Traffic[uint64]
	// since is when the interval began, or zero if none is running.
	since time.Time
}

// note is called with each entry that a session sees.
func (s *sampler) note(node *cluster.Node, m *fsm.Machine, session *cluster.Session, changed []uint64) {
	if session != s.session {
		// What was replayed or copied did not happen just now.
		s.session, s.moved, s.last = session, map[uint64]struct{}{}, map[uint64]Traffic[uint64]{}
		s.advance(AllQueues, &m.Stats)
		for v := range m.Vhosts() {
			for q := range v.Queues() {
				s.advance(q.ID, &q.Stats)
			}
		}
	}
	for _, id := range changed {
		s.moved[id] = struct{}{}
	}
	if s.since.IsZero() && (len(changed) > 0 || m.Stats.Dropped[queue.Unroutable] != s.last[AllQueues].Unroutable) {
		s.begin(node)
	}
}

func (s *sampler) begin(node *cluster.Node) {
	s.since = time.Now()
	time.AfterFunc(sampleInterval, func() { s.sample(node) })
}

func (s *sampler) advance(id uint64, stats *fsm.Stats) (before, now Traffic[uint64]) {
	if before, now = s.last[id], TrafficOf(stats); now != before {
		s.last[id] = now
	}
	return before, now
}

func (s *sampler) sample(node *cluster.Node) {
	var moved map[uint64]struct{}
	var elapsed time.Duration
	rates := Rates{}
	measure := func(id uint64, stats *fsm.Stats) {
		if before, now := s.advance(id, stats); now != before {
			rates[id] = rateBetween(before, now, elapsed)
		}
	}
	node.View(func(m *fsm.Machine, _ int64) {
		moved, s.moved, elapsed, s.since = s.moved, map[uint64]struct{}{}, time.Since(s.since), time.Time{}
		// After any traffic there is one more interval, which may bring the rates back to 0.
		if measure(AllQueues, &m.Stats); len(rates) > 0 {
			s.begin(node)
		}
	})
	for ids := range slices.Chunk(slices.Collect(maps.Keys(moved)), QueuesPerView) {
		node.View(func(m *fsm.Machine, _ int64) {
			for _, id := range ids {
				if q := m.QueueWithID(id); q != nil {
					measure(id, &q.Stats)
				} else {
					delete(s.last, id)
				}
			}
		})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rates = rates
}
