package amqp10

import (
	"cmp"
	"strconv"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
	"github.com/sluicemq/sluice/transport/broker"
)

// A transaction may span a connection's links and sessions. Its sends are staged
// on its own channel as they come. Its outcomes stay here until the discharge.
// It belongs to the goroutine that reads.
type transaction struct {
	coordinator *incoming
	inner       *broker.Channel
	enlistments []*enlistment
	// doomed is why it can only be rolled back, or nil.
	doomed *fault
}

// An enlistment is an outcome that waits for its transaction.
type enlistment struct {
	link    *outgoing
	id      uint32
	tag     uint64
	given   state
	settled bool
}

// coordinate carries out a declare or a discharge, and returns the answer.
func (l *incoming) coordinate(body codec.Value) state {
	kind, fields := body.Fields()
	switch {
	case kind == codec.Declare && !fields.Next().IsNull():
		return state{reason: notImplemented.errorf("distributed transactions are not supported")}
	case kind == codec.Declare && fields.Err() == nil:
		return l.declare()
	case kind == codec.Discharge:
		if id, fail := fields.Required(codec.Binary), fields.Optional(codec.Bool); fields.Err() == nil {
			return state{outcome: codec.Accepted, reason: l.discharge(string(id.Data), !fail.Bool())}
		}
	}
	return state{reason: decodeError.errorf("the coordinator takes only a well-formed declare or discharge")}
}

func (l *incoming) declare() state {
	if limit := l.broker.Limits.MaxChannels; len(l.transactions) >= limit {
		return state{reason: resourceLimitExceeded.errorf("the connection has %d open transactions (max-channels)", limit)}
	}
	l.lastTransaction++
	id := strconv.FormatUint(l.lastTransaction, 10)
	t := &transaction{coordinator: l, inner: l.newChannel(unheard{})}
	t.doomed, l.transactions[id] = refusal(t.inner.Transact(true)), t
	return state{outcome: codec.Declared, transaction: []byte(id)}
}

func errUnknownTransaction(id string) *fault {
	return unknownTransaction.errorf("the connection has no open transaction %.32q", id)
}

// stage adds a send to its transaction. One that is refused dooms it, since a
// client may commit without having waited to hear.
func (l *incoming) stage(d delivery) state {
	t := l.transactions[string(d.transaction)]
	if t == nil {
		return state{reason: errUnknownTransaction(string(d.transaction))}
	}
	err := l.publish(t.inner, d)
	t.doomed = cmp.Or(t.doomed, err)
	return state{outcome: codec.Accepted, reason: err, transaction: d.transaction}
}

// doom keeps the transaction of a send that could not even be read from committing.
func (c *connection) doom(id []byte, reason *fault) {
	if t := c.transactions[string(id)]; t != nil {
		t.doomed = cmp.Or(t.doomed, reason)
	}
}

// enlist adds the outcome of a range of our deliveries to its transaction.
func (s *session) enlist(first, last uint32, given state, settled bool) {
	id := string(given.transaction)
	t := s.transactions[id]
	given.transaction = nil // it is a view of the frame
	s.eachUnsettled(first, last, func(deliveryID uint32, u unsettled) {
		switch {
		case u.enlistment != nil:
			u.enlistment.settled = u.enlistment.settled || settled
		case t == nil:
			u.link.fail(errUnknownTransaction(id))
		case !given.terminal():
			s.untrack(deliveryID)
			u.conclude(&given)
		default:
			u.enlistment = &enlistment{u.link, deliveryID, u.tag, given, settled}
			u.link.enlisted++
			t.enlistments = append(t.enlistments, u.enlistment)
			s.track(deliveryID, u)
		}
	})
}

func (c *connection) discharge(id string, commit bool) (err *fault) {
	t := c.transactions[id]
	if t == nil {
		return errUnknownTransaction(id)
	}
	delete(c.transactions, id)
	if commit {
		err = c.commit(t)
	}
	t.inner.Close(nil)
	for _, e := range t.enlistments {
		e.conclude(commit && err == nil)
	}
	if err == nil || err.condition == connectionForced {
		return err
	}
	return transactionRollback.errorf("%s", err.text)
}

func (c *connection) commit(t *transaction) *fault {
	if t.doomed != nil {
		return t.doomed
	}
	for _, e := range t.enlistments {
		if !e.link.keeps(&e.given) {
			t.inner.SettleFor(e.link.inner, e.tag, e.given.effect())
		}
	}
	_, err := c.doOn(t.inner, &fsm.Commit{IfRouted: true})
	return err
}

// conclude follows the discharge. After a rollback, a delivery that the client
// has not settled is as it was before, and one that it has goes back to its queue.
func (e *enlistment) conclude(committed bool) {
	l := e.link
	switch {
	case committed:
		if l.untrack(e.id); !e.settled {
			l.conn.Post(func() { l.settle(senderRole, e.id, e.id, e.given) })
		}
	case e.settled || l.stopped:
		l.untrack(e.id)
		l.inner.Settle(e.tag, false, fsm.Requeue)
	default:
		l.track(e.id, unsettled{link: l, tag: e.tag})
	}
	if l.enlisted--; l.enlisted == 0 && l.stopped {
		l.inner.Close(nil)
	}
}

// rollBackOwn rolls back the transactions that were declared on the link.
func (l *incoming) rollBackOwn() {
	for id, t := range l.transactions {
		if t.coordinator == l {
			_ = l.discharge(id, false) // a rollback cannot be refused
		}
	}
}
