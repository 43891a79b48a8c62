package broker

import (
	"slices"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/selector"
)

// moveStep is how many messages one command moves.
const moveStep = 512

// A Move sends on the messages that are ready in a queue when it begins.
type Move struct {
	Queue string
	// Destination is the queue that they go to, unless Redrive returns each to
	// the one that last dead-lettered it.
	Destination string
	Redrive     bool
	Selector    *selector.Selector
	Limit       uint64
}

// Moved is the outcome of a Move.
type Moved struct {
	Moved uint64 `json:"moved"`
	// More is set if the limit, or the refusal in Reason, left messages behind.
	More   bool   `json:"more"`
	Reason string `json:"reason,omitempty"`
	// Skipped counts the messages that a redrive left, having no queue to return them to.
	Skipped uint64 `json:"skipped,omitempty"`
}

// Move moves messages in order, in steps that are each atomic, and stops at the
// first that cannot go. A refusal is an error only if nothing was moved.
func (r *Request) Move(move Move) (Moved, *queue.Error) {
	var result Moved
	step := &fsm.Move{Queue: move.Queue, Destination: move.Destination, Redrive: move.Redrive}
	// With no positions this only checks the queues and the permissions.
	_, err := r.Do(step)
	var vhost *fsm.Vhost
	var machine *fsm.Machine
	w := &walk{request: r, name: move.Queue, scan: fsm.Scan{Order: fsm.ByPosition, States: queue.Ready, Selector: move.Selector}}
	w.prepare = func(m *fsm.Machine, q *fsm.Queue) *queue.Error {
		machine, vhost, step.QueueID = m, q.Vhost(), q.ID
		return nil
	}
	choose := func(d *fsm.Delivery) bool {
		if len(step.Positions) == moveStep {
			return false
		}
		var origin string
		if move.Redrive {
			if deaths := queue.ParseNotes(d.Notes).Deaths; len(deaths) > 0 {
				origin = deaths[0].Queue
			}
			if _, missing := machine.Queue(vhost.Name, origin); missing != nil || origin == move.Queue {
				result.Skipped++
				return true
			}
		}
		if result.More = result.Moved+uint64(len(step.Positions)) == move.Limit; result.More {
			return false
		}
		if move.Redrive && !slices.Contains(step.Allowed, origin) {
			step.Allowed = append(step.Allowed, origin)
		}
		step.Positions = append(step.Positions, d.Position)
		return true
	}
	for err == nil && !w.finished && (!result.More || result.Moved < move.Limit) {
		step.Positions, step.Allowed, result.More = nil, nil, false
		if err = w.step(choose); err == nil {
			err = r.moveWhatFits(*step, &result.Moved)
		}
	}
	if err != nil && result.Moved > 0 && err.Code != queue.ConnectionForced {
		result.More, result.Reason, err = true, err.Text, nil
	}
	return result, err
}

// moveWhatFits splits a step for which there is no room, so that the destination is filled exactly.
func (r *Request) moveWhatFits(step fsm.Move, moved *uint64) *queue.Error {
	if len(step.Positions) == 0 {
		return nil
	}
	reply, err := r.Do(&step)
	if err == nil {
		*moved += reply.Messages
	}
	if err == nil || err.Code != queue.ResourceError || len(step.Positions) == 1 {
		return err
	}
	for half := range slices.Chunk(step.Positions, (len(step.Positions)+1)/2) {
		step.Positions = half
		if err := r.moveWhatFits(step, moved); err != nil {
			return err
		}
	}
	return nil
}
