package broker

import (
	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// Applied implements cluster.Listener. It runs on Raft's goroutine, and only moves
// each effect to the outbox of its connection, so that no socket can hold up the log.
func (b *Broker) Applied(m *fsm.Machine, s *cluster.Session, output *fsm.Output) {
	if s == nil {
		return
	}
	b.watches.applied(output)
	b.sampler.note(b.node, m, s, output.Changed)
	b.mu.Lock()
	defer b.mu.Unlock()
	if s != b.session || m.AccessVersion != b.access.Load().version {
		b.accessChanged(m)
		defer b.reviewAll()
	}
	if s != b.session {
		b.session = s
		go func() {
			<-s.Done()
			b.abort(s.Err(), func(c *Connection) bool { return c.session == s })
		}()
	}
	for effects := output.Effects; len(effects) > 0; {
		run := 1
		for run < len(effects) && effects[run].Channel == effects[0].Channel {
			run++
		}
		if ch := b.channels[effects[0].Channel]; ch != nil && ch.receive(effects[:run]) {
			b.woken = append(b.woken, ch.conn)
		}
		effects = effects[run:]
	}
	// Only now, so that each connection finds all that this entry has for it.
	for _, c := range b.woken {
		c.wake()
	}
	clear(b.woken)
	b.woken = b.woken[:0]
}

// receive moves the channel's effects to its connection's outbox, and reports
// whether that was empty.
func (ch *Channel) receive(effects []fsm.Effect) (first bool) {
	c := ch.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	first = len(c.waiting) == 0
	e := event{channel: ch}
	for i := range effects {
		e.Effect, e.done = effects[i], nil
		if e.Consumer != 0 && (e.consumer == nil || e.consumer.ID != e.Consumer) {
			e.consumer = ch.consumers[e.Consumer]
		}
		switch last := len(c.waiting) - 1; e.Kind {
		case fsm.Published:
			if last >= 0 && c.waiting[last].Kind == fsm.Published && c.waiting[last].channel == ch {
				c.waiting[last].Count += e.Count
				continue
			}
		case fsm.Replied:
			e.done, ch.requests[0], ch.requests = ch.requests[0].done, request{}, ch.requests[1:]
		case fsm.Cancelled:
			delete(ch.consumers, e.Consumer)
			e.consumer.freeTag()
		case fsm.Failed:
			ch.fail(&e)
			continue
		}
		c.push(&e)
	}
	return first
}

// fail answers the requests that the state machine now never will.
func (ch *Channel) fail(e *event) {
	ch.failure = e.Reply.Err
	if e.Cause != fsm.ByCommand {
		ch.conn.push(e)
	}
	for ; len(ch.requests) > 0 && !ch.requests[0].survives; ch.requests = ch.requests[1:] {
		ch.conn.push(&event{Effect: fsm.Effect{Reply: e.Reply}, done: ch.requests[0].done})
	}
}

// Pinned implements cluster.Listener.
func (b *Broker) Pinned(visit func(queue.Span)) {
	for _, c := range b.all() {
		c.pinned(visit)
	}
}
