package broker

import (
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// sync makes the request's next look at the state linearizable, unless it is local.
func (r *Request) sync() (err *queue.Error) {
	if !r.local() {
		_, err = r.Do(&fsm.Sync{})
	}
	return err
}

// look runs read on a queue that the user may read, as this node has it.
func (r *Request) look(name string, read func(m *fsm.Machine, q *fsm.Queue, now int64) *queue.Error) (err *queue.Error) {
	if err = r.aborted(); err != nil {
		return err
	}
	if err = r.Identity.May(r.Vhost(), Read, Queue, name); err != nil {
		return err
	}
	r.broker.node.View(func(m *fsm.Machine, now int64) {
		var q *fsm.Queue
		if q, err = m.Accessible(r.session.Epoch, &r.caller, name); err == nil {
			err = read(m, q, now)
		}
	})
	return err
}

// Read runs read on a state that includes all that was committed before the
// call. The log waits meanwhile, so it must be brief. It checks no permission.
func (r *Request) Read(read func(m *fsm.Machine, now int64)) *queue.Error {
	if err := r.sync(); err != nil {
		return err
	}
	r.broker.node.View(read)
	return nil
}

// Pin keeps messages readable. Call it within the read that found them.
func (c *Connection) Pin(deliveries ...fsm.Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range deliveries {
		deliveries[i].Spans(func(span queue.Span) { c.pins = append(c.pins, span) })
	}
}

func (r *Request) unpin() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pins = r.pins[:0]
}

// Paused reports whether a queue's delivery to consumers is paused.
func (r *Request) Paused(name string) (paused bool, err *queue.Error) {
	if err = r.sync(); err == nil {
		err = r.look(name, func(_ *fsm.Machine, q *fsm.Queue, _ int64) *queue.Error {
			paused = q.Paused
			return nil
		})
	}
	return paused, err
}
