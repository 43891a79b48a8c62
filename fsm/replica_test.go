package fsm

import (
	"fmt"

	"github.com/sluicemq/sluice/queue"
)

// memoryLog holds a replica's entries and stored pages.
type memoryLog map[uint64][]byte

func (l memoryLog) ReadBlob(s queue.Span) ([]byte, error) {
	if entry := l[s.Index]; int(s.End()) <= len(entry) && s.Offset <= s.End() {
		if data, ok := queue.OpenBlob(entry[s.Offset:s.End()]); ok {
			return data, nil
		}
	}
	return nil, fmt.Errorf("no blob at %+v", s)
}

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A replica is a machine with the storage that a node would give it.
type replica struct {
	*Machine
	t     fataler
	log   memoryLog
	pages uint64
}

func newReplica(t fataler) *replica {
	r := &replica{t: t, log: memoryLog{}, pages: 1 << 63}
	r.Machine = New(r.log)
	r.Observe(AllEpochs)
	return r
}

func (r *replica) apply(entry Entry) *Output {
	r.t.Helper()
	r.log[entry.Index] = entry.Data
	output, err := r.Apply(entry)
	if err != nil {
		r.t.Fatalf("apply entry %d: %v", entry.Index, err)
	}
	return output
}

// snapshot stores the full pages, and drops them from memory.
func (r *replica) snapshot() (*Image, []byte) {
	image := r.Snapshot()
	state := image.Encode(func(blob []byte) queue.Span {
		r.pages++
		r.log[r.pages] = blob
		return queue.Span{Ref: queue.Ref{Index: r.pages}, Length: uint32(len(blob))}
	})
	image.Evict()
	return image, state
}

// restart restores the machine from a snapshot, with only the entries that the snapshot says it needs.
func (r *replica) restart() {
	r.t.Helper()
	image, state := r.snapshot()
	kept, covered := memoryLog{}, map[uint64]bool{}
	image.Ranges(func(first, last uint64) {
		for index := first; index <= last; index++ {
			covered[index] = true
		}
	})
	err := image.Spans(r.log, 0, ^uint64(0), func(s queue.Span) {
		if kept[s.Index] = r.log[s.Index]; !covered[s.Index] {
			r.t.Fatalf("the image's ranges miss %+v", s)
		}
	})
	if err == nil {
		r.log = kept
		r.Machine, err = Restore(state, kept)
	}
	if err != nil {
		r.t.Fatalf("restart: %v", err)
	}
	r.Observe(AllEpochs)
}

func (r *replica) digest() string {
	r.t.Helper()
	digest, err := r.Image().Digest(r.log)
	if err != nil {
		r.t.Fatalf("digest: %v", err)
	}
	return digest
}

// A leader makes the entries that nodes and the cluster timer would.
type leader struct {
	index, term uint64
	now         int64
	sequences   map[uint64]uint64
}

func newLeader() *leader { return &leader{term: 1, now: 1_000_000, sequences: map[uint64]uint64{}} }

func (l *leader) stamp(data []byte) Entry {
	Stamp(data, l.now)
	l.index++
	return Entry{l.index, l.term, data}
}

func (l *leader) batch(epoch uint64, commands []byte) Entry {
	l.sequences[epoch]++
	return l.stamp(append(AppendEntryHeader(nil, epoch, l.sequences[epoch]), commands...))
}

func (l *leader) begin(m *Machine, node string) Entry {
	return l.stamp(ClusterEntry(&BeginEpoch{Profile: Profile{ID: node, Name: node}, Replaces: m.Member(node).Epoch}))
}
