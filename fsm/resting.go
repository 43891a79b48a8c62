package fsm

import (
	"bytes"
	"hash/maphash"
	"sync"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// A restingImage is a short queue's record, which snapshots share for as long as
// the queue stays as it is. Where there are a great many queues most are short
// and idle, and copying and packing them would be most of every snapshot's work.
type restingImage struct {
	fingerprint uint64
	once        sync.Once
	// image gives way to its record, and the spans that its messages need.
	image  *queueImage
	record []byte
	spans  []queue.Span
}

func (r *restingImage) packed() *restingImage {
	r.once.Do(func() {
		// A short index has no page to store, or to read back.
		r.image.Index.Store(nil)
		_ = r.image.Index.Messages(nil, func(*queue.PageSummary) bool { return true }, func(m *queue.Message) {
			m.Spans(func(s queue.Span) { r.spans = append(r.spans, s) })
		})
		r.record, r.image = bytes.Clone(wire.Pack(r.image)), nil // the clone has no spare capacity
	})
	return r
}

// restingImage returns nil if the queue is not short, or remembers past messages.
func (q *Queue) restingImage() *restingImage {
	if !q.Short() || len(q.groups) > 0 || q.seen != nil {
		q.resting = nil
	} else if fingerprint := q.fingerprintImage(); q.resting == nil || q.resting.fingerprint != fingerprint {
		q.resting = &restingImage{fingerprint: fingerprint, image: q.image()}
	}
	return q.resting
}

// restingBatch is how many queues PrepareSnapshot looks at before it lets the log go on.
const restingBatch = 1024

// PrepareSnapshot does ahead of a Snapshot, and a little at a time, the work that
// short queues need. It has the machine to itself, except that it passes release
// the work during which the machine may be used.
func (m *Machine) PrepareSnapshot(release func(meanwhile func())) {
	var batch []*restingImage
	for _, q := range m.queues { // a map may change between the turns of a loop over it
		if r := q.restingImage(); r != nil {
			batch = append(batch, r)
		}
		if len(batch) == restingBatch {
			release(func() {
				for _, r := range batch {
					r.packed()
				}
			})
			batch = batch[:0]
		}
	}
}

var imageSeed = maphash.MakeSeed()

// fingerprintImage hashes all that can change in a short queue's image. Looking
// at the values leaves no command a change to forget to report.
func (q *Queue) fingerprintImage() uint64 {
	var h maphash.Hash
	h.SetSeed(imageSeed)
	q.Fingerprint(&h)
	maphash.WriteComparable(&h, q.QueueStatus)
	maphash.WriteComparable(&h, len(q.takers))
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
