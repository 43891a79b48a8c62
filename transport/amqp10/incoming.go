package amqp10

import (
	"sync"
	"sync/atomic"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
	"github.com/sluicemq/sluice/transport/broker"
)

// linkCredit is what a sender is given, again each time that it has used half.
const linkCredit = 8192

// An incoming link takes the client's messages, for a node, for the addresses
// in them, or for the transaction coordinator.
type incoming struct {
	*link
	// target is nil for the anonymous relay and the coordinator.
	target      *route
	coordinates bool
	// stale is set when a remembered route has led nowhere.
	stale atomic.Bool

	pendingMu sync.Mutex
	// pending holds the deliveries that await the broker's answer, oldest first.
	pending []delivery

	// These belong to the goroutine that reads.
	current delivery
	// partial is nil unless more frames of current are to come.
	partial                  *partial
	deliveryCount, grantedAt uint32
	routes                   map[string]*route

	// returned belongs to the goroutine that writes. It is set if the next confirm is of a returned message.
	returned bool
}

// A delivery is one of the client's.
type delivery struct {
	id      uint32
	settled bool
	// transaction is the ID of the one that it is part of, or nil.
	transaction []byte
	route       *route
}

func (l *incoming) attach(a *attach) *fault {
	switch t := &a.target; {
	case t.kind == codec.Coordinator:
		l.coordinates = true
	case t.kind == codec.Source:
		return invalidField.errorf("a sender's target cannot be a source")
	case t.address != "" || t.dynamic:
		n, err := l.resolve(t)
		if err != nil {
			return err
		}
		l.target = newRoute(n, t.wantsTopic())
		if err := l.conn.Identity.May(l.conn.Vhost(), broker.Write, broker.Exchange, string(l.target.exchange)); err != nil {
			return refusal(err)
		}
	default:
		t.kind = codec.Target // the anonymous relay, with or without a target
	}
	if err := l.inner.Confirm(); err != nil {
		return refusal(err)
	}
	l.conn.Post(l.answer(a, a.target.write))
	l.deliveryCount = a.deliveryCount
	l.grant()
	return nil
}

func (l *incoming) grant() {
	count := l.deliveryCount
	l.grantedAt = count
	l.conn.Post(func() { l.sendFlow(count, linkCredit, false) })
}

func (l *incoming) flow(f flow) {
	if f.echo {
		l.grant()
	}
}

func (l *incoming) letGo() {
	l.dropPartial()
	l.rollBackOwn()
	l.inner.Close(nil)
}

// transfer is one frame of a delivery.
type transfer struct {
	// id and format may be null after the first frame.
	id, format             codec.Value
	settled, more, aborted bool
	state                  state
}

func (s *session) transfer(f *frame) *fault {
	s.nextIncoming.Add(1)
	fields := &f.fields
	handle, t := fields.Required(codec.Uint), transfer{id: fields.Optional(codec.Uint)}
	fields.Skip(1)
	t.format, t.settled, t.more = fields.Optional(codec.Uint), fields.Optional(codec.Bool).Bool(), fields.Optional(codec.Bool).Bool()
	fields.Skip(1)
	fields.Fail(t.state.parse(fields.Optional(codec.Described)))
	fields.Skip(1)
	t.aborted = fields.Optional(codec.Bool).Bool()
	if err := malformed("transfer", fields); err != nil {
		return err
	}
	e, err := s.link(handle)
	l, sends := e.(*incoming)
	switch {
	case err != nil:
		s.doom(t.state.transaction, err)
	case e.common().stopped:
		s.doom(t.state.transaction, illegalState.errorf("one of its messages came on a link that had been closed"))
	case !sends:
		e.common().fail(notAllowed.errorf("a receiver cannot send"))
	default:
		if err := l.transfer(&t, f.payload); err != nil {
			s.doom(t.state.transaction, err)
			s.doom(l.current.transaction, err)
			l.fail(err)
		}
	}
	return err
}

// transfer returns the faults that close the link.
func (l *incoming) transfer(t *transfer, payload []byte) *fault {
	id, first := uint32(t.id.Uint()), l.partial == nil
	switch {
	case first && t.id.IsNull():
		return invalidField.errorf("the first transfer of a delivery needs a delivery-id")
	case t.format.Uint() != 0:
		return notImplemented.errorf("unknown message-format %#x", t.format.Uint())
	case first:
		l.current = delivery{id: id}
		if l.deliveryCount++; l.deliveryCount-l.grantedAt >= linkCredit/2 {
			l.grant()
		}
	case !t.id.IsNull() && id != l.current.id:
		return invalidField.errorf("delivery %d began before delivery %d had ended", id, l.current.id)
	}
	if l.current.settled = l.current.settled || t.settled; t.state.transaction != nil {
		l.current.transaction = append([]byte{}, t.state.transaction...)
	}
	switch {
	case t.aborted:
		l.dropPartial()
		return nil
	case int64(len(payload)) > l.maxMessageSize():
		return l.tooLarge()
	case first && !t.more:
		return l.receive(l.current, payload)
	}
	if err := l.gather(payload); err != nil || t.more {
		return err
	}
	defer l.dropPartial()
	return l.receive(l.current, l.partial.payload)
}

