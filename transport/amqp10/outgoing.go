package amqp10

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
	"github.com/sluicemq/sluice/transport/broker"
)

// transferOverhead bounds what a transfer frame takes beyond its payload.
const transferOverhead = 48

// An outgoing link sends a queue's messages to the client.
type outgoing struct {
	*link
	// These are fixed before the first delivery.
	queue            string
	settled, browses bool
	maxSize          uint64
	defaultOutcome   state

	// These belong to the goroutine that reads.
	consumer *broker.Consumer
	// seen is the client's delivery-count, widened. Its credit ends at limit.
	seen, limit uint64
	// enlisted counts its deliveries whose outcomes wait in transactions.
	enlisted int

	// These belong to the goroutine that writes.
	deliveryCount uint64
	// removed is the last tag whose message has left its queue for good.
	removed uint64
	// written is how much of a postponed message has been sent.
	written  int
	resuming bool
}

func (l *outgoing) attach(a *attach) *fault {
	err := l.consume(a)
	// A shared subscription's queue goes with its last link, perhaps just as this one joins.
	for tries := 0; err != nil && err.condition == notFound && a.source.has("shared") && tries < 3; tries++ {
		err = l.consume(a)
	}
	return err
}

func (l *outgoing) consume(a *attach) *fault {
	wanted, err := l.source(a)
	if err != nil {
		return err
	}
	l.queue, l.browses, l.maxSize = wanted.Queue, wanted.Browse != nil, a.maxMessageSize
	l.settled = a.sendMode == sendSettled
	if l.defaultOutcome = a.source.defaultOutcome; !l.defaultOutcome.terminal() {
		l.defaultOutcome = state{outcome: codec.Modified, failed: true}
	}
	// A message that is too large for the link must stay in its queue, so a
	// link that a message could be too large for removes each one itself.
	if l.maxSize == 0 || l.maxSize >= math.MaxInt32 {
		l.maxSize, wanted.NoAck = math.MaxUint64, l.settled && !l.browses
	}
	if wanted.Tag = a.name; wanted.NoAck {
		l.removed = math.MaxUint64
	}
	answer := l.answer(a, a.source.write)
	_, err = l.await(func(done func(*fsm.Reply)) *queue.Error {
		return l.inner.Consume(wanted, func(_ *broker.Consumer, reply *fsm.Reply) {
			if reply.Err == nil {
				answer() // here, ahead of anything else that befalls the consumer
			}
			done(reply)
		})
	})
	if consumers := l.inner.Consumers(); len(consumers) > 0 {
		l.consumer = consumers[0]
	}
	return err
}

// source sets up the link's source, and says how to consume it.
func (l *outgoing) source(a *attach) (wanted fsm.Consume, err *fault) {
	t := &a.source
	switch {
	case t.kind == codec.Undescribed:
		return l.recall(a.name, t)
	case t.kind != codec.Source || t.address == "" && !t.dynamic:
		return wanted, invalidField.errorf("a receiver needs a source with an address, or a dynamic one")
	}
	if wanted.Selector, err = t.selector(); err != nil {
		return wanted, err
	}
	n, err := l.resolve(t)
	if err != nil {
		return wanted, err
	}
	if n.isExchange {
		return l.subscribe(a.name, t, n, wanted.Selector)
	}
	t.filters = slices.DeleteFunc(t.filters, func(f filter) bool { return f.kind != codec.SelectorFilter })
	if wanted.Queue = n.name; t.copies {
		wanted.Browse = &fsm.Browse{}
	}
	return wanted, nil
}

func (l *outgoing) flow(f flow) {
	if !f.credit.IsNull() && l.consumer != nil {
		// Counts on the wire wrap around, and only go forward. A drain can
		// take them more than half way round, to the end of the credit.
		if step := uint64(uint32(f.deliveryCount.Uint()) - uint32(l.seen)); step <= max(math.MaxInt32, l.limit-l.seen) {
			l.seen += step
		}
		l.limit = l.seen + f.credit.Uint()
		l.consumer.Grant(l.limit, f.drain)
	}
	if limit := l.limit; f.echo && !f.drain { // the answer to a drain is its echo
		l.inner.After(func() { l.sendFlow(uint32(l.deliveryCount), uint32(limit-min(limit, l.deliveryCount)), false) })
	}
}

// letGo keeps the channel open while a transaction has yet to settle some of what it holds.
func (l *outgoing) letGo() {
	if l.enlisted > 0 {
		// The wait is not for the cancel's answer: a channel that the broker has closed gives none.
		l.inner.Cancel(l.consumer.Tag, func() {})
		_ = l.do(&fsm.Sync{}) // it fails only with the connection
	}
	returning := fsm.Requeue
	if l.defaultOutcome.effect() == fsm.Release {
		returning = fsm.Release
	}
	if tags := l.forgetUnsettled(); l.enlisted > 0 {
		for _, tag := range tags {
			l.inner.Settle(tag, false, returning)
		}
		return
	}
	if returning == fsm.Release && l.consumer != nil {
		l.inner.Cancel(l.consumer.Tag, func() {})
		l.inner.Settle(0, true, returning)
	}
	l.inner.Close(func() { l.forgetUnsettled() }) // again, for those that were on their way out
}

