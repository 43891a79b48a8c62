package fsm

import (
	"iter"

	"github.com/sluicemq/sluice/queue"
)

// QueueWithID returns a queue that has not been deleted, or nil.
func (m *Machine) QueueWithID(id uint64) *Queue {
	if q := m.queues[id]; q != nil && !q.Retired {
		return q
	}
	return nil
}

// QueueCount returns how many queues the vhost has.
func (v *Vhost) QueueCount() int { return len(v.queues) }

// ExchangeCount returns how many exchanges the vhost has.
func (v *Vhost) ExchangeCount() int { return len(v.exchanges) }

// Bindings yields the vhost's bindings in no particular order. A binding never
// changes, so it can be kept.
func (v *Vhost) Bindings() iter.Seq[*queue.Binding] {
	return func(yield func(*queue.Binding) bool) {
		for _, x := range v.exchanges {
			for b := range x.outbound {
				if !yield(b) {
					return
				}
			}
		}
	}
}

// Unacked returns how many messages a channel holds.
func (m *Machine) Unacked(epoch, channel uint64) int {
	if e := m.epochs[epoch]; e != nil && e.channels[channel] != nil {
		return e.channels[channel].unacked
	}
	return 0
}

// Development reports whether every member is one for development.
func (m *Machine) Development() bool {
	for _, member := range m.members {
		if !member.Development {
			return false
		}
	}
	return true
}

// Serving reports whether a member's epoch is running.
func (m *Machine) Serving(member *Member) bool { return m.epochs[member.Epoch] != nil }
