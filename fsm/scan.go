package fsm

import (
	"math"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/selector"
)

// Order is the order in which a Scan goes through a queue.
type Order uint8

// The orders. Only ByPosition shows messages that are not ready.
const (
	// ByDelivery is highest priority first, and then by position.
	ByDelivery Order = iota
	ByPosition
	NewestFirst
)

// A Scan goes through a queue without changing it. It keeps only a position,
// so the queue may change between its steps.
type Scan struct {
	Order    Order
	States   queue.State
	Selector *selector.Selector
	// From is the next position to look at, and Stop, unless 0, the first not to.
	// NewestFirst counts From down from the end.
	From, Stop uint64
	// level counts the priorities that ByDelivery has finished, from the top.
	level int
}

// Step passes to yield the unexpired messages that the scan selects, until
// yield returns false, which leaves that message for the next step. It looks at
// no more than budget messages, and reports whether it reached the end.
func (m *Machine) Step(q *Queue, s *Scan, now int64, budget int, yield func(*Delivery) bool) (finished bool) {
	var d Delivery
	for ; budget > 0; budget-- {
		position, after, ok := s.peek(q)
		if !ok {
			return true
		}
		q.look(position, &d)
		if s.Order == ByPosition && s.States != queue.Ready {
			d.State = q.State(position)
		}
		wanted := (s.Order != ByPosition || d.State&s.States != 0) && (d.State == queue.Unacked || !d.Expired(now))
		if wanted && m.selects(s.Selector, &d) && !yield(&d) {
			return false
		}
		s.From = after
	}
	return false
}

func (s *Scan) peek(q *Queue) (position, after uint64, ok bool) {
	switch s.Order {
	case ByPosition:
		position, ok = q.Next(s.From, s.States)
		return position, position + 1, ok && (s.Stop == 0 || position < s.Stop)
	case NewestFirst:
		position, ok = q.PreviousReady(math.MaxUint64 - s.From)
		return position, math.MaxUint64 - position, ok
	}
	for s.level = max(s.level, math.MaxUint8+1-q.Priorities()); s.level <= math.MaxUint8; s.level, s.From = s.level+1, 0 {
		priority, from := math.MaxUint8-s.level, s.From
		if priority < len(q.expiredBelow) {
			from = max(from, q.expiredBelow[priority])
		}
		if position, ok = q.NextReady(priority, from); ok && (s.Stop == 0 || position < s.Stop) {
			return position, position + 1, true
		}
	}
	return 0, 0, false
}

func (m *Machine) selects(filter *selector.Selector, d *Delivery) bool {
	if filter == nil {
		return true
	}
	head := m.pager.Head(&d.Message)
	return filter.Matches(&head, d.Requeues)
}
