package broker

import (
	"container/list"

	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// maxTaking bounds the consuming waiters of one queue whose turn it is at once,
// since those with different selectors may all be after the same message.
const maxTaking = 64

// A supply is an amount of ready messages. As a need, either number meets it.
type supply struct{ count, bytes int64 }

// everything meets every need: it is the reply cap.
var everything = supply{fsm.MaxBatchMessages, fsm.MaxBatchBytes + 1}

func (s supply) meets(need supply) bool { return s.count >= need.count || s.bytes >= need.bytes }

func (s supply) lower(other supply) supply {
	return supply{min(s.count, other.count), min(s.bytes, other.bytes)}
}

// need returns the supply at which a query reaches one of its bounds.
func need(bounds fsm.Bounds) supply {
	n := everything
	if bounds.Entries >= 0 {
		n.count = min(n.count, bounds.Entries)
	}
	if bounds.Bytes >= 0 {
		n.bytes = min(n.bytes, bounds.Bytes)
	}
	return n
}

// A line is the waiters of one queue that have the same selector, oldest first.
// It is under its watch's mu, except for the tally, which is the watch's own.
type line struct {
	waiters list.List
	// least is no more than any waiter needs, and claimed is what those whose
	// turn it is are about to take.
	least, claimed supply
	// tally is nil if there is no selector.
	tally *tally
}

// A waiter is a query that waits. It holds no messages.
type waiter struct {
	query *Query
	turn  chan struct{}
	watch *watch

	// These are under the watch's mu.
	line  *line
	place *list.Element
	woken bool
	claim supply
}

func (w *waiter) enter() {
	watch, q := w.watch, w.query
	watch.mu.Lock()
	defer watch.mu.Unlock()
	if w.line == nil {
		if w.line = watch.lines[q.SelectorText]; w.line == nil {
			w.line = &line{least: everything}
			if q.Selector != nil {
				w.line.tally = &tally{scan: fsm.Scan{Order: fsm.ByPosition, States: queue.Ready, Selector: q.Selector}, rewound: nowhere}
			}
			watch.lines[q.SelectorText] = w.line
		}
		w.place = w.line.waiters.PushBack(w)
	}
	w.endTurn()
	w.line.least = w.line.least.lower(need(q.Bounds))
}

func (w *waiter) endTurn() {
	if w.woken && w.query.Consumable {
		w.watch.taking--
		w.line.claimed = supply{w.line.claimed.count - w.claim.count, w.line.claimed.bytes - w.claim.bytes}
	}
	w.woken = false
}

func (w *waiter) leave() {
	watch := w.watch
	if watch == nil {
		return
	}
	watch.mu.Lock()
	w.endTurn()
	if w.line.waiters.Remove(w.place); w.line.waiters.Len() == 0 {
		delete(watch.lines, w.query.SelectorText)
	}
	watch.mu.Unlock()
	w.watch, w.line = nil, nil
	watch.left()
}

// offer wakes the waiters whose need the supply meets: all that only look, and
// as many of those that consume as it will go round. Waking too few does no
// harm, because the end of each turn brings another round.
func (w *watch) offer(l *line, available supply) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !available.meets(l.least) {
		return
	}
	l.least = everything
	for place := l.waiters.Front(); place != nil; place = place.Next() {
		waiter := place.Value.(*waiter)
		if waiter.woken {
			continue
		}
		wanted, left, consumes := need(waiter.query.Bounds), available, waiter.query.Consumable
		if consumes {
			left = supply{left.count - l.claimed.count, left.bytes - l.claimed.bytes}
		}
		if left.count <= 0 || !left.meets(wanted) || consumes && w.taking == maxTaking {
			l.least = l.least.lower(wanted)
			continue
		}
		if consumes {
			// It takes about this much, if the messages are of a size.
			count := min(wanted.count, left.count)
			waiter.claim = supply{count, min(wanted.bytes, max(0, left.bytes)/left.count*count)}
			l.claimed = supply{l.claimed.count + count, l.claimed.bytes + waiter.claim.bytes}
			w.taking++
		}
		waiter.woken = true
		peer.Signal(waiter.turn)
	}
}
