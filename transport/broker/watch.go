package broker

import (
	"maps"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// watches are the queues on which this node's queries wait, by ID.
type watches struct {
	count atomic.Int64
	mu    sync.Mutex
	byID  map[uint64]*watch
}

// A watch follows one queue for all its waiters, on one goroutine, so that the
// log pays one signal for an entry however many wait, and only those waiters
// wake that have something to get.
type watch struct {
	all         *watches
	id          uint64
	vhost, name string
	changed     chan struct{}
	// rewound is the lowest position that has become ready again since the last
	// round. It is under the machine's lock.
	rewound uint64

	// waiters counts under all.mu.
	waiters int

	mu sync.Mutex
	// lines are by selector. taking counts the consuming waiters whose turn it is.
	lines  map[string]*line
	taking int
}

const nowhere = math.MaxUint64

// applied tells the watches of an entry. It needs the machine's lock.
func (ws *watches) applied(output *fsm.Output) {
	if ws.count.Load() == 0 {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, place := range output.Rewound {
		if w := ws.byID[place.Queue]; w != nil {
			w.rewound = min(w.rewound, place.Position)
		}
	}
	for _, id := range output.Changed {
		if w := ws.byID[id]; w != nil {
			peer.Signal(w.changed)
		}
	}
}

// join has the waiter wait on a queue. One that has had its turn in vain keeps its place.
func (ws *watches) join(node *cluster.Node, waiter *waiter, vhost string, id uint64) {
	if waiter.watch != nil && waiter.watch.id != id {
		waiter.leave()
	}
	if waiter.watch == nil {
		ws.mu.Lock()
		if ws.byID == nil {
			ws.byID = map[uint64]*watch{}
		}
		w := ws.byID[id]
		if w == nil {
			w = &watch{all: ws, id: id, vhost: vhost, name: waiter.query.Queue, changed: make(chan struct{}, 1), rewound: nowhere, lines: map[string]*line{}}
			ws.byID[id] = w
			ws.count.Add(1)
			go w.run(node)
		}
		w.waiters++
		waiter.watch = w
		ws.mu.Unlock()
	}
	waiter.enter()
	peer.Signal(waiter.watch.changed)
}

// left notes that a waiter has gone, and ends the watch with its last.
func (w *watch) left() {
	w.all.mu.Lock()
	defer w.all.mu.Unlock()
	if w.waiters--; w.waiters > 0 {
		peer.Signal(w.changed) // it may have had a claim that it did not use
		return
	}
	delete(w.all.byID, w.id)
	w.all.count.Add(-1)
	close(w.changed)
}

func (w *watch) run(node *cluster.Node) {
	rewound := uint64(nowhere)
	for range w.changed {
		for unfinished := true; unfinished; {
			var ready supply
			gone := !w.view(node, func(_ *fsm.Machine, q *fsm.Queue, _ int64) {
				ready = supply{q.Ready.Count, q.Ready.BodyBytes}
				rewound, w.rewound = min(rewound, w.rewound), nowhere
			})
			if !gone && ready.count == 0 {
				break
			}
			unfinished, rewound = w.round(node, ready, rewound, gone), nowhere
		}
	}
}

// view runs read on the queue, and reports whether it still exists.
func (w *watch) view(node *cluster.Node, read func(m *fsm.Machine, q *fsm.Queue, now int64)) (exists bool) {
	node.View(func(m *fsm.Machine, now int64) {
		q, err := m.Queue(w.vhost, w.name)
		if exists = err == nil && q.ID == w.id; exists {
			read(m, q, now)
		}
	})
	return exists
}

// round gives each line one step, and reports whether one needs another.
func (w *watch) round(node *cluster.Node, ready supply, rewound uint64, gone bool) (unfinished bool) {
	w.mu.Lock()
	lines := slices.Collect(maps.Values(w.lines))
	w.mu.Unlock()
	for _, l := range lines {
		available := ready
		if gone {
			available = everything // each waiter finds out for itself
		} else if t := l.tally; t != nil {
			w.mu.Lock()
			least := l.least
			w.mu.Unlock()
			t.rewound = min(t.rewound, rewound)
			w.view(node, func(m *fsm.Machine, q *fsm.Queue, now int64) { unfinished = t.step(m, q, now, least) || unfinished })
			available = t.supply
			runtime.Gosched() // the log may be waiting for the machine's lock
		}
		w.offer(l, available)
	}
	return unfinished
}

// A tally counts the ready messages that match a selector. It looks at each
// message once, unless an earlier one becomes ready again.
type tally struct {
	scan    fsm.Scan
	rewound uint64
	// found is by position, and supply is its total. Some of them may have gone.
	found []match
	supply
}

type match struct {
	position uint64
	bytes    int64
}

// step goes on counting, and reports whether there is more to look at. If the
// supply then meets the need, it is exact.
func (t *tally) step(m *fsm.Machine, q *fsm.Queue, now int64, need supply) (unfinished bool) {
	if t.meets(need) {
		t.forget(func(position uint64) bool { return q.State(position) != queue.Ready })
	}
	stale := !t.meets(need)
	finished := m.Step(q, &t.scan, now, selectorStep, func(d *fsm.Delivery) bool {
		if t.count == fsm.MaxBatchMessages {
			return false
		}
		t.found = append(t.found, match{d.Position, int64(d.BodySize)})
		t.count, t.bytes = t.count+1, t.bytes+int64(d.BodySize)
		return true
	})
	if stale && t.meets(need) {
		t.forget(func(position uint64) bool { return q.State(position) != queue.Ready })
		return true
	}
	// Only at the end, or steady requeues would keep it from ever getting there.
	if finished && t.rewound < t.scan.From && !t.meets(everything) {
		t.forget(func(position uint64) bool { return position >= t.rewound })
		t.scan.From, t.rewound = t.rewound, nowhere
		return true
	}
	return !finished && t.count < fsm.MaxBatchMessages
}

func (t *tally) forget(gone func(position uint64) bool) {
	t.found = slices.DeleteFunc(t.found, func(m match) bool {
		if !gone(m.position) {
			return false
		}
		t.count, t.bytes = t.count-1, t.bytes-m.bytes
		return true
	})
}
