package fsm

import (
	"math"

	"github.com/sluicemq/sluice/queue"
)

// A Browse is where a browser reads.
type Browse struct {
	// Start, End and Offset are the client's view, as Queue.Wanted reads them.
	Start, End, Offset uint64
	// AutoClose cancels the browser at the queue's end as it was at the start.
	AutoClose bool
}

// Wanted returns the position that a browsing client asks for: offset from the
// start that it last saw, or from the queue's own if it has no view yet.
func (q *Queue) Wanted(start, end, offset uint64) uint64 {
	if start == 0 && end == 0 {
		start = q.Start()
	}
	return start + min(offset, math.MaxUint64-start)
}

// feed sends a browser the ready messages after its cursor.
func (m *Machine) feed(c *Consumer) {
	q := c.queue
	d := Delivery{Start: q.Start(), End: q.End}
	for {
		position, ok := q.Next(c.Cursor, queue.Ready)
		if c.Browse.AutoClose && (!ok || position >= c.Stop) {
			m.dismiss(c)
			return
		}
		if !ok || !c.hasCredit() {
			return
		}
		q.look(position, &d)
		if !q.expired(&d, m.Now) && m.selects(c.selector, &d) {
			c.channel.LastTag++
			d.Tag = c.channel.LastTag
			m.send(c, &d)
		} else if !m.spend(q, 1) {
			return
		}
		c.Cursor = position + 1
	}
}