// Deliver implements broker.Handler. It sends as many frames as the session's
// window allows, and is called again for the rest.
func (l *outgoing) Deliver(_ *broker.Consumer, m *broker.Message) {
	if l.detachSent || l.endSent || l.silent && m.Tag > l.removed {
		return // closing the channel requeues it
	}
	frames := int(l.room())
	if frames == 0 || len(l.waiting) > 0 && !l.resuming {
		l.postpone(m)
		return
	}
	before, after := l.encoder.Around(m)
	t := transmission{outgoing: l, tag: m.Tag, size: len(before) + int(m.BodySize) + len(after)}
	if uint64(t.size) > l.maxSize {
		l.sendDetach(true, messageSizeExceeded.errorf("a message of %d bytes is larger than the link's max-message-size of %d", t.size, l.maxSize))
		return
	}
	if l.settled && !l.browses && m.Tag > l.removed {
		m.Postpone()
		l.conn.Post(l.removeWhatFits)
		return
	}
	from, to := l.written, min(t.size, l.written+frames*(l.out.frameSize-transferOverhead))
	// within gives the part of a piece at an offset that lies between from and to.
	within := func(offset, length int) (start, end int) {
		return min(max(from-offset, 0), length), min(max(to-offset, 0), length)
	}
	start, end := within(0, len(before))
	t.write(before[start:end])
	if start, end = within(len(before), int(m.BodySize)); start < end && m.WriteBodyPart(uint32(start), uint32(end), t.write) != nil {
		return // the connection has been aborted
	}
	start, end = within(t.size-len(after), len(after))
	if t.write(after[start:end]); l.written < t.size {
		l.postpone(m)
	} else {
		l.written = 0
	}
}

// removeWhatFits takes a pre-settled link's postponed messages out of their
// queue, up to the first that is too large for it, and then sends them.
func (l *outgoing) removeWhatFits() {
	fits := func(m *broker.Message) bool {
		before, after := l.encoder.Around(m)
		return !l.silent && uint64(len(before)+int(m.BodySize)+len(after)) <= l.maxSize
	}
	l.inner.RemovePostponed(fits, func(last uint64) {
		l.removed = last
		l.inner.Resume()
	})
}

func (l *outgoing) postpone(m *broker.Message) {
	m.Postpone()
	l.stall(l)
}

// A transmission cuts one message into transfer frames.
type transmission struct {
	*outgoing
	tag uint64
	// owed is what the current frame's payload still lacks.
	size, owed int
}

func (t *transmission) write(piece []byte) {
	for len(piece) > 0 {
		if t.owed == 0 {
			t.beginFrame()
		}
		n := min(len(piece), t.owed)
		t.out.Append(piece[:n])
		piece, t.owed, t.written = piece[n:], t.owed-n, t.written+n
	}
}

func (t *transmission) beginFrame() {
	t.owed = min(t.size-t.written, t.out.frameSize-transferOverhead)
	w := t.out.begin(t.channel, codec.Transfer).Uint(t.handle)
	if t.written == 0 {
		var tag [8]byte
		binary.BigEndian.PutUint64(tag[:], t.tag)
		w.Uint(t.nextDelivery).Sized(codec.Binary, tag[:]).Uint(0)
		if !t.settled && !t.browses {
			t.track(t.nextDelivery, unsettled{link: t.outgoing, tag: t.tag})
		}
		t.nextDelivery++
		t.deliveryCount++
	} else {
		w.Null().Null().Null()
	}
	w.Bool(t.settled).Bool(t.written+t.owed < t.size)
	t.out.endBefore(t.owed)
	t.nextOutgoing++
}

// Drained implements broker.Handler.
func (l *outgoing) Drained(_ *broker.Consumer, used uint64) {
	l.deliveryCount = used
	l.sendFlow(uint32(used), 0, true)
}

// Cancelled implements broker.Handler.
func (l *outgoing) Cancelled(*broker.Consumer) {
	if !l.silent {
		l.sendDetach(true, resourceDeleted.errorf("queue '%s' has been deleted", l.queue))
	}
}

// Failed implements broker.Handler.
func (l *outgoing) Failed(err *queue.Error, _ fsm.Cause) {
	reason := refusal(err)
	if err.Code == queue.ResourceLocked {
		reason.condition = linkStolen
	}
	l.sendDetach(true, reason)
}
