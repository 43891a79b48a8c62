package fsm

import (
	"slices"

	"github.com/sluicemq/sluice/queue"
)

// A staged command waits for Commit: a settlement, or else a publish.
type staged struct {
	Settlement *Settlement   `codec:",omitempty"`
	Message    queue.Message `codec:",omitempty"`
	Flags      PublishFlags  `codec:",omitempty"`
	Vhost      string        `codec:",omitempty"`
}

func (ch *channel) stagePublish(flags PublishFlags, v *Vhost, e *envelope) {
	ch.Transaction = append(ch.Transaction, staged{Message: e.Message, Flags: flags &^ Confirm, Vhost: v.Name})
}

func (ch *channel) stageSettlement(s Settlement) {
	ch.Transaction = append(ch.Transaction, staged{Settlement: &Settlement{First: s.First, Last: s.Last, Outcome: s.Outcome}})
	if s.First == 0 {
		ch.StagedUpTo = max(ch.StagedUpTo, s.Last)
	} else {
		ch.markStaged(&s, true)
	}
}

func (ch *channel) markStaged(s *Settlement, staged bool) {
	for i := ch.from(s.First); i < len(ch.holds) && ch.holds[i].Tag <= s.Last; i++ {
		ch.holds[i].Staged = staged
	}
}

// endTransaction returns what was staged, and leaves its tags free to be settled.
func (ch *channel) endTransaction() []staged {
	transaction := ch.Transaction
	ch.Transaction, ch.StagedUpTo = nil, 0
	for _, s := range transaction {
		if s.Settlement != nil && s.Settlement.First != 0 {
			ch.markStaged(s.Settlement, false)
		}
	}
	return transaction
}

func (m *Machine) routeStaged(s *staged) (e *envelope, targets []*Queue, routed bool, err *queue.Error) {
	e = m.reopen(&m.incoming, &s.Message)
	x, err := m.publishable([]byte(s.Vhost), e.head.Exchange)
	if err == nil {
		targets, routed = m.route(x, e)
	}
	return e, targets, routed, err
}

// Commit applies the channel's staged publishes and settlements, all or none.
// After a refusal they are gone, as after Rollback.
type Commit struct {
	// IfRouted refuses a transaction with a mandatory publish that no queue would take.
	IfRouted bool `codec:",omitempty"`
}

func (r *Commit) apply(c *call) *queue.Error {
	ch := c.existing()
	if ch == nil {
		return nil
	}
	transaction := ch.endTransaction()
	if err := ch.stillHeld(transaction); err != nil {
		return err
	}
	if err := c.fits(ch, transaction, r.IfRouted); err != nil {
		return err
	}
	for i := range transaction {
		if s := &transaction[i]; s.Settlement == nil {
			e, targets, routed, _ := c.routeStaged(s)
			c.admit(c.address, s.Flags, targets, routed, e)
		}
	}
	// Last, so that a dead letter cannot take room that the publishes were counted into.
	for _, s := range transaction {
		if s.Settlement != nil {
			c.settle(ch.holder(s.Settlement), *s.Settlement)
		}
	}
	return nil
}

// holder returns the channel whose tags a staged settlement names, or nil if it has closed.
func (ch *channel) holder(s *Settlement) *channel {
	if s.Holder == 0 {
		return ch
	}
	return ch.epoch.channels[s.Holder]
}

var errNotHeld = queue.PreconditionFailed.Errorf("a message that the transaction settles has already returned to its queue")

// stillHeld checks the settlements of other channels' tags. Those channels may
// have failed, which the transaction's own has not.
func (ch *channel) stillHeld(transaction []staged) *queue.Error {
	for i := range transaction {
		if s := transaction[i].Settlement; s != nil && s.Holder != 0 {
			holder := ch.holder(s)
			if holder == nil {
				return errNotHeld
			}
			if _, unknown := holder.unknownTag(*s); unknown {
				return errNotHeld
			}
		}
	}
	return nil
}

// fits checks that each queue has room for all that the transaction adds, less what it settles.
func (m *Machine) fits(ch *channel, transaction []staged, ifRouted bool) *queue.Error {
	type arrival struct {
		queue *Queue
		id    fingerprint
	}
	var limited []*Queue
	growth, arrived := map[*Queue]queue.Size{}, map[arrival]bool{}
	for i := range transaction {
		if transaction[i].Settlement != nil {
			continue
		}
		e, targets, routed, err := m.routeStaged(&transaction[i])
		if err != nil {
			return err
		} else if ifRouted && !routed && transaction[i].Flags&Mandatory != 0 {
			return errNoRoute
		}
		for _, q := range targets {
			if q.options.Limit.Policy < queue.Reject || m.duplicate(q, e) {
				continue
			}
			if id, ok := q.fingerprint(e); ok {
				if arrived[arrival{q, id}] {
					continue
				}
				arrived[arrival{q, id}] = true
			}
			if growth[q].Count == 0 {
				limited = append(limited, q)
			}
			growth[q] = growth[q].Plus(e.Size())
		}
	}
	if slices.ContainsFunc(limited, func(q *Queue) bool { return q.options.Limit.Qpid }) {
		ch.deductSettled(transaction, growth)
	}
	for _, q := range limited {
		if err := q.refuses(growth[q]); err != nil {
			m.countRefused(q)
			return queue.PreconditionFailed.Errorf("the transaction does not fit: %s", err.Text)
		}
	}
	return nil
}

// deductSettled credits the room that the transaction's settlements free under Qpid's limits.
func (ch *channel) deductSettled(transaction []staged, growth map[*Queue]queue.Size) {
	settled := map[*hold]bool{}
	swept := uint64(0) // every tag of its own below it has been looked at
	for _, s := range transaction {
		if s.Settlement == nil {
			continue
		}
		holder, first := ch.holder(s.Settlement), s.Settlement.First
		if holder == ch {
			first = max(swept, first)
		}
		for i := holder.from(first); i < len(holder.holds); i++ {
			h := &holder.holds[i]
			if h.Tag > s.Settlement.Last {
				break
			}
			if h.queue != nil && !h.queue.gone && !settled[h] && !s.Settlement.Outcome.requeues() && h.queue.options.Limit.Qpid {
				growth[h.queue] = growth[h.queue].Minus(h.size())
			}
			settled[h] = true
		}
		if s.Settlement.First == 0 && holder == ch {
			swept = max(swept, s.Settlement.Last)
		}
	}
}

// Rollback forgets what the channel has staged.
type Rollback struct{}

func (*Rollback) apply(c *call) *queue.Error {
	if ch := c.existing(); ch != nil {
		ch.endTransaction()
	}
	return nil
}
