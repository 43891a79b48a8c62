package fsm

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// A fingerprint is 128 bits of a message id's SHA-256: a collision would drop
// a message, so it must not be feasible to make one.
type fingerprint [16]byte

// sightings are the message ids that a queue has taken within its window.
type sightings struct {
	until map[fingerprint]int64
	order []sighting // only appended to and cut at the front, so a snapshot can share it
}

type sighting struct {
	id    fingerprint
	until int64
}

// forgetLagMillis lets expired ids gather, so that forgetting them takes few log entries.
const forgetLagMillis = 1000

func (q *Queue) fingerprint(e *envelope) (id fingerprint, ok bool) {
	if q.options.DeduplicationWindow == 0 {
		return id, false
	}
	messageID := e.head.Properties.Get(queue.MessageID)
	sum := sha256.Sum256(messageID)
	return fingerprint(sum[:]), len(messageID) > 0
}

func (m *Machine) duplicate(q *Queue, e *envelope) bool {
	id, ok := q.fingerprint(e)
	return ok && q.seen != nil && q.seen.until[id] > m.Now
}

// remember notes a publish's id, and reports false if it is a duplicate.
func (m *Machine) remember(q *Queue, e *envelope) bool {
	id, ok := q.fingerprint(e)
	if !ok {
		return true
	}
	if q.seen != nil && q.seen.until[id] > m.Now {
		return false
	}
	q.sight(sighting{id, queue.After(m.Now+1, q.options.DeduplicationWindow)})
	m.budget++ // to forget it by
	return true
}

func (q *Queue) sight(s sighting) {
	if q.seen == nil {
		q.seen = &sightings{until: map[fingerprint]int64{}}
	}
	q.seen.until[s.id] = s.until
	q.seen.order = append(q.seen.order, s)
}

func (m *Machine) forget(q *Queue) {
	seen := q.seen
	for ; len(seen.order) > 0; seen.order = seen.order[1:] {
		oldest := seen.order[0]
		if oldest.until > m.Now || !m.spend(q, 1) {
			return
		}
		if seen.until[oldest.id] == oldest.until {
			delete(seen.until, oldest.id)
		}
	}
	q.seen = nil
}

func (s *sightings) deadline() int64 {
	if s == nil {
		return 0
	}
	return queue.After(s.order[0].until, forgetLagMillis)
}

func encodeSightings(order []sighting) []byte {
	var out []byte
	previous := int64(0)
	for _, s := range order {
		out = binary.AppendVarint(append(out, s.id[:]...), s.until-previous)
		previous = s.until
	}
	return out
}

func (q *Queue) restoreSightings(data []byte) {
	var s sighting
	for r := wire.NewReader(data); r.Len() > 0; {
		copy(s.id[:], r.Bytes(uint64(len(s.id))))
		s.until += r.Varint()
		q.sight(s)
	}
}
