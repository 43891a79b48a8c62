package check

import (
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/sluicemq/sluice/jepsen/history"
)

// searchTimeout bounds the search for one queue's order. Reaching it fails the check.
const searchTimeout = time.Minute

// A fifo is the model of a queue. It is never changed in place.
type fifo struct {
	exists bool
	end    uint64
	rows   []row
}

type row struct {
	id, position uint64
	// holder is the query that is returning it, if any.
	holder *history.Call
}

// A step is a call, or the second half of a consuming query: that holds its
// messages while it writes them, and then removes them or gives them back.
type step struct {
	*history.Call
	finish bool
}

func (q fifo) ready(most int) (ids []uint64) {
	for _, r := range q.rows {
		if r.holder == nil && len(ids) < most {
			ids = append(ids, r.id)
		}
	}
	return ids
}

// withHolder returns the queue with the rows that match given to a holder.
func (q fifo) withHolder(holder *history.Call, match func(row) bool) fifo {
	q.rows = slices.Clone(q.rows)
	for i, r := range q.rows {
		if match(r) {
			q.rows[i].holder = holder
		}
	}
	return q
}

// next returns the states that a step can lead to, and none if its answer is impossible.
func (q fifo) next(s step, limit int) []fifo {
	unknown := s.Outcome == history.Unknown
	only := func(possible bool) []fifo {
		if possible || unknown {
			return []fifo{q}
		}
		return nil
	}
	switch {
	case s.finish:
		held := func(r row) bool { return r.holder == s.Call }
		if !slices.ContainsFunc(q.rows, held) {
			return only(false)
		}
		returned := q.withHolder(nil, held)
		if q.rows = slices.DeleteFunc(slices.Clone(q.rows), held); unknown {
			return []fifo{q, returned}
		}
		return only(true)
	case s.Verb == history.Declare:
		q.exists = true
		return only(s.Ready == len(q.ready(math.MaxInt)))
	case s.Absent || !q.exists:
		return only(s.Absent && !q.exists)
	case s.Verb == history.Enqueue:
		if limit > 0 && len(q.rows) >= limit {
			return only(s.Outcome == history.Failed)
		}
		q.rows, q.end = append(slices.Clip(q.rows), row{id: s.IDs[0], position: q.end}), q.end+1
		return only(s.Outcome == history.OK)
	case s.Verb == history.Take:
		ids := q.ready(s.Most)
		q = q.withHolder(s.Call, func(r row) bool { return slices.Contains(ids, r.id) })
		return only(slices.Equal(ids, s.IDs))
	}
	start := q.end
	if len(q.rows) > 0 {
		start = q.rows[0].position
	}
	return only(s.First == start && s.Next == q.end && slices.Equal(q.ready(s.Most), s.IDs))
}

func model(limit int) porcupine.Model {
	m := porcupine.NondeterministicModel{
		Init: func() []any { return []any{fifo{}} },
		Step: func(state, input, _ any) (states []any) {
			for _, q := range state.(fifo).next(input.(step), limit) {
				states = append(states, q)
			}
			return states
		},
		Equal: func(a, b any) bool {
			p, q := a.(fifo), b.(fifo)
			return p.exists == q.exists && p.end == q.end && slices.Equal(p.rows, q.rows)
		},
	}
	return m.ToModel()
}

func checkLinearizability(x *indexed, v *Verdict) {
	for queue, calls := range groupBy(x.Calls, func(c *history.Call) string { return c.Queue }) {
		var operations []porcupine.Operation
		for _, c := range calls {
			operation := porcupine.Operation{Input: step{Call: c}, Call: int64(c.Start), Return: int64(c.End)}
			if c.Outcome == history.Unknown {
				if c.Verb == history.Browse {
					continue
				}
				operation.Return = math.MaxInt64 // to come after all else is not to happen
			}
			operations = append(operations, operation)
			if c.Verb == history.Take && (c.Outcome == history.Unknown || len(c.IDs) > 0) {
				operation.Input = step{c, true}
				operations = append(operations, operation)
			}
		}
		result := porcupine.CheckOperationsTimeout(model(x.Rules[queue].Limit), operations, searchTimeout)
		v.expect(result == porcupine.Ok, "no order was found for the %d calls on %s (%s)", len(calls), queue, result)
		v.Examined += len(calls) - 1
	}
}
