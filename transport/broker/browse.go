package broker

import (
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/selector"
)

// browsePart is how many messages a browse holds at a time. A longer one reads
// the next part when it has written the last.
const browsePart = 1024

// A Browse asks for messages by position, and changes nothing.
type Browse struct {
	Queue string
	// Start, End and Offset are the client's view, as fsm.Queue.Wanted reads them.
	Start, End, Offset uint64
	Limit              uint64
	// Include adds states to queue.Ready.
	Include  queue.State
	Selector *selector.Selector
	// Snapshot stops at End, unless that is 0.
	Snapshot bool
	// QueueID, unless nil, must be the queue's.
	QueueID *uint64
	// Truncate, unless 0, is the most that is shown of each body.
	Truncate int64
}

// ErrOtherQueue refuses a browse whose QueueID is not the queue's.
var ErrOtherQueue = queue.PreconditionFailed.Errorf("queue_id is not that of this queue, which has been deleted and declared again: start from 0, 0, 0")

// Browse returns the messages from the wanted position on.
func (r *Request) Browse(b Browse) (*Listing, *queue.Error) {
	if err := r.sync(); err != nil {
		return nil, err
	}
	var wanted uint64
	w := &walk{request: r, name: b.Queue, scan: fsm.Scan{Order: fsm.ByPosition, States: queue.Ready | b.Include, Selector: b.Selector}}
	w.prepare = func(_ *fsm.Machine, q *fsm.Queue) *queue.Error {
		if b.QueueID != nil && *b.QueueID != q.ID {
			return ErrOtherQueue
		}
		wanted = q.Wanted(b.Start, b.End, b.Offset)
		if w.scan.From = wanted; b.Snapshot && b.End != 0 {
			w.scan.Stop = min(b.End, q.End)
		}
		return nil
	}
	l := &Listing{request: r, Browsed: true, Truncate: b.Truncate}
	l.refill = func() (err *queue.Error) {
		r.unpin()
		l.Deliveries = l.Deliveries[:0]
		for err == nil && len(l.Deliveries) == 0 && b.Limit > 0 && !w.finished {
			err = w.step(func(d *fsm.Delivery) bool {
				if b.Limit == 0 || len(l.Deliveries) == browsePart {
					return false
				}
				b.Limit--
				l.Deliveries = append(l.Deliveries, *d)
				r.Pin(l.Deliveries[len(l.Deliveries)-1:]...)
				return true
			})
		}
		return err
	}
	if err := l.refill(); err != nil {
		return nil, err
	}
	first := w.scan.Stop
	if len(l.Deliveries) > 0 {
		first = l.Deliveries[0].Position
	}
	l.QueueID, l.Start, l.End, l.Missed = w.queueID, w.start, w.end, first-min(first, wanted)
	return l, nil
}
