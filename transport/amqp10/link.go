package amqp10

import (
	"cmp"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
	"github.com/sluicemq/sluice/transport/broker"
)

const (
	senderRole   = false
	receiverRole = true

	// The sender's settle modes.
	sendUnsettled = 0
	sendSettled   = 1
	sendMixed     = 2
	// settleFirst is the receiver's mode in which it settles without waiting for the sender.
	settleFirst = 0
)

// An endpoint is our end of a link. The goroutine that reads calls it.
type endpoint interface {
	common() *link
	// attach finds or makes the link's node, and answers unless that fails.
	attach(a *attach) *fault
	flow(f flow)
	// letGo gives up what the link holds. It need not wait for that to commit.
	letGo()
}

// A link is what both kinds of endpoint have.
type link struct {
	*session
	unheard
	endpoint endpoint
	handle   uint32
	inner    *broker.Channel

	// These belong to the goroutine that reads.
	lifetime lifetime
	// stopped is set once the link has let go. Its frames are then discarded.
	stopped bool

	// These belong to the goroutine that writes. silent is set once the link may send no more.
	silent, detachSent bool
}

func (l *link) common() *link { return l }

// attach is the client's attach. Its values are views of the frame.
type attach struct {
	name                     string
	handle                   uint32
	receives                 bool
	sendMode, receiveMode    uint64
	source, target           terminus
	deliveryCount            uint32
	maxMessageSize           uint64
	wantsSharedSubscriptions bool
}

func (a *attach) parse(fields *codec.Items, maxNesting int) *fault {
	a.name, a.handle = string(fields.Required(codec.String).Data), uint32(fields.Required(codec.Uint).Uint())
	a.receives, a.sendMode = fields.Required(codec.Bool).Bool(), sendMixed
	if mode := fields.Optional(codec.Ubyte); !mode.IsNull() {
		a.sendMode = mode.Uint()
	}
	a.receiveMode = fields.Optional(codec.Ubyte).Uint()
	fields.Fail(a.source.parse(fields.Optional(codec.Described), maxNesting))
	fields.Fail(a.target.parse(fields.Optional(codec.Described), maxNesting))
	fields.Skip(2)
	a.deliveryCount, a.maxMessageSize = uint32(fields.Optional(codec.Uint).Uint()), fields.Optional(codec.Ulong).Uint()
	fields.Skip(1)
	a.wantsSharedSubscriptions = fields.Next().Has(sharedSubscriptions)
	return malformed("attach", fields)
}

func (s *session) attach(fields *codec.Items) *fault {
	a := new(attach)
	switch err := a.parse(fields, s.broker.Limits.MaxTableNesting); {
	case err != nil:
		return err
	case a.handle > maxHandle:
		return framingError.errorf("handle %d is above the handle-max of %d", a.handle, maxHandle)
	case s.links[a.handle] != nil:
		return handleInUse.errorf("the handle %d already has a link", a.handle)
	}
	l := &link{session: s, handle: a.handle}
	var handler broker.Handler
	if a.receives {
		e := &outgoing{link: l}
		l.endpoint, handler = e, e
	} else {
		e := &incoming{link: l}
		l.endpoint, handler = e, e
	}
	l.inner, s.links[a.handle] = s.newChannel(handler), l.endpoint
	// So that the link sees all that has been declared, through any node.
	err := s.do(&fsm.Sync{})
	if a.sendMode > sendMixed || a.receiveMode > 1 {
		err = invalidField.errorf("unknown settle mode")
	}
	if err == nil {
		err = l.endpoint.attach(a)
	}
	if err != nil {
		// A refusal is an attach without our terminus, and then a detach.
		s.conn.Post(l.answer(a, func(w *codec.Writer) { w.Null() }))
		l.fail(err)
	}
	return nil
}

// answer encodes our attach while the client's is still at hand, and returns what sends it.
func (l *link) answer(a *attach, writeTerminus func(*codec.Writer)) func() {
	w := new(codec.Writer).List().String(a.name).Uint(a.handle).Bool(!a.receives).Number(codec.Ubyte, a.sendMode)
	if a.receives {
		writeTerminus(w.Number(codec.Ubyte, a.receiveMode))
		w.Value(a.target.whole).Null().Null().Uint(0).Null()
	} else {
		writeTerminus(w.Number(codec.Ubyte, settleFirst).Value(a.source.whole))
		w.Null().Null().Null().Number(codec.Ulong, uint64(l.maxMessageSize()))
	}
	if a.wantsSharedSubscriptions {
		w.Symbols(sharedSubscriptions)
	}
	list, _, _ := codec.Read(w.End().Bytes)
	return func() {
		out := l.out.begin(l.channel, codec.Attach)
		for fields := list.Items(); fields.More(); {
			out.Value(fields.Next())
		}
		l.out.end()
	}
}

// maxMessageSize bounds an encoded message, whose body and headers the broker then checks apart.
func (c *connection) maxMessageSize() int64 {
	return c.broker.Limits.MaxMessageSize + c.broker.Limits.MaxHeaderSize
}

func (l *link) stop() {
	if !l.stopped {
		l.stopped = true
		l.conn.Post(func() { l.silent = true })
		l.endpoint.letGo()
	}
}

// fail closes the link by our decision.
func (l *link) fail(reason *fault) { l.close(false, true, reason) }

func (s *session) detach(fields *codec.Items) *fault {
	handle, closed := fields.Required(codec.Uint), fields.Optional(codec.Bool).Bool()
	if err := malformed("detach", fields); err != nil {
		return err
	}
	e, err := s.link(handle)
	if err == nil {
		delete(s.links, e.common().handle)
		e.common().close(closed && !e.common().stopped, closed, nil)
	}
	return err
}

// close tells the client once all that it has done on the link is committed.
func (l *link) close(unsubscribe, closed bool, reason *fault) {
	l.stop()
	reason = cmp.Or(reason, l.removeNode(unsubscribe))
	if l.conn.Idle() || l.do(&fsm.Sync{}) == nil { // or else the connection is over
		l.conn.Post(func() { l.sendDetach(closed, reason) })
	}
}

func (l *link) sendDetach(closed bool, reason *fault) {
	if l.detachSent || l.endSent {
		return
	}
	l.sendAccepted()
	reason.write(l.out.begin(l.channel, codec.Detach).Uint(l.handle).Bool(closed))
	l.out.end()
	l.silent, l.detachSent = true, true
}

func (l *link) sendFlow(deliveryCount, credit uint32, drain bool) {
	if !l.silent {
		l.beginFlow().Uint(l.handle).Uint(deliveryCount).Uint(credit).Null().Bool(drain)
		l.out.end()
	}
}
