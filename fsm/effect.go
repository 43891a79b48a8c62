package fsm

import (
	"slices"

	"github.com/sluicemq/sluice/queue"
)

// EffectKind says what an Effect tells a channel.
type EffectKind uint8

// The kinds of effect. Each publish outside a transaction gets exactly one of
// Published, Returned and Refused, if it asked to be confirmed.
const (
	// Delivered hands Delivery to Consumer.
	Delivered EffectKind = iota + 1
	// Published confirms the channel's next Count publishes.
	Published
	// Returned gives back a mandatory publish, in Delivery, for the reason in
	// Reply.Err. Count is 1 if it was to be confirmed.
	Returned
	// Refused turns down a publish that was to be confirmed, for the reason in Reply.Err.
	Refused
	// Replied answers the channel's oldest unanswered Command.
	Replied
	// Cancelled ends Consumer: its queue is gone, or its browse is complete.
	Cancelled
	// Drained says that Consumer has been offered all there is, and has given
	// up the rest of its credit, which leaves Count used in all.
	Drained
	// Failed closes the channel for the reason in Reply.Err, after Cause.
	Failed
)

// Cause is what made a channel fail.
type Cause uint8

// The causes.
const (
	// ByBroker is a timeout, or another decision that answers no command.
	ByBroker Cause = iota
	// ByCommand is the channel's oldest unanswered Command.
	ByCommand
	ByPublish
	// BySettlement is an acknowledgement, and ByRejection any other settlement.
	BySettlement
	ByRejection
)

// An Effect is something that the node which holds a channel must tell it.
type Effect struct {
	Kind                     EffectKind
	Cause                    Cause
	Epoch, Channel, Consumer uint64
	Count                    uint64
	Delivery                 Delivery
	Reply                    *Reply
}

// Spans visits the places in the log that the effect still needs.
func (e *Effect) Spans(visit func(queue.Span)) {
	if e.Kind == Delivered || e.Kind == Returned {
		e.Delivery.Spans(visit)
	}
	if e.Reply != nil {
		for i := range e.Reply.Deliveries {
			e.Reply.Deliveries[i].Spans(visit)
		}
	}
}

// A Delivery is a message on its way out of a queue, or one being looked at.
type Delivery struct {
	queue.Message
	Position uint64
	// Tag is the number by which its channel or lease settles it.
	Tag uint64
	// Start and End are the queue's counters. They are set for a browser.
	Start, End uint64
	// Requeues is how many times it has returned to this queue, and Releases is
	// how many of those were by Release.
	Requeues, Releases uint32
	State              queue.State
}

// A Reply is a command's answer. Each command says which fields it sets.
type Reply struct {
	Err *queue.Error
	// ID is that of the queue, lease or entry that the command concerns.
	ID                  uint64
	Created             bool
	Messages, Consumers uint64
	Batch
}

// Output is all that applying one entry gives. It is valid until the next.
type Output struct {
	Effects []Effect
	// Concerned lists the members whose clients wait for this entry.
	Concerned []string
	// Changed lists the IDs of queues whose messages or existence may have changed.
	Changed []uint64
	// Rewound lists the places from which requeued or delayed messages have become ready.
	Rewound []Place
	// Digest asks the node to hash its state now.
	Digest bool
}

// A Place is a position in the queue with an ID.
type Place struct{ Queue, Position uint64 }

// AllEpochs makes Observe keep every effect.
const AllEpochs = ^uint64(0)

// Observe chooses the epoch whose effects Apply returns. It has no bearing on state.
func (m *Machine) Observe(epoch uint64) { m.observed = epoch }

// emit adds an effect for the caller to fill in, or returns nil if its epoch is
// not observed here.
func (m *Machine) emit(at address, kind EffectKind) *Effect {
	if at.epoch.ID == 0 {
		return nil
	}
	m.concern(at.epoch)
	if m.observed != at.epoch.ID && m.observed != AllEpochs {
		return nil
	}
	effects := m.output.Effects
	if last := len(effects) - 1; kind == Published && last >= 0 {
		if e := &effects[last]; e.Kind == Published && e.Channel == at.channelID && e.Epoch == at.epoch.ID {
			return e
		}
	}
	if len(effects) == cap(effects) {
		m.output.Effects = slices.Grow(effects, 1)
	}
	m.output.Effects = m.output.Effects[:len(effects)+1] // Apply has cleared it
	e := &m.output.Effects[len(effects)]
	e.Kind, e.Epoch, e.Channel = kind, at.epoch.ID, at.channelID
	return e
}

func (m *Machine) concern(e *epoch) {
	if e.concernedAt != m.Index {
		e.concernedAt = m.Index
		m.output.Concerned = append(m.output.Concerned, e.Member)
	}
}
