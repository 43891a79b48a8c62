package broker

import (
	"runtime"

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
