package fsm

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/google/btree"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// scanBudget bounds the messages that one entry's timers, and then its
// commands, may pass over, expire or move. Work beyond it is left due at once,
// and goes on with the next entry.
const scanBudget = 4096

// DefaultVhost exists in every new cluster.
const DefaultVhost = "/"

// Counters is the part of the state that belongs to no vhost.
type Counters struct {
	// Index and Term are those of the last entry, and Now is the latest stamp.
	Index, Term uint64
	Now         int64
	// TermStart is the stamp of the current leader's first entry.
	TermStart int64
	// LastID is the last number given to an epoch, a queue, a consumer or a lease.
	LastID uint64
	// AccessVersion rises with each change to users, permissions, vhosts or members.
	AccessVersion uint64
	// Seeded is set once the cluster has had a user.
	Seeded bool
	// Rows and Released count the rows ever appended and the bytes ever let go,
	// from which a node judges when a snapshot would free memory or disk.
	Rows, Released uint64
	// Stats covers all queues, past and present.
	Stats Stats
	// ClusterName is empty until it is set, and StartDefinitions is the last Import.Digest.
	ClusterName, StartDefinitions string `codec:",omitempty"`
}

// Stats counts messages.
type Stats struct {
	Published, Delivered, Redelivered, Acked, Refused uint64
	// Dropped counts by reason the messages that left without an
	// acknowledgement, whether or not they were dead-lettered.
	Dropped [queue.ReasonCount]uint64
}

// Backlog returns about how many messages the queues hold: one that was moved counts twice.
func (s *Stats) Backlog() int64 {
	held := s.Published - s.Acked
	for _, dropped := range s.Dropped[:queue.Duplicate] { // the later reasons are of messages that never entered
		held -= dropped
	}
	return int64(held)
}

// A Machine is one replica of the state.
type Machine struct {
	Counters
	members map[string]*Member
	epochs  map[uint64]*epoch // epoch 0 holds the leases
	users   map[string]*User
	vhosts  map[string]*Vhost
	queues  map[uint64]*Queue
	timers  *btree.BTreeG[timer]

	// None of the rest outlives an entry, or it is node-local.
	pager    *queue.Pager
	observed uint64
	output   Output
	budget   int
	dirty    []*Queue
	routing  routing
	incoming envelope
	probe    envelope
	// publishedTo is the exchange of the last publish, and so most likely of the next.
	publishedTo *Exchange
}

// New returns the state of a new cluster, which reads messages from reader.
func New(reader queue.BlobReader) *Machine {
	m := empty(reader)
	m.addVhost(VhostState{Name: DefaultVhost}).declareStandardExchanges()
	return m
}

func empty(reader queue.BlobReader) *Machine {
	return &Machine{
		members: map[string]*Member{},
		epochs:  map[uint64]*epoch{0: newEpoch(epochState{})},
		users:   map[string]*User{},
		vhosts:  map[string]*Vhost{},
		queues:  map[uint64]*Queue{},
		timers:  btree.NewG(16, timer.less),
		pager:   queue.NewPager(reader),
	}
}

// Apply applies one entry. After an error, which means that storage cannot be
// read or that the entry needs newer code, the machine must not be used.
func (m *Machine) Apply(entry Entry) (output *Output, err error) {
	defer queue.Catch(&err)
	clear(m.output.Effects)
	m.output = Output{Effects: m.output.Effects[:0], Concerned: m.output.Concerned[:0], Changed: m.output.Changed[:0], Rewound: m.output.Rewound[:0]}
	r := wire.NewReader(entry.Data)
	header, err := readEntryHeader(&r)
	if err != nil {
		return nil, fmt.Errorf("log entry %d: %w", entry.Index, err)
	}
	m.Index, m.Now = entry.Index, max(m.Now, header.stamp, 1)
	if entry.Term != m.Term {
		m.Term, m.TermStart = entry.Term, m.Now
	}
	m.fireTimers()

	e := m.epochs[header.epoch]
	if e == nil {
		return &m.output, nil // fenced
	}
	if e.ID != 0 {
		if header.sequence != e.Sequence+1 {
			return &m.output, nil // a repeat, or one after a gap that its origin will fill
		}
		e.Sequence++
		m.concern(e)
	}
	m.budget = scanBudget
	for r.Len() > 0 {
		code, at, payload := op(r.Uint8()), address{e, r.Uvarint()}, r.Counted()
		ref := queue.Ref{Index: entry.Index, Offset: uint32(len(entry.Data) - r.Len() - len(payload))}
		switch {
		case r.Err() != nil:
			m.malformed(at)
		case code <= opCredit:
			m.applyHot(code, at, ref, payload)
		case commands[code] != nil:
			m.applyCommand(at, commands[code], payload)
		default:
			return nil, fmt.Errorf("log entry %d has command %d, which needs a newer Sluice", entry.Index, code)
		}
		m.work()
	}
	return &m.output, nil
}

func (m *Machine) nextID() uint64 {
	m.LastID++
	return m.LastID
}

// spend takes from the budget, if any is left. Otherwise it leaves the queue
// due for more work.
func (m *Machine) spend(q *Queue, steps int) bool {
	if m.budget <= 0 {
		q.Unfinished = true
		return false
	}
	m.budget -= steps
	return true
}

// touch has the queue attended to when the current command ends.
func (m *Machine) touch(q *Queue) {
	if !q.dirty {
		q.dirty = true
		m.dirty = append(m.dirty, q)
	}
}

// work attends to the touched queues, which may touch others.
func (m *Machine) work() {
	for i := 0; i < len(m.dirty); i++ {
		q := m.dirty[i]
		m.dirty[i], q.dirty = nil, false
		if q.changedAt != m.Index {
			q.changedAt = m.Index
			m.output.Changed = append(m.output.Changed, q.ID)
		}
		if !q.gone {
			m.attend(q)
		}
	}
	m.dirty = m.dirty[:0]
}

// inOrder yields a map's values by ascending key. The map may change meanwhile.
func inOrder[K cmp.Ordered, V any](items map[K]V) iter.Seq[V] {
	return func(yield func(V) bool) {
		for _, key := range slices.Sorted(maps.Keys(items)) {
			if item, ok := items[key]; ok && !yield(item) {
				return
			}
		}
	}
}

func without[T comparable](items []T, item T) []T {
	if i := slices.Index(items, item); i >= 0 {
		return slices.Delete(items, i, i+1)
	}
	return items
}
