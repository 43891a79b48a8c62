package broker

import (
	"crypto/rand"
	"encoding/binary"
	"math"
	"strings"
	"time"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/selector"
)

const (
	// lookAheadSteps bounds the search for another match once a selector has
	// filled its reply. Past it the reply says that there may be more.
	lookAheadSteps = 16
	// spareMatches is how many matches beyond its bounds a consuming query
	// names, in case other queries take the first ones before it.
	spareMatches = 64
)

// A Query asks for a queue's ready messages, in delivery order.
type Query struct {
	Queue string
	// History requires the queue to be an exchange's, and reads a history newest first.
	History    bool
	Bounds     fsm.Bounds
	Consumable bool
	// WaitMillis is how long to wait for a bound to be reached: if negative, for ever.
	WaitMillis int64
	// LeaseMillis, unless 0, leaves what is consumed to be settled by receipt.
	LeaseMillis int64
	// SelectorText is what Selector was parsed from.
	Selector     *selector.Selector
	SelectorText string
	// OnWait, unless nil, is called before the query first waits, and may refuse that.
	OnWait func() *queue.Error

	order fsm.Order
}

// Query answers a query. What it consumes stays held until the listing's Commit.
func (r *Request) Query(q Query) (*Listing, *queue.Error) {
	if r.local() && (q.Consumable || q.WaitMillis != 0) {
		return nil, queue.PreconditionFailed.Errorf("consistency=local is only for a query that neither consumes nor waits")
	}
	var timeUp <-chan time.Time
	if q.WaitMillis > 0 {
		timer := time.NewTimer(time.Duration(min(q.WaitMillis, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond)
		defer timer.Stop()
		timeUp = timer.C
	}
	if q.History {
		if err := r.orderHistory(&q); err != nil {
			return nil, err
		}
	}
	l, err := r.attempt(&q, q.WaitMillis != 0)
	if l == nil && err == nil && q.OnWait != nil {
		err = q.OnWait()
	}
	if l != nil || err != nil {
		return l, err
	}
	w := &waiter{query: &q, turn: make(chan struct{}, 1)}
	defer w.leave()
	for l == nil && err == nil {
		var waiting bool
		if waiting, err = r.awaitTurn(w, timeUp); err == nil {
			l, err = r.attempt(&q, waiting)
		}
	}
	return l, err
}

func (r *Request) orderHistory(q *Query) *queue.Error {
	if err := r.sync(); err != nil {
		return err
	}
	none := queue.NotFound.Errorf("no exchange '%s' with a history in vhost '%s': it needs x-history-size, or to be a consumable topic",
		strings.TrimPrefix(q.Queue, fsm.TopicPrefix), r.Vhost())
	err := r.look(q.Queue, func(_ *fsm.Machine, found *fsm.Queue, _ int64) *queue.Error {
		if x := found.Exchange(); x == nil {
			return none
		} else if !x.Consumable() {
			q.order = fsm.NewestFirst
		}
		return nil
	})
	if err != nil && err.Code == queue.NotFound {
		return none
	}
	return err
}

// attempt answers the query now. With ifReached it gives nil, and takes
// nothing, unless a bound is reached.
func (r *Request) attempt(q *Query, ifReached bool) (*Listing, *queue.Error) {
	take := &fsm.Take{Queue: q.Queue, Bounds: q.Bounds, Lease: q.LeaseMillis, IfReached: ifReached, NewestFirst: q.order == fsm.NewestFirst}
	if q.Consumable && q.Selector == nil {
		return r.take(take)
	}
	for {
		if err := r.sync(); err != nil {
			return nil, err
		}
		found, err := r.search(q)
		switch {
		case err != nil:
			return nil, err
		case !q.Consumable && ifReached && !found.Reached(q.Bounds):
			r.unpin()
			return nil, nil
		case !q.Consumable:
			found.More = found.More || found.partial
			return &Listing{request: r, Batch: found.Batch}, nil
		}
		// If other queries leave too few of a partial search's matches, it is made again.
		take.QueueID, take.Positions, take.IfReached = found.queueID, found.positions, ifReached || found.partial
		l, err := r.take(take)
		if l != nil {
			l.More = l.More || found.partial
		}
		if l != nil || err != nil || ifReached {
			return l, err
		}
	}
}

// matches is what a search has found.
type matches struct {
	fsm.Batch
	queueID uint64
	// positions are those of the batch and of some spare matches, for a consuming query.
	positions []uint64
	// partial is set if the search ended before the queue did.
	partial bool
}

// search finds a query's messages without taking them.
func (r *Request) search(q *Query) (found matches, err *queue.Error) {
	w := &walk{request: r, name: q.Queue, scan: fsm.Scan{Order: q.order, Selector: q.Selector}}
	enough := false
	add := func(d *fsm.Delivery) bool {
		added := !found.More && found.Add(d, q.Bounds)
		if q.Consumable {
			found.positions = append(found.positions, d.Position)
			enough = len(found.positions) >= len(found.Deliveries)+spareMatches
		} else if enough = !added; added {
			r.Pin(found.Deliveries[len(found.Deliveries)-1:]...)
		}
		return !enough
	}
	for ahead := 0; !w.finished && !enough && ahead < lookAheadSteps; {
		if err = w.step(add); err != nil {
			return found, err
		}
		// A bound of 0 is reached at once, but its answer is whether there is a match.
		if found.Reached(q.Bounds) && (found.More || len(found.Deliveries) > 0) {
			ahead++
		}
	}
	found.queueID, found.Start, found.End, found.partial = w.queueID, w.start, w.end, !w.finished
	return found, nil
}

func (r *Request) take(take *fsm.Take) (*Listing, *queue.Error) {
	if err := r.aborted(); err != nil {
		return nil, err
	}
	if take.Lease > 0 {
		var secret [8]byte
		_, _ = rand.Read(secret[:]) // it never fails
		take.Secret = binary.BigEndian.Uint64(secret[:])
	}
	reply, err := r.Do(take)
	if err != nil || take.IfReached && !reply.Reached(take.Bounds) {
		return nil, err
	}
	return &Listing{
		request: r, Batch: reply.Batch, queue: take.Queue,
		held: take.Lease == 0 && len(reply.Deliveries) > 0, lease: fsm.Receipt{Lease: reply.ID, Secret: take.Secret},
	}, nil
}

// awaitTurn returns when the query's bound seems to have been reached, or else
// when its time is up.
func (r *Request) awaitTurn(w *waiter, timeUp <-chan time.Time) (inTime bool, err *queue.Error) {
	var id uint64
	if err = r.look(w.query.Queue, func(_ *fsm.Machine, q *fsm.Queue, _ int64) *queue.Error {
		id = q.ID
		return nil
	}); err != nil {
		return false, err
	}
	r.broker.watches.join(r.broker.node, w, r.Vhost(), id)
	for err == nil {
		select {
		case <-w.turn:
			select {
			case <-timeUp:
				return false, nil
			default:
				return true, nil
			}
		case <-timeUp:
			return false, nil
		case <-r.ctx.Done():
			err = r.aborted()
		case <-r.ready: // a change of users, or the node's shutdown
			r.wake()
			err = r.step()
		}
	}
	return false, err
}
