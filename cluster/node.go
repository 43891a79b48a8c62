package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/beat"
	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/cluster/store"
	"github.com/sluicemq/sluice/fsm"
)

const (
	// maxAppendEntries, with the cap on an entry, bounds an append to about 10 MiB.
	maxAppendEntries = 32
	// commitTimeout is how soon a follower hears of a commit that none of its
	// clients waits for. The others are announced at once.
	commitTimeout = 250 * time.Millisecond
	// heartbeatSixteenths is the gap between heartbeats as a share of the election
	// timeout. At the default it divides the beat of the node's other work.
	heartbeatSixteenths = 5
)

// A Node is one member of a cluster.
type Node struct {
	config    Config
	log       *slog.Logger
	id        string
	lock      *os.File
	store     *store.Store
	network   *peer.Network
	transport *peer.Transport
	gossip    *gossip
	listener  Listener
	// raftNode is nil until NewRaft has returned, although that starts its goroutines.
	raftNode atomic.Pointer[raft.Raft]

	mu      sync.Mutex // guards machine, reader and configuration
	machine *fsm.Machine
	reader  *store.Reader
	// configuration is the last that has been applied.
	configuration raft.Configuration
	// reading is held during Session.Read.
	reading sync.Mutex
	// replayed is the last index that the log held at the start.
	replayed uint64
	applied  atomic.Uint64
	// advanced is signalled, under mu, when applied rises.
	advanced sync.Cond

	clock     clock
	timer     clusterTimer
	digests   digests
	directory directory
	session   atomic.Pointer[Session]
	leader    atomic.Pointer[leadership]
	proposals *peer.Mailbox[[]byte]
	diskLow   atomic.Bool
	stopping  atomic.Bool
	snapshots snapshotter
	stats     Stats
	standing  standing
	repair    repair

	// Each of these has a token when its goroutine has work.
	unsynced, epochChanged, membershipChanged, diskFilled chan struct{}

	lifetime context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Open opens the data directory and loads the state. Start does the rest.
func Open(config Config) (_ *Node, err error) {
	n := &Node{
		config: config, log: config.Logger, proposals: peer.NewMailbox[[]byte](),
		unsynced: make(chan struct{}, 1), epochChanged: make(chan struct{}, 1), membershipChanged: make(chan struct{}, 1),
		diskFilled: make(chan struct{}, 1),
	}
	n.lifetime, n.stop = context.WithCancel(context.Background())
	n.timer.changed, n.snapshots.wanted = make(chan struct{}, 1), make(chan struct{}, 1)
	n.advanced.L = &n.mu
	n.leader.Store(&leadership{since: time.Now()})
	if config.Wall == nil {
		n.config.Wall = time.Now
	}
	n.config.SegmentSize = cmp.Or(config.SegmentSize, store.DefaultSegmentSize)
	var credentials *peer.Credentials
	if config.Key != "" {
		if credentials, err = peer.NewCredentials(config.Key); err != nil {
			return nil, err
		}
	}
	if n.lock, err = store.Lock(config.DataDir); err != nil {
		return nil, err
	}
	if err := n.openOrSetAside(); err != nil {
		return nil, errors.Join(err, n.lock.Close())
	}
	n.id = n.store.Identity().ID
	n.replayed, _ = n.store.LastIndex()
	n.network = peer.NewNetwork(n.id, func() string { return n.store.Identity().Cluster }, credentials)
	if config.Dial != nil {
		n.network.Dial = config.Dial
	}
	if credentials != nil {
		n.gossip = &gossip{node: n, key: credentials.GossipKey}
	}
	return n, nil
}

// load replaces the machine with the snapshot's.
func (n *Node) load() error {
	state, err := n.store.State()
	if err != nil {
		return err
	}
	n.reader = n.store.NewReader()
	if n.machine = fsm.New(n.reader); state != nil {
		if n.machine, err = fsm.Restore(state, n.reader); err != nil {
			return fmt.Errorf("load the snapshot: %w", err)
		}
		snapshots, _ := n.store.List()
		n.applied.Store(snapshots[0].Index)
		n.configuration = snapshots[0].Configuration
	}
	n.clock.observe(n.machine.Now, n.machine.Term)
	n.timer.set(n.machine.Due())
	n.snapshots.taken(n.machine.Counters, 0)
	return nil
}

// Start joins the node to its cluster. After an error, call Close.
func (n *Node) Start(listener Listener) error {
	n.listener = listener
	timeout := n.config.ElectionTimeout
	n.transport = peer.NewTransport(n.network, peer.Options{
		Address: n.self().raftAddress(), Log: n.store, Locate: n.Locate, Replicates: n.replicates, Proposed: n.submit,
		HeartbeatGap: timeout * heartbeatSixteenths / 16, Term: func() uint64 { return n.raft().CurrentTerm() },
	})
	settings := raft.DefaultConfig()
	settings.LocalID, settings.Logger = raft.ServerID(n.id), n.raftLogger()
	settings.HeartbeatTimeout, settings.ElectionTimeout, settings.LeaderLeaseTimeout = timeout, timeout, timeout
	settings.CommitTimeout, settings.MaxAppendEntries, settings.BatchApplyCh = commitTimeout, maxAppendEntries, true
	settings.NoSnapshotRestoreOnStart, settings.NoLegacyTelemetry, settings.ShutdownOnRemove = true, true, false
	// Raft counts entries, so the snapshotter decides on snapshots and compaction, by bytes.
	settings.SnapshotThreshold, settings.TrailingLogs, settings.SnapshotInterval = math.MaxUint64, math.MaxUint64, time.Hour
	r, err := raft.NewRaft(settings, (*replica)(n), raftLog{n.store, n}, n.store, n.store, n.transport)
	if err != nil {
		return fmt.Errorf("start Raft: %w", err)
	}
	n.raftNode.Store(r)
	if n.gossip == nil && len(n.Peers()) > 1 {
		return errors.New("the data directory belongs to a cluster of several nodes: set SLUICE_CLUSTER_KEY")
	}
	n.serveMembership()
	n.serveChanges()
	digestService.Handle(n.network, n.awaitDigest)
	frontierService.Handle(n.network, n.frontier)
	if n.gossip != nil {
		socket, err := new(net.ListenConfig).Listen(n.lifetime, "tcp", n.config.ClusterAddress)
		if err != nil {
			return fmt.Errorf("listen on cluster-addr: %w", err)
		}
		n.network.Serve(socket)
		if err := n.gossip.start(); err != nil {
			return err
		}
	}
	for _, loop := range []func(){
		n.watchLeader, n.syncLog, n.submitProposals, n.runTimer, n.runEpochs, n.runSnapshots, n.runMembership, n.supervise, n.runScrub,
	} {
		n.running.Go(loop)
	}
	return nil
}

func (n *Node) raft() *raft.Raft { return n.raftNode.Load() }

// raftLogger shows Raft's own log only when debugging: it reports each failed
// heartbeat as an error, and this package logs what an operator needs.
func (n *Node) raftLogger() hclog.Logger {
	if !n.log.Enabled(n.lifetime, slog.LevelDebug) {
		return hclog.New(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	}
	return hclog.FromStandardLogger(slog.NewLogLogger(n.log.Handler(), slog.LevelDebug), &hclog.LoggerOptions{Name: "raft", Level: hclog.Debug})
}

// every runs step at once, then after each interval or token, until the node stops.
func (n *Node) every(interval time.Duration, wake <-chan struct{}, step func()) {
	step()
	beat.Every(interval, wake, n.lifetime.Done(), step)
}

// leaveTimeout bounds each step of leaving, which may find no majority.
const leaveTimeout = 2 * time.Second

// Close ends the node's epoch, hands over leadership, and closes the data directory.
func (n *Node) Close() error {
	n.stopping.Store(true)
	r := n.raft()
	if r != nil {
		n.leave()
	}
	n.stop()
	if n.gossip != nil {
		n.gossip.close()
	}
	var stopped raft.Future
	if r != nil {
		stopped = r.Shutdown()
	}
	n.network.Close()
	if r != nil {
		_ = stopped.Error()
	}
	n.running.Wait()
	return errors.Join(n.store.Close(), n.lock.Close())
}

func (n *Node) leave() {
	if s := n.Session(); s != nil && n.leader.Load().id != "" {
		ctx, cancel := context.WithTimeout(n.lifetime, leaveTimeout)
		defer cancel()
		_ = s.Wait(ctx, s.Flush())
		n.propose(fsm.ClusterEntry(&fsm.EndEpoch{Epoch: s.Epoch}))
		select {
		case <-s.Done():
		case <-ctx.Done():
		}
	}
	n.endSession(n.Session(), "the node is shutting down")
	if n.raft().State() == raft.Leader {
		ctx, cancel := context.WithTimeout(n.lifetime, leaveTimeout)
		defer cancel()
		_ = n.handOver(ctx, "") // without it, the others hold an election
	}
}

// ID returns the node's Raft identity.
func (n *Node) ID() string { return n.id }

// Name returns what people call the node.
func (n *Node) Name() string { return n.config.Name }

// ClusterID returns the cluster's identity, or "" before the node has one.
func (n *Node) ClusterID() string { return n.store.Identity().Cluster }

// Network returns the node's way to ask other nodes, and to answer them.
func (n *Node) Network() *peer.Network { return n.network }

// NewReader returns a reader of messages, whose spans the Listener must pin.
func (n *Node) NewReader() *store.Reader { return n.store.NewReader() }

// Ready reports whether the node is a caught-up voter that can commit.
func (n *Node) Ready() bool {
	self, member := n.peer(n.id)
	return member && self.Voter && self.Name == n.config.Name && n.Session() != nil && n.leader.Load().id != "" &&
		!n.stopping.Load() && n.store.Stalled() <= peer.MaxStall
}
