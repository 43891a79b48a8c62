package cluster

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/cluster/store"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// raftLog is the store as Raft's log. With other voters, nothing can commit
// without an acknowledgement, which the transport holds back until this node
// has synced; so the leader's write overlaps the sending.
type raftLog struct {
	*store.Store
	node *Node
}

func (l raftLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l raftLog) StoreLogs(entries []*raft.Log) error {
	if err := l.Append(entries); err != nil {
		return err
	}
	r := l.node.raft()
	wait := r == nil || l.node.voters() < 2
	for _, entry := range entries {
		wait = wait || entry.Type == raft.LogConfiguration // it may leave this node the only voter
	}
	if wait {
		return l.Sync(entries[len(entries)-1].Index)
	}
	if r.State() == raft.Leader {
		peer.Signal(l.node.unsynced)
	}
	return nil
}

func (n *Node) syncLog() {
	for {
		select {
		case <-n.unsynced:
			term := n.leader.Load().term
			last, _ := n.store.LastIndex()
			if n.store.Sync(last) == nil { // a failure is fatal, and has been reported
				n.announceStored(last, term)
			}
		case <-n.lifetime.Done():
			return
		}
	}
}

// announceStored lets a follower that makes a majority with this node decide for
// itself that an entry is committed. This node began to lead in term before it
// synced the entry, so while that term lasts nothing can have replaced it.
func (n *Node) announceStored(index, term uint64) {
	var entry raft.Log
	if n.store.GetLog(index, &entry) != nil || entry.Type != raft.LogCommand || entry.Term != term || n.raft().CurrentTerm() != term {
		return
	}
	for _, partner := range majorityPartners(n.servers(), raft.ServerID(n.id)) {
		n.transport.AnnounceStored(partner, index, term)
	}
}

// majorityPartners returns the voters any one of which makes a majority with self.
func majorityPartners(servers []raft.Server, self raft.ServerID) (partners []string) {
	votes := false
	for _, server := range servers {
		if server.Suffrage != raft.Voter {
			continue
		} else if server.ID == self {
			votes = true
		} else {
			partners = append(partners, string(server.ID))
		}
	}
	if !votes || len(partners) > 2 {
		return nil
	}
	return partners
}

// replica is the node as Raft's state machine.
type replica Node

func (r *replica) Apply(entry *raft.Log) any {
	(*Node)(r).apply(entry)
	return nil
}

// StoreConfiguration makes Raft count a configuration as applied, without which
// it would refuse a snapshot until another command came.
func (r *replica) StoreConfiguration(index uint64, configuration raft.Configuration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if index > r.applied.Load() {
		r.applied.Store(index)
		r.advanced.Broadcast()
		r.configuration = configuration
	}
	peer.Signal(r.membershipChanged)
}

// Restore has nothing left to do: install did it as the snapshot was committed.
func (*replica) Restore(io.ReadCloser) error { return nil }

func (n *Node) apply(entry *raft.Log) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if entry.Index <= n.applied.Load() {
		return // it was queued before a snapshot was installed
	}
	m, session, access := n.machine, n.Session(), n.machine.AccessVersion
	output, err := m.Apply(fsm.Entry{Index: entry.Index, Term: entry.Term, Data: entry.Data})
	if err != nil {
		n.fatal(err)
	}
	n.applied.Store(entry.Index)
	defer n.advanced.Broadcast()
	if n.leader.Load().leads(entry.Term) {
		n.announce(entry, output)
	}
	n.clock.observe(m.Now, entry.Term)
	n.listener.Applied(m, session, output)
	if session != nil {
		if sequence, running := m.Sequence(session.Epoch); running {
			session.advance(sequence)
		} else {
			n.endSession(session, "the cluster gave this node up after losing contact with it")
		}
	}
	if m.AccessVersion != access {
		peer.Signal(n.epochChanged)
	}
	if output.Digest && entry.Index > n.replayed {
		n.digest(entry.Index, m.Image())
	}
	n.timer.set(m.Due())
	n.snapshots.note(&m.Counters, n.store.Logged(), n.config.SegmentSize)
}

// announce tells the followers whose clients wait for an entry that it is committed.
func (n *Node) announce(entry *raft.Log, output *fsm.Output) {
	concerned := output.Concerned
	if output.Digest {
		for _, p := range n.Peers() {
			concerned = append(concerned, p.ID)
		}
	}
	for _, id := range concerned {
		if id != n.id {
			n.transport.Announce(id, entry.Index, entry.Term)
		}
	}
}

// fatal stops the node. State that refers to a span which the store lacks is damaged.
func (n *Node) fatal(err error) {
	if errors.Is(err, store.ErrGone) {
		err = &store.Damage{Text: "the state refers to a message that is missing from the log"}
	}
	if damage := new(store.Damage); errors.As(err, &damage) {
		err = n.condemn(damage)
	}
	n.config.Fatal(err)
}

// View runs read on the state as this node has it, with the cluster's time. The
// log waits meanwhile, so read must be brief. To see all that has been
// committed, use Session.Read or wait for an fsm.Sync first.
func (n *Node) View(read func(m *fsm.Machine, now int64)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	err := func() (err error) {
		defer queue.Catch(&err)
		read(n.machine, max(n.machine.Now, n.clock.now()))
		return nil
	}()
	if err != nil {
		n.fatal(err)
	}
}

// ErrRestart asks for the process to be started again, as it was.
var ErrRestart = errors.New("the node must start again")

// install takes in the leader's snapshot. The effects of the entries that it
// skips are lost, so the node's clients must go.
func (n *Node) install(replace func() error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.endSession(n.Session(), "the node fell behind, and has had to copy the cluster's state")
	oldLast, _ := n.store.LastIndex()
	if err := replace(); err != nil {
		return err
	}
	if err := n.load(); err != nil {
		n.fatal(err)
	}
	n.advanced.Broadcast()
	n.snapshots.taken(n.machine.Counters, n.store.Logged())
	n.log.Info("installed a snapshot from the leader", "index", n.applied.Load())
	if oldLast > n.applied.Load() {
		n.fatal(fmt.Errorf("%w: a snapshot has replaced a longer log, whose end Raft still remembers", ErrRestart))
	}
	peer.Signal(n.epochChanged)
	return nil
}
