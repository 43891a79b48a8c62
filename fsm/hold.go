package fsm

import (
	"cmp"
	"slices"
	"sort"

	"github.com/sluicemq/sluice/queue"
)

// A hold is one unacked message.
type hold struct {
	holdState
	queue    *Queue
	consumer *Consumer // nil after a Take
}

type holdState struct {
	_struct              struct{} `codec:",toarray"` //nolint:unused // read by the codec
	Tag, Position, Group uint64
	Deadline             int64
	BodySize, HeaderSize uint32
	// Staged is set if the open transaction settles it by its own tag.
	Staged bool
}

func (h *holdState) size() queue.Size {
	return queue.Size{Count: 1, BodyBytes: int64(h.BodySize), HeaderBytes: int64(h.HeaderSize)}
}

// keptHolds bounds the space that a channel keeps while it holds little or nothing.
const keptHolds = 8192

// hold gives a message that has left the ready set to the channel.
func (m *Machine) hold(ch *channel, q *Queue, consumer *Consumer, d *Delivery, timeout int64) {
	h := ch.addHold()
	h.Tag, h.Position, h.BodySize, h.HeaderSize = d.Tag, d.Position, d.BodySize, d.HeaderSize
	h.queue, h.consumer = q, consumer
	if timeout > 0 {
		h.Deadline = queue.After(m.Now+1, timeout)
		m.setChannelDeadline(ch, queue.Earliest(ch.Deadline, h.Deadline))
	}
	if consumer != nil {
		consumer.Unacked++
		if d.Group != 0 && q.options.GroupHeader != "" {
			h.Group = d.Group
			q.joinGroup(consumer, d)
		}
	}
}

// addHold appends an empty hold. At the end of their space the holds move back
// to its start, so that a steady flow allocates nothing.
func (ch *channel) addHold() *hold {
	n := len(ch.holds)
	if n == cap(ch.holds) {
		if len(ch.space) <= 2*n || len(ch.space) > max(keptHolds, 8*n) {
			ch.space = make([]hold, 3*n+1)
		}
		clear(ch.space[copy(ch.space, ch.holds):])
		ch.holds = ch.space[:n]
	}
	ch.holds = ch.holds[:n+1]
	ch.holds[n] = hold{}
	ch.unacked++
	return &ch.holds[n]
}

// from returns the place in holds of the first tag at or after the given one.
func (ch *channel) from(tag uint64) int {
	if len(ch.holds) == 0 || tag <= ch.holds[0].Tag {
		return 0
	}
	i, _ := sort.Find(len(ch.holds), func(i int) int { return cmp.Compare(tag, ch.holds[i].Tag) })
	return i
}

// tidy drops settled holds: at once from the front, and from the middle when
// they are the greater part.
func (ch *channel) tidy() {
	if ch.unacked == 0 {
		if len(ch.space) > keptHolds {
			ch.space = nil
		}
		ch.holds = ch.space[:0]
		return
	}
	first := 0
	for ch.holds[first].queue == nil {
		first++
	}
	if ch.holds = ch.holds[first:]; len(ch.holds) > 2*ch.unacked+64 {
		ch.holds = slices.DeleteFunc(ch.holds, func(h hold) bool { return h.queue == nil })
	}
}
