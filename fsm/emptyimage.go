package fsm

import (
	"bytes"
	"hash/maphash"
	"sync"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// An emptyImage is shared by images for as long as its queue stays as it is.
// Where there are a great many queues most are idle and empty, and copying and
// packing them would be most of the work of every snapshot.
type emptyImage struct {
	fingerprint uint64
	once        sync.Once
	image       *queueImage // until it is packed
	packed      []byte
}

func (e *emptyImage) pack() []byte {
	e.once.Do(func() { e.packed, e.image = bytes.Clone(wire.Pack(e.image)), nil }) // the clone has no spare capacity
	return e.packed
}

// imageIfEmpty returns nil if the queue has messages, or remembers any.
func (q *Queue) imageIfEmpty() *emptyImage {
	if q.Live.Count > 0 || len(q.groups) > 0 || q.seen != nil {
		q.imaged = nil
	} else if fingerprint := q.emptyFingerprint(); q.imaged == nil || q.imaged.fingerprint != fingerprint {
		q.imaged = &emptyImage{fingerprint: fingerprint, image: q.image()}
	}
	return q.imaged
}

var fingerprintSeed = maphash.MakeSeed()

// emptyFingerprint hashes all that can change in the image of an empty queue.
// Looking at the values leaves no command a change to forget to report.
func (q *Queue) emptyFingerprint() uint64 {
	type changing struct {
		status             QueueStatus
		totals             queue.Totals
		priorities, takers int
	}
	var h maphash.Hash
	h.SetSeed(fingerprintSeed)
	maphash.WriteComparable(&h, changing{q.QueueStatus, q.Totals, q.Priorities(), len(q.takers)})
	for _, t := range q.takers {
		maphash.WriteComparable(&h, [2]uint64{t.consumer.Serial, uint64(len(t.cursors))})
		for _, cursor := range t.cursors {
			maphash.WriteComparable(&h, cursor)
		}
	}
	for _, t := range q.line {
		maphash.WriteComparable(&h, t.consumer.Serial)
	}
	return h.Sum64()
}
