package fsm

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// A fingerprint is 128 bits of a message id's SHA-256: a collision would drop
// a message, so it must not be feasible to make one.
type fingerprint [16]byte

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
	return ok && q.seen != nil && q.seen.holds(id, m.Now)
}

// remember notes a publish's id, and reports false if it is a duplicate.
func (m *Machine) remember(q *Queue, e *envelope) bool {
	id, ok := q.fingerprint(e)
	if !ok {
		return true
	}
	if q.seen != nil && q.seen.holds(id, m.Now) {
		return false
	}
	q.sight(sighting{id, queue.After(m.Now+1, q.options.DeduplicationWindow)})
	m.budget++ // to forget it by
	return true
}

func (q *Queue) sight(s sighting) {
	if q.seen == nil {
		q.seen = newSightings()
	}
	q.seen.add(s)
}

func (m *Machine) forget(q *Queue) {
	for ; !q.seen.empty(); q.seen.dropOldest() {
		if q.seen.oldest().until > m.Now || !m.spend(q, 1) {
			return
		}
	}
	q.seen = nil
}

func (s *sightings) deadline() int64 {
	if s == nil {
		return 0
	}
	return queue.After(s.oldest().until, forgetLagMillis)
}

func encodeSightings(chunks [][]sighting) []byte {
	size := 0
	for _, chunk := range chunks {
		size += len(chunk) * (len(fingerprint{}) + 2)
	}
	out, previous := slices.Grow([]byte(nil), size), int64(0)
	for _, chunk := range chunks {
		for i := range chunk {
			out = binary.AppendVarint(append(out, chunk[i].id[:]...), chunk[i].until-previous)
			previous = chunk[i].until
		}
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
