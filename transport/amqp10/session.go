package amqp10

import (
	"math"
	"sync"
	"sync/atomic"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
)

const (
	// sessionWindow never holds a client back: TCP does that, when the log is behind.
	sessionWindow = math.MaxInt32
	// maxHandle bounds a session's links. An attach above it closes the connection.
	maxHandle = 4095
)

// A session answers on the channel, and its links under the handles, that the client chose.
type session struct {
	*connection
	channel uint16
	// nextIncoming numbers the client's next transfer frame.
	nextIncoming atomic.Uint32
	// window holds the client's next-incoming-id above its incoming-window.
	window atomic.Uint64
	// stalled is set while deliveries may be waiting for that window.
	stalled atomic.Bool

	mu sync.Mutex
	// unsettled holds our deliveries by ID.
	unsettled map[uint32]unsettled

	// These belong to the goroutine that reads.
	links map[uint32]endpoint
	// failed is set once we have ended the session. Its frames are then
	// discarded until the client's end.
	failed bool

	// These belong to the goroutine that writes.
	nextOutgoing, nextDelivery uint32
	// waiting lists the links that have postponed a delivery, in turn.
	waiting []*outgoing
	// acceptedCount of the client's deliveries, from acceptedFirst on, are still to be answered.
	acceptedFirst, acceptedCount uint32
	endSent                      bool
}

func (c *connection) begin(f *frame) *fault {
	s := &session{connection: c, channel: f.channel, links: map[uint32]endpoint{}, unsettled: map[uint32]unsettled{}}
	answers := f.fields.Optional(codec.Ushort)
	s.nextIncoming.Store(uint32(f.fields.Required(codec.Uint).Uint()))
	s.window.Store(f.fields.Required(codec.Uint).Uint())
	if err := malformed("begin", &f.fields); err != nil {
		return err
	}
	if !answers.IsNull() {
		return illegalState.errorf("a begin answers channel %d, on which we began nothing", answers.Uint())
	}
	c.sessions[f.channel] = s
	c.conn.Post(func() {
		c.out.begin(s.channel, codec.Begin).Number(codec.Ushort, uint64(s.channel)).Uint(0).Uint(sessionWindow).Uint(sessionWindow).Uint(maxHandle)
		c.out.end()
	})
	return nil
}

func (s *session) handle(f *frame) (err *fault) {
	switch {
	case f.performative == codec.End:
		s.end(nil)
		delete(s.sessions, s.channel)
	case s.failed:
	case f.performative == codec.Transfer:
		err = s.transfer(f)
	case f.performative == codec.Disposition:
		err = s.disposition(&f.fields)
	case f.performative == codec.Flow:
		err = s.flow(&f.fields)
	case f.performative == codec.Attach:
		err = s.attach(&f.fields)
	case f.performative == codec.Detach:
		err = s.detach(&f.fields)
	default:
		err = illegalState.errorf("channel %d already has a session", s.channel)
	}
	if err != nil && (err.condition == handleInUse || err.condition == unattachedHandle) {
		s.end(err)
		return nil
	}
	return err
}

// end releases all that the session's links hold, and then tells the client.
func (s *session) end(reason *fault) {
	if s.failed {
		return
	}
	s.failed = true
	for _, e := range s.links {
		e.common().stop()
	}
	for _, e := range s.links {
		_ = e.common().removeNode(false) // only an unsubscribe can be refused
	}
	if len(s.links) > 0 && !s.conn.Idle() && s.do(&fsm.Sync{}) != nil {
		return // the connection is over, and whether the client's last outcomes counted is unknown
	}
	s.conn.Post(func() {
		s.sendAccepted()
		reason.write(s.out.begin(s.channel, codec.End))
		s.out.end()
		s.endSent = true
	})
}

func (s *session) link(handle codec.Value) (endpoint, *fault) {
	if e := s.links[uint32(handle.Uint())]; e != nil {
		return e, nil
	}
	return nil, unattachedHandle.errorf("no link has the handle %d", handle.Uint())
}

// A flow is the client's view of a link.
type flow struct {
	// deliveryCount and credit may be null.
	deliveryCount, credit codec.Value
	drain, echo           bool
}

func (s *session) flow(fields *codec.Items) *fault {
	window := fields.Optional(codec.Uint).Uint()<<32 | fields.Required(codec.Uint).Uint()
	fields.Skip(2)
	handle := fields.Optional(codec.Uint)
	f := flow{deliveryCount: fields.Optional(codec.Uint), credit: fields.Optional(codec.Uint)}
	fields.Skip(1)
	f.drain, f.echo = fields.Optional(codec.Bool).Bool(), fields.Optional(codec.Bool).Bool()
	if err := malformed("flow", fields); err != nil {
		return err
	}
	if s.window.Store(window); s.stalled.Load() {
		s.conn.Post(s.resume)
	}
	if handle.IsNull() {
		if f.echo {
			s.conn.Post(func() {
				s.beginFlow()
				s.out.end()
			})
		}
		return nil
	}
	e, err := s.link(handle)
	if err == nil && !e.common().stopped {
		e.flow(f)
	}
	return err
}

func (s *session) beginFlow() *codec.Writer {
	return s.out.begin(s.channel, codec.Flow).Uint(s.nextIncoming.Load()).Uint(sessionWindow).Uint(s.nextOutgoing).Uint(sessionWindow)
}

// room returns how many more transfer frames the client will take.
func (s *session) room() uint32 {
	window := s.window.Load()
	unseen := s.nextOutgoing - uint32(window>>32)
	return uint32(window) - min(unseen, uint32(window))
}

// stall has a link wait its turn for the window. One that is in the middle of
// a message goes first, since not every client can take two at once.
func (s *session) stall(l *outgoing) {
	if l.written > 0 {
		s.waiting = append([]*outgoing{l}, s.waiting...)
	} else {
		s.waiting = append(s.waiting, l)
	}
	// The window may have opened since it was looked at, unseen by flow.
	if !s.stalled.Swap(true) && s.room() > 0 {
		s.conn.Post(s.resume)
	}
}

func (s *session) resume() {
	for len(s.waiting) > 0 && s.room() > 0 {
		l := s.waiting[0]
		if s.waiting = s.waiting[1:]; !l.silent {
			l.resuming = true
			l.inner.Resume()
			l.resuming = false
		}
	}
	s.stalled.Store(len(s.waiting) > 0)
}

// accept accepts one of the client's deliveries. A run of them gathers into one
// disposition, until the session has something else to say or is flushed.
func (s *session) accept(id uint32) {
	if s.acceptedCount == 0 {
		s.accepting = append(s.accepting, s)
	} else if id != s.acceptedFirst+s.acceptedCount {
		s.sendAccepted()
	}
	if s.acceptedCount++; s.acceptedCount == 1 {
		s.acceptedFirst = id
	}
}

func (s *session) sendAccepted() {
	if s.acceptedCount > 0 {
		s.settle(receiverRole, s.acceptedFirst, s.acceptedFirst+s.acceptedCount-1, state{outcome: codec.Accepted})
		s.acceptedCount = 0
	}
}

// settle tells the client how its deliveries have ended, or ours.
func (s *session) settle(role bool, first, last uint32, final state) {
	if !s.endSent {
		final.write(s.out.begin(s.channel, codec.Disposition).Bool(role).Uint(first).Uint(last).Bool(true))
		s.out.end()
	}
}
