package fsm

import (
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/sluicemq/sluice/queue"
)

// shortcuts remember where an exchange's bindings have led, until those change.
// They only save looking, so no snapshot has them.
type shortcuts struct {
	// audience holds the queues of a fanout exchange.
	audience []*Queue
	// byKey is a topic exchange's. Only its slots of the current generation count.
	byKey      []keyShortcut
	generation uint32
}

// A keyShortcut fills one line of the processor's cache. A longer key, or one
// that reaches more queues, is always looked up in full.
type keyShortcut struct {
	queues     [2]uint64 // IDs, and then 0
	generation uint32
	length     uint8
	key        [43]byte
}

const (
	// With fewer than manyBindings a topic exchange's trie stays in the processor's
	// cache. With more, a match waits for memory five times, and a shortcut once.
	manyBindings = 4096
	// maxKeyShortcuts bounds an exchange's to 64 MiB.
	maxKeyShortcuts = 1 << 20
	// keyProbes is how many slots a key may be in. If all are taken, it displaces the first.
	keyProbes = 4
)

func (s *shortcuts) forget() {
	s.audience = nil
	if s.generation++; s.generation == 0 {
		s.byKey = nil
	}
}

// slot returns the key's shortcut if there is one, or else where to put it.
func (s *shortcuts) slot(key []byte) (slot *keyShortcut, found bool) {
	hash, mask := maphash.Bytes(tableSeed, key), uint64(len(s.byKey)-1)
	for i := range uint64(keyProbes) {
		slot = &s.byKey[(hash+i)&mask]
		if slot.generation != s.generation || slot.queues[0] == 0 {
			return slot, false
		}
		if string(slot.key[:slot.length]) == string(key) {
			return slot, true
		}
	}
	return &s.byKey[hash&mask], false
}

// route returns the queues that a message reaches, in the order of their IDs,
// and whether one is more than a history. The next call reuses the slice.
func (m *Machine) route(x *Exchange, e *envelope) (targets []*Queue, routed bool) {
	switch r := &m.routing; {
	case x.shortcuts.audience != nil:
		r.targets = append(r.targets[:0], x.shortcuts.audience...)
		return r.targets, true
	case len(x.outbound) >= manyBindings && x.options.Routing == queue.Topic && len(e.keys) == 1 && len(e.keys[0]) <= len(keyShortcut{}.key):
		return m.routeByKey(x, e)
	}
	targets, routed = m.walk(x, e)
	if x.options.Routing == queue.Fanout && m.routing.repeatable() {
		x.shortcuts.audience = slices.Clone(targets)
	}
	return targets, routed
}

func (m *Machine) routeByKey(x *Exchange, e *envelope) (targets []*Queue, routed bool) {
	r, s, key := &m.routing, &x.shortcuts, e.keys[0]
	if size := min(2<<bits.Len(uint(len(x.outbound))), maxKeyShortcuts); len(s.byKey) < size {
		s.byKey = make([]keyShortcut, size)
	}
	slot, found := s.slot(key)
	if found {
		r.targets = append(r.targets[:0], m.queues[slot.queues[0]])
		if second := slot.queues[1]; second != 0 {
			r.targets = append(r.targets, m.queues[second])
		}
		return r.targets, true
	}
	targets, routed = m.walk(x, e)
	if len(targets) <= len(slot.queues) && r.repeatable() {
		*slot = keyShortcut{generation: s.generation, length: uint8(len(key))}
		copy(slot.key[:], key)
		for i, q := range targets {
			slot.queues[i] = q.ID
		}
	}
	return targets, routed
}

// repeatable reports whether the last walk depended on nothing but the message's
// keys and the bindings of its first exchange, which is a fanout or a topic.
func (r *routing) repeatable() bool {
	x := r.pending[0]
	return len(r.pending) == 1 && r.routed && len(x.selectors) == 0 && x.options.Broadcasts()
}
