package broker

import (
	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// A Handler is a protocol's side of a channel. It is called from Run, and a
// Message is valid only during the call.
type Handler interface {
	Deliver(consumer *Consumer, m *Message)
	// Confirmed confirms the next count publishes, in confirm mode.
	Confirmed(count uint64)
	// Refused turns down the next publish, in confirm mode.
	Refused(err *queue.Error)
	// Returned gives back a mandatory publish. In confirm mode, Confirmed follows.
	Returned(m *Message, err *queue.Error)
	// Cancelled says that the broker has ended a consumer.
	Cancelled(consumer *Consumer)
	// Drained answers Consumer.Grant's drain, with the credit used in all.
	Drained(consumer *Consumer, used uint64)
	// Failed says that the broker has released all that the channel held, and
	// ignores it from now on. It must still be closed.
	Failed(err *queue.Error, cause fsm.Cause)
}

// A Channel is a stream of operations that take effect in order. It costs no
// log entry until it holds something.
type Channel struct {
	// ID is unique on the node, and Number is the client's name for it.
	ID     uint64
	Number int

	conn    *Connection
	handler Handler
	strict  bool

	// These are under the connection's sendMu.
	closed, holds             bool
	confirming, transactional bool
	sequence                  uint64
	closing                   *waiters
	prefetch                  int
	replyQueue                string
	publishing
	commanding

	// These are under the connection's mu.
	requests  []request
	consumers map[uint64]*Consumer
	tags      map[string]*Consumer
	failure   *queue.Error
	// postponed is changed only by Run, which may read it without the lock.
	postponed []event

	// muted belongs to Run. It is set when the channel may no longer be delivered to.
	muted bool
}

// A request is a command that awaits its reply.
type request struct {
	done func(*fsm.Reply)
	// survives is set for the command that a failed channel still answers.
	survives bool
}

// Channel opens a channel. If it is strict, as in AMQP 0-9-1, the state
// machine's first refusal fails it.
func (c *Connection) Channel(number int, handler Handler, strict bool) *Channel {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	ch := c.newChannel(handler, strict)
	ch.Number = number
	return ch
}

func (c *Connection) newChannel(handler Handler, strict bool) *Channel {
	b := c.broker
	ch := &Channel{ID: b.lastID.Add(1), conn: c, handler: handler, strict: strict, closed: c.closed}
	if !c.closed {
		b.mu.Lock()
		defer b.mu.Unlock()
		c.mu.Lock()
		defer c.mu.Unlock()
		b.channels[ch.ID], c.channels[ch.ID] = ch, ch
	}
	return ch
}

// Do checks a command and sends it. It returns an error if this node refuses
// it. Otherwise done gets the reply, unless the channel was already closed.
// Do may complete the command: it names a queue that has no name.
func (ch *Channel) Do(command fsm.Command, done func(*fsm.Reply)) *queue.Error {
	if declare, ok := command.(*fsm.DeclareQueue); ok && (declare.Name == DirectReplyTo || IsReplyQueue(declare.Name)) {
		return ch.probeReplyQueue(declare.Name, done)
	}
	if err := ch.conn.prepare(command); err != nil {
		return err
	}
	ch.conn.sendMu.Lock()
	defer ch.conn.sendMu.Unlock()
	if ch.foresee(command, done) {
		return nil
	}
	return ch.send(command, request{done: done})
}

// send needs sendMu.
func (ch *Channel) send(command fsm.Command, r request) *queue.Error {
	c := ch.conn
	if ch.closed {
		return nil
	}
	caller := c.caller
	caller.Strict = ch.strict
	encoded := fsm.AppendCommand(nil, ch.ID, caller, command)
	if len(encoded) > cluster.MaxCommandSize {
		return queue.PreconditionFailed.Errorf("the request takes %d bytes, and the limit is %d", len(encoded), cluster.MaxCommandSize)
	}
	switch command := command.(type) {
	case *fsm.DeclareQueue:
		c.owns = c.owns || command.Exclusive
	case *fsm.Consume:
		c.owns, ch.holds = true, true // consuming claims an exclusive queue that has no owner
	case *fsm.Take:
		ch.holds = ch.holds || command.Lease == 0
	case *fsm.SetPrefetch:
		ch.holds = true
	case *fsm.Commit, *fsm.Rollback:
		ch.staged = 0
	}
	c.mu.Lock()
	failure := ch.failure
	if failure == nil || r.survives {
		ch.requests = append(ch.requests, r)
	}
	c.mu.Unlock()
	if failure != nil && !r.survives {
		c.post(r.done, &fsm.Reply{Err: failure})
		return nil
	}
	ch.append(len(encoded), func(batch []byte) []byte { return append(batch, encoded...) })
	return nil
}

// After has Run call f once the channel's earlier operations have been answered.
func (ch *Channel) After(f func()) {
	ch.conn.sendMu.Lock()
	defer ch.conn.sendMu.Unlock()
	if !ch.closed {
		ch.after(func(*fsm.Reply) { f() })
	}
}

func (ch *Channel) after(done func(*fsm.Reply)) {
	if ch.idle() {
		ch.conn.post(done, &fsm.Reply{})
	} else {
		ch.send(&fsm.Sync{}, request{done: done})
	}
}

// idle reports whether all that the channel has sent has had its effects posted.
func (ch *Channel) idle() bool {
	return ch.conn.settling != ch && ch.conn.session.Applied() >= ch.sequence
}

// Close releases what the channel holds, after its earlier operations, and then
// has Run call done, unless that is nil.
func (ch *Channel) Close(done func()) {
	ch.conn.sendMu.Lock()
	defer ch.conn.sendMu.Unlock()
	ch.close(done)
}

func (ch *Channel) close(done func()) {
	c := ch.conn
	if ch.closed {
		if done != nil && ch.closing != nil {
			ch.closing.add(c, done)
		}
		return
	}
	if ch.endCommands != nil {
		ch.endCommands()
	}
	ch.closing = &waiters{}
	if done != nil {
		ch.closing.add(c, done)
	}
	finish := func(*fsm.Reply) {
		c.broker.mu.Lock()
		c.mu.Lock()
		delete(c.broker.channels, ch.ID)
		delete(c.channels, ch.ID)
		waiting := ch.closing.waiting
		ch.closing.over = true
		c.mu.Unlock()
		c.broker.mu.Unlock()
		for _, f := range waiting {
			f()
		}
	}
	if c.gathering == ch {
		c.gathering, c.gathered = nil, nil
	}
	idle := ch.idle()
	c.mu.Lock()
	stateless := idle && !ch.holds && ch.failure == nil
	c.mu.Unlock()
	if stateless {
		c.post(finish, nil)
	} else {
		ch.send(&fsm.CloseChannel{}, request{done: finish, survives: true})
	}
	ch.closed = true
}

// waiters are the callers of Close, under the connection's mu.
type waiters struct {
	waiting []func()
	over    bool
}

func (w *waiters) add(c *Connection, f func()) {
	c.mu.Lock()
	over := w.over
	w.waiting = append(w.waiting, f)
	c.mu.Unlock()
	if over {
		c.Post(f)
	}
}
