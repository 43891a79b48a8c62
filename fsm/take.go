package fsm

import (
	"math"

	"github.com/sluicemq/sluice/queue"
)

// The reply cap: no Batch is larger, except that one message always fits.
const (
	MaxBatchMessages = 10_000
	MaxBatchBytes    = 64 << 20
)

// Bounds limits a Batch. A negative number is no limit but the reply cap.
type Bounds struct {
	Entries, Bytes int64
}

// A Batch is messages from one queue, gathered within Bounds.
type Batch struct {
	// Start and End are the queue's counters.
	Start, End uint64
	Deliveries []Delivery
	// More is set if a message was left out.
	More bool
	// NextBytes is the body size of a first message that alone passes the bound.
	NextBytes int64
	bytes     int64
}

// Add adds the message if it is within the bounds.
func (b *Batch) Add(d *Delivery, bounds Bounds) bool {
	count, bytes := int64(len(b.Deliveries)), b.bytes+int64(d.BodySize)
	tooLarge := bounds.Bytes >= 0 && bytes > bounds.Bytes
	if count == 0 && tooLarge {
		b.NextBytes = bytes
	}
	if b.More = tooLarge || count == bounds.Entries || count == MaxBatchMessages || count > 0 && bytes > MaxBatchBytes; !b.More {
		b.Deliveries, b.bytes = append(b.Deliveries, *d), bytes
	}
	return !b.More
}

// Reached reports whether the batch has met one of its bounds, or the cap.
func (b *Batch) Reached(bounds Bounds) bool {
	count := int64(len(b.Deliveries))
	return b.More || count == bounds.Entries || count == MaxBatchMessages || bounds.Bytes >= 0 && b.bytes >= bounds.Bytes
}

// Take takes ready messages from a queue in one step: basic.get, or a
// consuming query. Its reply has the Batch, Messages (the ready ones left) and,
// for a lease, the lease's ID.
type Take struct {
	Queue  string
	Bounds Bounds
	// NoAck removes them. Otherwise the channel holds them, unless Lease gives
	// the milliseconds for which a lease does, which belongs to no node.
	NoAck bool  `codec:",omitempty"`
	Lease int64 `codec:",omitempty"`
	// Secret must come with the lease's ID to settle it.
	Secret uint64 `codec:",omitempty"`
	// IfReached takes nothing unless the batch would reach a bound.
	IfReached   bool `codec:",omitempty"`
	NewestFirst bool `codec:",omitempty"`
	// Positions, if QueueID is set, are the only messages to take. A caller
	// finds them with a Scan, so that a selector does not hold up the log.
	QueueID   uint64   `codec:",omitempty"`
	Positions []uint64 `codec:",omitempty"`
}

func (t *Take) apply(c *call) *queue.Error {
	q, err := c.accessible(t.Queue)
	if err != nil {
		return err
	}
	batch := &c.reply.Batch
	add := func(d *Delivery) bool { return batch.Add(d, t.Bounds) }
	switch {
	case t.QueueID != 0:
		c.pick(q, t.QueueID, t.Positions, add)
	case t.NewestFirst:
		c.Step(q, &Scan{Order: NewestFirst}, c.Now, math.MaxInt, add)
	default:
		q.passExpired(c.Now)
		c.Step(q, &Scan{}, c.Now, math.MaxInt, add)
	}
	if t.IfReached && !batch.Reached(t.Bounds) {
		*batch = Batch{}
	}
	if len(batch.Deliveries) > 0 {
		holder, timeout := c.address, q.options.ConsumerTimeout
		if t.Lease > 0 {
			c.reply.ID = c.nextID()
			holder, timeout = address{c.epochs[0], c.reply.ID}, t.Lease
			holder.open().Secret = t.Secret
		}
		for i := range batch.Deliveries {
			c.handOut(holder.open(), q, nil, &batch.Deliveries[i], t.NoAck && t.Lease <= 0, timeout)
		}
	}
	c.renew(q)
	batch.Start, batch.End, c.reply.Messages = q.Start(), q.End, uint64(q.Ready.Count)
	return nil
}

// passExpired spares later scans the expired messages at the head of a queue whose sweep
// is behind. A Take cannot stop at a budget: it would call a queue empty that is not.
func (q *Queue) passExpired(now int64) {
	if at := q.Deadline(); at == 0 || at > now {
		q.expiredBelow = nil
		return
	}
	var message queue.Message
	for priority := range q.Priorities() {
		if priority == len(q.expiredBelow) {
			q.expiredBelow = append(q.expiredBelow, 0)
		}
		below := &q.expiredBelow[priority]
		for position, ok := q.NextReady(priority, *below); ok; position, ok = q.NextReady(priority, *below) {
			if q.Get(position, &message); !message.Expired(now) {
				break
			}
			*below = position + 1
		}
	}
}

// pick yields those of the positions that are still ready, each once.
func (m *Machine) pick(q *Queue, id uint64, positions []uint64, yield func(*Delivery) bool) {
	var d Delivery
	var seen queue.Set
	for _, position := range positions {
		if q.ID != id || q.State(position) != queue.Ready || seen.Has(position) {
			continue
		}
		seen.Add(position)
		if q.look(position, &d); !d.Expired(m.Now) && !yield(&d) {
			return
		}
	}
}

// A Receipt names one message of a lease.
type Receipt struct{ Lease, Secret, Tag uint64 }

// SettleLease settles leased messages of one queue. Its reply's Messages is
// how many were still held; the other receipts do nothing.
type SettleLease struct {
	Queue    string
	Receipts []Receipt
	Outcome  Outcome
}

func (s *SettleLease) apply(c *call) *queue.Error {
	q, err := c.accessible(s.Queue)
	if err != nil {
		return err
	}
	for _, r := range s.Receipts {
		lease := c.epochs[0].channels[r.Lease]
		if lease == nil || lease.Secret != r.Secret || lease.holds[0].queue != q || r.Tag == 0 {
			continue
		}
		c.reply.Messages += c.settle(lease, Settlement{First: r.Tag, Last: r.Tag, Outcome: s.Outcome})
		if lease.unacked == 0 {
			c.endLease(lease)
		}
	}
	return nil
}

func (m *Machine) endLease(lease *channel) {
	m.release(lease)
	delete(lease.epoch.channels, lease.channelID)
}