// receive deals with a whole message.
func (l *incoming) receive(d delivery, payload []byte) *fault {
	if err := l.sections.Parse(payload, l.broker.Limits.MaxTableNesting); err != nil {
		return decodeError.errorf("malformed message: %v", err)
	}
	if size := int64(len(l.sections.Body)); size > l.broker.Limits.MaxMessageSize {
		return messageSizeExceeded.errorf("the body takes %d bytes, and max-message-size is %d", size, l.broker.Limits.MaxMessageSize)
	}
	var answer state
	switch {
	case l.coordinates:
		answer = l.coordinate(l.sections.Value)
	case d.transaction != nil:
		answer = l.stage(d)
	default:
		if answer.reason = l.publish(l.inner, d); answer.reason == nil {
			return nil
		}
	}
	if answer.reason != nil {
		// The link is the only way to tell a client that waits for no outcome.
		if answer.outcome = codec.Rejected; d.settled {
			return answer.reason
		}
	}
	if !d.settled {
		l.answerWith(d.id, answer)
	}
	return nil
}

func (l *incoming) answerWith(id uint32, answer state) {
	l.conn.Post(func() { l.settle(receiverRole, id, id, answer) })
}

// publish publishes the message in sections, on the link's channel or a transaction's.
func (l *incoming) publish(ch *broker.Channel, d delivery) (err *fault) {
	if d.route = l.target; d.route == nil {
		if d.route, err = l.relay(); err != nil {
			return err
		}
	}
	s := &l.sections
	if size, limit := s.HeaderSize(), l.broker.Limits.MaxHeaderSize; int64(size) > limit { // before they are converted
		return preconditionFailed.errorf("the message's headers take %d bytes, and max-header-size is %d", size, limit)
	}
	l.native = s.AppendNative(l.native[:0])
	head := queue.Head{Exchange: d.route.exchange, RoutingKey: d.route.routingKey, Properties: l.converter.Properties(s), Native: l.native}
	if d.route.keyIsSubject {
		head.RoutingKey = s.Subject
	}
	if ch != l.inner {
		// It is accepted before it is routed, so a queue that has gone must fail the commit.
		return refusal(ch.Publish(head, d.route.isQueue, s.Body))
	}
	l.pendingMu.Lock()
	l.pending = append(l.pending, d)
	l.pendingMu.Unlock()
	if err = refusal(ch.Publish(head, d.route.mandatory, s.Body)); err != nil {
		l.pendingMu.Lock()
		l.pending = l.pending[:len(l.pending)-1]
		l.pendingMu.Unlock()
	}
	return err
}

// answered takes the oldest pending deliveries.
func (l *incoming) answered(count uint64) (oldest []delivery) {
	l.pendingMu.Lock()
	defer l.pendingMu.Unlock()
	oldest, l.pending = l.pending[:count], l.pending[count:]
	return oldest
}

// Confirmed implements broker.Handler.
func (l *incoming) Confirmed(count uint64) {
	if l.returned {
		l.returned, count = false, count-1
	}
	for _, d := range l.answered(count) {
		if !d.settled {
			l.accept(d.id)
		}
	}
}

// Refused implements broker.Handler.
func (l *incoming) Refused(err *queue.Error) {
	if err.Code == queue.NotFound {
		l.stale.Store(true)
	}
	d := l.answered(1)[0]
	if !d.settled {
		l.settle(receiverRole, d.id, d.id, state{outcome: codec.Rejected, reason: refusal(err)})
	}
	if d.settled || err.Code == queue.NotFound && l.target != nil {
		l.sendDetach(true, refusal(err))
	}
}

// Returned implements broker.Handler.
func (l *incoming) Returned(*broker.Message, *queue.Error) {
	d, answer := l.answered(1)[0], state{outcome: codec.Released}
	if l.returned = true; d.route.isQueue {
		l.stale.Store(true)
		if l.target == nil && !d.route.creates {
			answer = state{outcome: codec.Rejected, reason: l.missing(&d.route.node)}
		}
	}
	if !d.settled {
		l.settle(receiverRole, d.id, d.id, answer)
	}
	if d.route.isQueue && l.target != nil {
		l.sendDetach(true, resourceDeleted.errorf("queue '%s' has been deleted", d.route.name))
	}
}

// Failed implements broker.Handler.
func (l *incoming) Failed(err *queue.Error, _ fsm.Cause) { l.sendDetach(true, refusal(err)) }
