package broker

import (
	"context"
	"runtime"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

const (
	// plainStep is how many messages a read looks at before it lets the log go
	// on. It covers the largest reply, which is therefore of one instant.
	plainStep = fsm.MaxBatchMessages + 1
	// selectorStep is the same for a selector, which reads each message's head.
	selectorStep = 256
)

// BeginLocal starts a request that reads this node's state as it is, and so
// needs no majority. It is for Browse, and for a Query that neither consumes
// nor waits. The caller must call End.
func (b *Broker) BeginLocal(ctx context.Context, id Identity, vhost string) (*Request, *queue.Error) {
	// It has no channel, so nothing is ever sent on this session.
	r := &Request{Connection: b.newConnection(ctx, new(cluster.Session), id, vhost)}
	r.caller.Administrator = id.Administrator()
	if err := b.register(r.Connection); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Request) local() bool { return r.channel == nil }

// sync makes the request's next look at the state linearizable, unless it is local.
func (r *Request) sync() (err *queue.Error) {
	if !r.local() {
		_, err = r.Do(&fsm.Sync{})
	}
	return err
}

func (r *Request) aborted() *queue.Error { return unknown(context.Cause(r.ctx)) }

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
		if q, err = r.Accessible(m, name); err == nil {
			err = read(m, q, now)
		}
	})
	return err
}

func (r *Request) unpin() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pins = r.pins[:0]
}

// A walk goes through a queue in steps, between which the log goes on. It stops
// at the end that the queue had at its first step.
type walk struct {
	request *Request
	name    string
	scan    fsm.Scan
	// prepare, unless nil, may adjust the scan to the queue before the first step.
	prepare func(m *fsm.Machine, q *fsm.Queue) *queue.Error

	// queueID, start and end are the queue's at the first step.
	queueID, start, end uint64
	finished            bool
}

// step passes the next messages to yield, as fsm.Machine.Step does. A walk
// whose queue is deleted under it has finished.
func (w *walk) step(yield func(*fsm.Delivery) bool) *queue.Error {
	begun := w.queueID != 0
	if begun {
		runtime.Gosched() // or a long walk would take the machine's lock straight back from the log
	}
	err := w.request.look(w.name, func(m *fsm.Machine, q *fsm.Queue, now int64) *queue.Error {
		if !begun {
			w.queueID, w.start, w.end, w.scan.Stop = q.ID, q.Start(), q.End, q.End
			if w.prepare != nil {
				if err := w.prepare(m, q); err != nil {
					return err
				}
			}
		}
		budget := plainStep
		if w.scan.Selector != nil {
			budget = selectorStep
		}
		w.finished = q.ID != w.queueID || m.Step(q, &w.scan, now, budget, yield)
		return nil
	})
	if begun && err != nil && err.Code == queue.NotFound {
		w.finished, err = true, nil
	}
	return err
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
