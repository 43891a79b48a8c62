package cluster

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/backup"
	"github.com/sluicemq/sluice/cluster/store"
	"github.com/sluicemq/sluice/fsm"
)

// Rebuilt describes the cluster of one node that Restore or Recover has made.
// The node takes its name and address from the settings that it is started with.
type Rebuilt struct {
	Cluster string
	// Index is the last of the former cluster's entries that it has, and
	// TimeMillis the Unix time of the last command.
	Index      uint64
	TimeMillis int64
	Queues     int
	Messages   int64
	// FormerMembers counts the nodes that the former cluster had.
	FormerMembers int

	// Damaged is set if the data was. LostEntries counts the entries after Index
	// that had to be left out, and LostMessages the unreadable messages by queue.
	Damaged      bool
	LostEntries  uint64
	LostMessages map[string]int
}

// withDirectory runs work on a locked data directory in which nothing is half done.
func withDirectory(path string, work func() error) error {
	lock, err := store.Lock(path)
	if err != nil {
		return err
	}
	if err = store.Settle(path); err == nil {
		err = work()
	}
	return errors.Join(err, lock.Close())
}

// CheckRestorable refuses a data directory that is in use for other data.
func CheckRestorable(path string) error {
	if store.HasData(path) {
		return fmt.Errorf("%s already holds a node's data; restore into an empty directory", path)
	}
	return nil
}

// Restore makes a new cluster from a backup, in a data directory that has no data.
func Restore(path string, file io.Reader) (result Rebuilt, err error) {
	fill := func(s *store.Store) error {
		var sink raft.SnapshotSink
		header, err := backup.Read(file, func(h backup.Header) (_ io.Writer, err error) {
			sink, err = s.Create(raft.SnapshotVersionMax, h.Index, h.Term, raft.Configuration{}, 0, nil)
			return sink, err
		})
		if err != nil && sink != nil {
			return errors.Join(err, sink.Cancel())
		} else if err != nil {
			return err
		}
		if err := sink.Close(); err != nil {
			return err
		}
		return result.refound(s, header.Index, header.Term)
	}
	err = withDirectory(path, func() error {
		if err := CheckRestorable(path); err != nil {
			return err
		}
		return store.Rebuild(path, fill)
	})
	return result, err
}

// Recover makes a new cluster from all that can be read in one node's data
// directory, whether or not it was committed. It calls begin with the bytes that
// it will read, and what that returns as it reads them.
func Recover(path string, begin func(total int64) (progress func(bytes int))) (result Rebuilt, err error) {
	if !store.HasData(path) {
		return result, fmt.Errorf("%s holds no data to recover", path)
	}
	err = withDirectory(path, func() error {
		salvage, err := store.OpenSalvage(path)
		if err != nil {
			return fmt.Errorf("nothing can be recovered from %s: %w", path, err)
		}
		index, term := salvage.Index, salvage.Term
		if salvage.State != nil && index == 0 {
			m, err := fsm.Restore(salvage.State, nil)
			if err != nil {
				return err
			}
			index, term = m.Index, m.Term
		}
		result = Rebuilt{Damaged: salvage.Damaged, LostMessages: map[string]int{}}
		return store.Rebuild(path, func(s *store.Store) error {
			if err := salvage.CopyTo(s, index, term, begin(salvage.Size)); err != nil {
				return err
			}
			if last, _ := s.LastIndex(); last == 0 && salvage.State == nil {
				return fmt.Errorf("nothing can be recovered from %s: its snapshot, or the start of its log, is lost; use another node or a backup", path)
			}
			err := result.refound(s, index, term)
			result.LostEntries = max(salvage.Last, result.Index) - result.Index
			return err
		})
	})
	return result, err
}

// replay returns the state after the log that follows the snapshot at index. It
// ends the log before an entry that needs a message which is damaged.
func replay(s *store.Store, index, term uint64) (m *fsm.Machine, last, lastTerm uint64, err error) {
	state, err := s.State()
	if m = fsm.New(s.NewReader()); state != nil {
		m, err = fsm.Restore(state, s.NewReader())
	}
	end, _ := s.LastIndex()
	entry := raft.Log{Index: index, Term: term}
	for err == nil && entry.Index < end {
		if err = s.GetLog(entry.Index+1, &entry); err != nil || entry.Type != raft.LogCommand {
			continue
		}
		if _, err = m.Apply(fsm.Entry{Index: entry.Index, Term: entry.Term, Data: entry.Data}); unreadable(err) {
			if err = s.DeleteRange(entry.Index, end); err == nil {
				return replay(s, index, term)
			}
		}
	}
	return m, entry.Index, entry.Term, err
}

func unreadable(err error) bool {
	return errors.Is(err, store.ErrGone) || errors.As(err, new(*store.Damage))
}

// refound turns what the store holds into the first snapshot of a new cluster,
// and drops the log, so that the nodes which join all start from that.
func (r *Rebuilt) refound(s *store.Store, snapshotIndex, snapshotTerm uint64) error {
	m, last, lastTerm, err := replay(s, snapshotIndex, snapshotTerm)
	if err != nil {
		return err
	}
	r.Cluster, r.Index, r.TimeMillis = clusterID([]string{rand.Text()}), last, m.Now
	for range m.Members() {
		r.FormerMembers++
	}
	index, term := last+1, lastTerm+1
	if err := r.release(m, s, index, term); unreadable(err) {
		return fmt.Errorf("a queue's index cannot be read (%w); use another node or a backup", err)
	} else if err != nil {
		return err
	}
	for v := range m.Vhosts() {
		for q := range v.Queues() {
			r.Queues, r.Messages = r.Queues+1, r.Messages+q.Live.Count
		}
	}
	self := raft.Server{ID: raft.ServerID(s.Identity().ID), Address: Peer{}.raftAddress()}
	if err := s.Append([]*raft.Log{{Index: index, Term: term, Type: raft.LogNoop}}); err != nil {
		return err
	}
	sink, _ := s.Create(raft.SnapshotVersionMax, index, term, raft.Configuration{Servers: []raft.Server{self}}, index, nil)
	image := m.Image()
	if err := sink.(*store.Sink).Save(index, image.Encode); err != nil {
		return err
	}
	return cmp.Or(s.Collect(index, index+1, &capture{image: image}, store.Quick), s.SetUint64(currentTermKey, term), s.SetCluster(r.Cluster))
}

// release ends the former cluster's hold on the state. When recovering, it also
// drops the messages that cannot be read: first, since releasing may read some.
func (r *Rebuilt) release(m *fsm.Machine, s *store.Store, index, term uint64) (err error) {
	lost, held := func(q *fsm.Queue) { r.LostMessages[q.String()]++ }, false
	if r.LostMessages != nil {
		held, err = m.DropUnreadable(s.NewReader(), lost)
	}
	if err == nil {
		err = m.Refound(index, term)
	}
	if err == nil && held {
		_, err = m.DropUnreadable(s.NewReader(), lost)
	}
	return err
}
