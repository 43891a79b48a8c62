package cluster

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/sluicemq/sluice/cluster/disk"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// Config is how a node is to run.
type Config struct {
	// Name is what people call the node.
	Name    string
	DataDir string
	// Key is the cluster key. Without it the node is alone, and opens no port.
	Key string
	// The addresses to listen on, and those by which other nodes reach them.
	ClusterAddress, AdvertiseCluster string
	GossipAddress, AdvertiseGossip   string
	// Join lists gossip addresses.
	Join []string
	// BootstrapExpect is how many fresh nodes form a cluster. With 0 this one only joins.
	BootstrapExpect int
	// ElectionTimeout is Raft's heartbeat and election timeout.
	ElectionTimeout time.Duration
	// DiskFreeLimit is the free space below which publishers are blocked.
	DiskFreeLimit int64
	// Development and Administrator go into the node's fsm.BeginEpoch.
	Development   bool
	Administrator *fsm.User

	Logger *slog.Logger
	// Fatal ends the process, or starts it again if the error is ErrRestart: the
	// node's disk or state cannot be trusted. It must not return.
	Fatal func(error)

	// WrapDir, SegmentSize and Wall let tests put in their own file system, a
	// smaller scale of storage, and their own wall clock.
	WrapDir     func(disk.Dir) disk.Dir
	SegmentSize int
	Wall        func() time.Time
	// Dial, unless nil, lets a test come between this node and the others' cluster addresses.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// A Listener is the part of a node that serves clients.
type Listener interface {
	// Applied takes what an entry gave. It is called with the machine locked,
	// and must not block or call View. The session is nil if there is none.
	Applied(m *fsm.Machine, s *Session, output *fsm.Output)
	// Pinned visits the spans of the effects, and of the reads made in a View,
	// that it has not finished with.
	Pinned(visit func(queue.Span))
}
