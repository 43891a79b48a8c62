package amqp10

import (
	"errors"
	"slices"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
)

// A state is a delivery's state.
type state struct {
	// outcome is 0 if it has none.
	outcome codec.Descriptor
	// failed and undeliverable go with Modified, and reason with Rejected.
	failed, undeliverable bool
	reason                *fault
	// transaction is the ID of the one that the outcome is part of, or that Declared gives.
	transaction []byte
}

func (s *state) terminal() bool { return s.outcome != 0 }

func (s *state) parse(v codec.Value) error {
	if v.IsNull() {
		return nil
	}
	kind, fields := v.Fields()
	switch {
	case kind == codec.Received:
	case kind == codec.TransactionalState && s.transaction == nil:
		if s.transaction = fields.Required(codec.Binary).Data; fields.Err() == nil {
			fields.Fail(s.parse(fields.Optional(codec.Described)))
		}
	case kind == codec.Modified:
		s.failed, s.undeliverable = fields.Optional(codec.Bool).Bool(), fields.Optional(codec.Bool).Bool()
		fallthrough
	case kind == codec.Accepted || kind == codec.Rejected || kind == codec.Released:
		s.outcome = kind
	default:
		return errors.New("unknown delivery state")
	}
	return fields.Err()
}

func (s state) write(w *codec.Writer) {
	switch id := s.transaction; {
	case s.outcome == codec.Declared:
		w.Fields(s.outcome).Sized(codec.Binary, id).End()
	case id != nil:
		s.transaction = nil
		s.write(w.Fields(codec.TransactionalState).Sized(codec.Binary, id))
		w.End()
	case s.outcome == codec.Rejected:
		s.reason.write(w.Fields(s.outcome)).End()
	case s.outcome == codec.Modified:
		w.Fields(s.outcome).Bool(s.failed).Bool(s.undeliverable).End()
	case s.terminal():
		w.Empty(s.outcome)
	default:
		w.Null()
	}
}

// effect returns what the outcome does to a message.
func (s *state) effect() fsm.Outcome {
	switch {
	case s.outcome == codec.Accepted:
		return fsm.Ack
	case s.outcome == codec.Rejected || s.undeliverable:
		return fsm.Reject
	case s.failed:
		return fsm.Requeue
	}
	return fsm.Release
}

// keeps reports whether the outcome leaves a message with the link until that ends.
// One that is undeliverable here may not come again, and nobody asked to drop it.
func (l *outgoing) keeps(given *state) bool {
	return given.undeliverable && !l.conn.Lookup(l.queue).DeadLetters
}

// unsettled is a delivery of ours whose outcome has not yet taken effect.
type unsettled struct {
	link *outgoing
	tag  uint64
	// enlistment is set while a transaction holds its outcome.
	enlistment *enlistment
}

// conclude applies the outcome of a delivery, or the link's default if there is none.
func (u unsettled) conclude(given *state) {
	if !given.terminal() {
		given = &u.link.defaultOutcome
	}
	if !u.link.keeps(given) {
		u.link.inner.Settle(u.tag, false, given.effect())
	}
}

func (s *session) track(id uint32, u unsettled) {
	s.mu.Lock()
	s.unsettled[id] = u
	s.mu.Unlock()
}

func (s *session) untrack(id uint32) {
	s.mu.Lock()
	delete(s.unsettled, id)
	s.mu.Unlock()
}

// forgetUnsettled forgets the link's deliveries that no transaction holds, and returns their tags.
func (l *outgoing) forgetUnsettled() (tags []uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, u := range l.unsettled {
		if u.link == l && u.enlistment == nil {
			tags = append(tags, u.tag)
			delete(l.unsettled, id)
		}
	}
	slices.Sort(tags)
	return tags
}

// eachUnsettled visits a range of IDs in order, without the lock. It takes no
// longer than there are deliveries, however wide the range is.
func (s *session) eachUnsettled(first, last uint32, visit func(id uint32, u unsettled)) {
	at := func(id uint32) {
		s.mu.Lock()
		u, found := s.unsettled[id]
		if s.mu.Unlock(); found {
			visit(id, u)
		}
	}
	var offsets []uint32
	s.mu.Lock()
	sparse := int64(last-first) > int64(len(s.unsettled))
	if sparse {
		for id := range s.unsettled {
			if id-first <= last-first {
				offsets = append(offsets, id-first)
			}
		}
	}
	s.mu.Unlock()
	slices.Sort(offsets)
	for _, offset := range offsets {
		at(first + offset)
	}
	for id := first; !sparse && id != last+1; id++ {
		at(id)
	}
}

func (s *session) disposition(fields *codec.Items) *fault {
	receives, first := fields.Required(codec.Bool).Bool(), uint32(fields.Required(codec.Uint).Uint())
	last := first
	if given := fields.Optional(codec.Uint); !given.IsNull() {
		last = uint32(given.Uint())
	}
	settled := fields.Optional(codec.Bool).Bool()
	var given state
	fields.Fail(given.parse(fields.Optional(codec.Described)))
	if err := malformed("disposition", fields); err != nil {
		return err
	}
	if int32(last-first) < 0 {
		return invalidField.errorf("a disposition's last delivery, %d, comes before its first, %d", last, first)
	}
	// A sender's disposition changes nothing: we settle its deliveries first.
	if !receives || !settled && !given.terminal() {
		return nil
	}
	if given.transaction != nil {
		s.enlist(first, last, given, settled)
		return nil
	}
	s.eachUnsettled(first, last, func(id uint32, u unsettled) {
		if u.enlistment != nil {
			u.enlistment.settled = u.enlistment.settled || settled
			return
		}
		s.untrack(id)
		u.conclude(&given)
	})
	if !settled {
		s.settleOnceCommitted(first, last, state{outcome: given.outcome, failed: given.failed, undeliverable: given.undeliverable})
	}
	return nil
}

// settleOnceCommitted answers a receiver that waits for us to settle first.
func (s *session) settleOnceCommitted(first, last uint32, final state) {
	_ = s.control.Do(&fsm.Sync{}, func(*fsm.Reply) { s.settle(senderRole, first, last, final) }) // a Sync is never refused
}
