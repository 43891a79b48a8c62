package broker

import (
	"context"

	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// maxUnreadAnswers bounds the answers that wait for a client which sends but
// does not read. Past it Flush blocks, so its requests are no longer read.
// Deliveries are not counted: credit bounds them.
const maxUnreadAnswers = 16384

// keptEvents is how many events an idle connection keeps memory for.
const keptEvents = 4096

// An event is an effect for a channel, or else a function to run.
type event struct {
	fsm.Effect
	channel  *Channel
	consumer *Consumer
	done     func(*fsm.Reply)
}

// The outbox holds a connection's events, under its mu. It refers to messages
// and does not hold their bytes.
type outbox struct {
	waiting, handling []event
	answers           int
	// ready has a token when there may be events, and room when some have been handled.
	ready, room chan struct{}
}

// A Sink is a protocol's side of a connection. It is called from Run.
type Sink interface {
	// Flush sends all that the callbacks have written, and returns once the socket has taken it.
	Flush() error
	// Blocked says why the client's publishing is held up, and "" when that ends.
	Blocked(reason string)
}

func (c *Connection) wake() { peer.Signal(c.ready) }

// push needs mu.
func (c *Connection) push(e *event) {
	if e.Kind != fsm.Delivered {
		c.answers++
	}
	c.waiting = append(c.waiting, *e)
}

// Post has Run call f after the events that are already waiting. It never blocks.
func (c *Connection) Post(f func()) { c.post(func(*fsm.Reply) { f() }, nil) }

func (c *Connection) post(done func(*fsm.Reply), reply *fsm.Reply) {
	c.mu.Lock()
	c.push(&event{Effect: fsm.Effect{Reply: reply}, done: done})
	c.mu.Unlock()
	c.wake()
}

func (c *Connection) pinned(visit func(queue.Span)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, events := range [][]event{c.waiting, c.handling} {
		for i := range events {
			events[i].Spans(visit)
		}
	}
	for _, ch := range c.channels {
		for i := range ch.postponed {
			ch.postponed[i].Spans(visit)
		}
	}
	for _, span := range c.pins {
		visit(span)
	}
}

// Run makes the connection's callbacks until it has closed, and then returns
// nil. If the broker ends the connection, it returns the reason to tell the client.
func (c *Connection) Run(sink Sink) *queue.Error {
	defer c.release()
	c.sink = sink
	for !c.finished {
		if err := c.step(); err != nil {
			return err
		}
		if err := sink.Flush(); err != nil {
			return inDoubt(err)
		}
		c.replenish()
	}
	return inDoubt(context.Cause(c.ctx))
}

// step waits for events and handles them.
func (c *Connection) step() *queue.Error {
	select {
	case <-c.ready:
	case <-c.ctx.Done():
	}
	c.mu.Lock()
	c.waiting, c.handling, c.answers = c.handling, c.waiting, 0
	events := c.handling
	c.mu.Unlock()
	peer.Signal(c.room)
	for i := 0; i < len(events) && !c.finished; i++ {
		if c.ctx.Err() != nil {
			break
		}
		if e := &events[i]; e.done != nil {
			e.done(e.Reply)
		} else {
			e.channel.handle(e)
		}
	}
	c.reader.Release()
	c.message = Message{}
	c.mu.Lock()
	clear(events)
	if c.handling = events[:0]; cap(events) > keptEvents && len(events) < keptEvents/8 {
		c.handling = nil
	}
	c.mu.Unlock()
	return inDoubt(context.Cause(c.ctx))
}

// awaitRoom blocks while the client has too many answers to read.
func (c *Connection) awaitRoom() {
	for {
		c.mu.Lock()
		full := c.answers > maxUnreadAnswers
		c.mu.Unlock()
		if !full {
			return
		}
		select {
		case <-c.room:
		case <-c.ctx.Done():
			return
		}
	}
}
