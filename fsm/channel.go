package fsm

import (
	"slices"

	"github.com/sluicemq/sluice/queue"
)

// An address names a channel, which has state only once it holds something.
type address struct {
	epoch     *epoch
	channelID uint64
}

// A channel is what one client channel, or one lease, holds.
type channel struct {
	channelState
	address
	consumers map[uint64]*Consumer
	holds     []hold // by tag; settled ones linger with a nil queue
	space     []hold // the memory that holds slides through
	unacked   int
}

type channelState struct {
	// Failed is set from a channel error until the channel is closed.
	Failed bool `codec:",omitempty"`
	// Browsed is set once it has had a browser, whose tags it lets be settled.
	Browsed bool `codec:",omitempty"`
	LastTag uint64
	// Secret guards a lease.
	Secret uint64 `codec:",omitempty"`
	// Prefetch bounds the unacked messages of all its consumers together.
	Prefetch int `codec:",omitempty"`
	// Deadline is no later than that of any hold, or 0.
	Deadline int64 `codec:",omitempty"`
	// Chunks are the parts of a large body whose publish is still to come.
	Chunks      []queue.Span `codec:",omitempty"`
	Transaction []staged     `codec:",omitempty"`
	// StagedUpTo is the highest tag of the transaction's multiple settlements.
	StagedUpTo uint64 `codec:",omitempty"`
}

func (at address) existing() *channel { return at.epoch.channels[at.channelID] }

func (at address) failed() bool {
	ch := at.existing()
	return ch != nil && ch.Failed
}

func (at address) open() *channel {
	ch := at.existing()
	if ch == nil {
		ch = &channel{address: at, consumers: map[uint64]*Consumer{}}
		at.epoch.channels[at.channelID] = ch
	}
	return ch
}

// Unacked returns how many messages a channel holds.
func (m *Machine) Unacked(epoch, channel uint64) int {
	if e := m.epochs[epoch]; e != nil && e.channels[channel] != nil {
		return e.channels[channel].unacked
	}
	return 0
}

// release cancels a channel's consumers and requeues its messages.
func (m *Machine) release(ch *channel) {
	for c := range inOrder(ch.consumers) {
		m.cancel(c)
	}
	m.settle(ch, Settlement{Last: ch.LastTag, Outcome: Requeue})
	m.setChannelDeadline(ch, 0)
	ch.Chunks, ch.Transaction, ch.StagedUpTo = nil, nil, 0
}

// fail closes a channel by the broker's decision. It stays as a marker, so
// that the commands sent before its node heard of this do nothing.
func (m *Machine) fail(at address, err *queue.Error, cause Cause) {
	ch := at.open()
	if ch.Failed {
		return
	}
	m.release(ch)
	ch.Failed = true
	if effect := m.emit(at, Failed); effect != nil {
		effect.Reply, effect.Cause = &Reply{Err: err}, cause
	}
}

// CloseChannel releases all that the channel holds.
type CloseChannel struct{}

func (*CloseChannel) apply(c *call) *queue.Error {
	if ch := c.existing(); ch != nil {
		c.release(ch)
		delete(c.epoch.channels, c.channelID)
	}
	return nil
}

// CloseConnection gives up the caller's exclusive queues.
type CloseConnection struct{}

func (*CloseConnection) apply(c *call) *queue.Error {
	c.disown(c.epoch.owned[c.Connection])
	return nil
}

// SetPrefetch bounds unacked messages: those of the whole channel if Global is
// set, and otherwise those of each of its running consumers. 0 is no bound.
type SetPrefetch struct {
	Count  uint16
	Global bool
}

func (s *SetPrefetch) apply(c *call) *queue.Error {
	ch := c.open()
	if s.Global {
		ch.Prefetch = int(s.Count)
	}
	for consumer := range inOrder(ch.consumers) {
		if !s.Global {
			consumer.Prefetch = int(s.Count)
		}
		c.wake(consumer)
	}
	return nil
}

// Recover requeues the channel's unacked messages, but for those that its
// transaction settles: a commit must not go through without them.
type Recover struct{}

func (*Recover) apply(c *call) *queue.Error {
	ch := c.existing()
	if ch == nil {
		return nil
	}
	first := ch.StagedUpTo + 1
	for _, h := range slices.Clone(ch.holds) {
		if h.Staged && h.Tag >= first {
			c.settle(ch, Settlement{First: first, Last: h.Tag - 1, Outcome: Requeue})
			first = h.Tag + 1
		}
	}
	c.settle(ch, Settlement{First: first, Last: ch.LastTag, Outcome: Requeue})
	return nil
}
