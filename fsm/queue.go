package fsm

import (
	"iter"
	"slices"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

// A Definition is what declaring a queue fixes.
type Definition struct {
	Name       string
	Durable    bool        `codec:",omitempty"`
	AutoDelete bool        `codec:",omitempty"`
	Exclusive  bool        `codec:",omitempty"`
	Arguments  field.Table `codec:",omitempty"`
}

// QueueState is the plain data of a queue.
type QueueState struct {
	Definition
	// ID is never reused, so it tells a queue from an earlier one of its name.
	ID uint64
	QueueStatus
}

// QueueStatus is the part of a queue's plain data that changes.
type QueueStatus struct {
	Owner  Owner
	Stats  Stats
	Paused bool `codec:",omitempty"`
	// IdleSince is when its auto-delete delay began, or 0. Renewed is when
	// x-expires last began to count.
	IdleSince int64 `codec:",omitempty"`
	Renewed   int64 `codec:",omitempty"`
	InUse     bool  `codec:",omitempty"`
	// Retired is set once it is deleted. It lingers without a name while it
	// has leftovers to dead-letter, or is Awaited.
	Retired bool `codec:",omitempty"`
	// Due is when its timer fires, or 0.
	Due int64 `codec:",omitempty"`
	// Unfinished is set when the budget ran out on its work.
	Unfinished bool `codec:",omitempty"`
	// Draining is set if a consumer may be waiting for the answer to a drain.
	Draining bool `codec:",omitempty"`
	// Awaited is set if dead letters wait for room in it, from AwaitedFrom on
	// in the waiting queue.
	Awaited     bool   `codec:",omitempty"`
	AwaitedFrom uint64 `codec:",omitempty"`
	// Active is the serial of the single active consumer, and TopPriority the
	// highest priority among the consumers.
	Active      uint64 `codec:",omitempty"`
	TopPriority int64  `codec:",omitempty"`
}

// A Queue is a queue with its messages and consumers. Outside this package it
// is read-only.
type Queue struct {
	QueueState
	queue.Index
	vhost     *Vhost
	options   *queue.Options
	rule      *Rule
	exchange  *Exchange // whose backlog or history it is
	inbound   bindingSet
	topics    []*Exchange // the consumable topics that it is bound to
	consumers []*Consumer
	browsers  []*Consumer
	takers    []*taker
	line      []*taker // the takers that may have room, in turn
	groups    map[uint64]group
	seen      *sightings

	// expiredBelow holds, by priority, a position below which every ready message has
	// expired and awaits the sweep. It only saves looking, so no snapshot has it.
	expiredBelow []uint64

	// resting is what the last snapshot had of it, if it was short then.
	resting *restingImage

	fresh     uint64 // how many of its last messages came with the current command
	changedAt uint64
	reachedAt uint64
	dirty     bool
	gone      bool
}

func (q *Queue) String() string { return q.vhost.describe("queue", q.Name) }

// Vhost returns the queue's virtual host.
func (q *Queue) Vhost() *Vhost { return q.vhost }

// Options returns what the queue's arguments and policies mean.
func (q *Queue) Options() *queue.Options { return q.options }

// Consumers returns the queue's consumers, oldest first, without its browsers.
func (q *Queue) Consumers() []*Consumer { return q.consumers }

// Browsers returns the queue's browsers, oldest first.
func (q *Queue) Browsers() []*Consumer { return q.browsers }

// Exchange returns the exchange whose backlog or history the queue is, or nil.
func (q *Queue) Exchange() *Exchange { return q.exchange }

// Bindings yields the bindings to the queue, in order.
func (q *Queue) Bindings() iter.Seq[*queue.Binding] { return slices.Values(q.inbound.sorted()) }

func (q *Queue) history() bool { return q.exchange != nil && q.exchange.options.HistorySize > 0 }

// attend does all that a change to the queue, or the passing of time, calls for.
func (m *Machine) attend(q *Queue) {
	q.Unfinished = false
	if q.Retired {
		m.windUp(q)
		return
	}
	options := q.options
	if options.SingleActiveConsumer {
		m.electActive(q)
	}
	// A ring counts unacked messages too, and cannot drop them, so it delivers
	// nothing until it is within its limit.
	if options.Limit.Qpid {
		m.trim(q)
	}
	within := !q.Unfinished
	if len(q.browsers) > 0 {
		for _, browser := range slices.Clone(q.browsers) {
			m.feed(browser)
		}
	}
	if within {
		m.dispatch(q)
	}
	q.fresh = 0
	m.sweep(q)
	m.trim(q)
	if q.Awaited {
		m.unpark(q)
	}
	if q.seen != nil {
		m.forget(q)
	}
	if q.groups != nil && q.Live.Count == 0 {
		q.groups = nil
	}
	if q.Draining && !q.Unfinished && !q.dirty {
		m.finishDrains(q)
	}
	m.schedule(q)
}

// trim drops the oldest messages of a drop-head queue that is over its limit.
func (m *Machine) trim(q *Queue) {
	limit := &q.options.Limit
	for limit.Policy == queue.DropHead {
		if argument, _ := limit.Exceeded(limit.Used(&q.Totals)); argument == "" {
			return
		}
		position, ok := q.Next(0, queue.Ready|queue.Delayed)
		if !ok || !m.spend(q, 1) {
			return
		}
		m.discard(q, position, queue.Overflowed)
	}
}

// sweepSteps is what looking through one page costs of the budget.
const sweepSteps = 32

// sweep expires messages, and wakes delayed ones, wherever they are in the queue.
func (m *Machine) sweep(q *Queue) {
	for at := q.Deadline(); at != 0 && at <= m.Now && m.spend(q, sweepSteps); at = q.Deadline() {
		woken, expired := q.Sweep(m.Now)
		for _, position := range expired {
			m.discard(q, position, queue.Expired)
		}
		m.budget -= len(expired)
		if len(woken) > 0 {
			m.readyAgain(q, woken[0])
			m.touch(q)
		}
	}
}

// windUp dead-letters what a deleted queue left, and then drops it.
func (m *Machine) windUp(q *Queue) {
	for {
		position, ok := q.Next(0, queue.Ready|queue.Delayed)
		if !ok || !m.spend(q, 1) {
			break
		}
		m.discard(q, position, queue.AutoDeleted)
	}
	if q.Awaited {
		m.unpark(q)
	}
	if q.Live.Count == 0 && !q.Awaited {
		m.dropQueue(q)
	} else {
		m.schedule(q)
	}
}

func (m *Machine) dropQueue(q *Queue) {
	m.letGo(q.Live)
	m.setTimer(timer{queue: q.ID}, &q.Due, 0)
	q.gone, q.Index = true, queue.Index{}
	delete(m.queues, q.ID)
}
