package broker

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// Limits bounds what a client may send. Each is named after its setting.
type Limits struct {
	MaxMessageSize     int64
	MaxHeaderSize      int64
	MaxTransactionSize int64
	MaxTableNesting    int
	MaxChannels        int
	HandshakeTimeout   time.Duration
}

// Options configures a Broker.
type Options struct {
	Limits Limits
	// DefaultDistributor is recorded in new exchanges that name none, unless it is empty.
	DefaultDistributor string
	Version            string
	Listeners          []Listener
	Logger             *slog.Logger
	// CertificateExpiry is nil without TLS.
	CertificateExpiry func() time.Time
	// Unprepared keeps clients out until Prepare has succeeded.
	Unprepared bool
	// Commander answers an admin command that came as a message.
	Commander func(*CommandMessage)
}

// A Broker serves one node's clients.
type Broker struct {
	Options
	node      *cluster.Node
	access    atomic.Pointer[access]
	passwords passwords
	lastID    atomic.Uint64
	watches   watches
	sampler   sampler
	prepared  atomic.Bool

	// These two belong to Applied.
	session *cluster.Session
	woken   []*Connection

	mu          sync.Mutex
	connections map[uint64]*Connection
	channels    map[uint64]*Channel
	closing     bool
	open        sync.WaitGroup
}

// New returns the broker of a node, which is to be started with it as its listener.
func New(node *cluster.Node, options Options) *Broker {
	b := &Broker{Options: options, node: node, connections: map[uint64]*Connection{}, channels: map[uint64]*Channel{}}
	b.passwords.init()
	b.servePeers()
	b.access.Store(&access{superseded: make(chan struct{})})
	return b
}

// Node returns the broker's node.
func (b *Broker) Node() *cluster.Node { return b.node }

// Connections returns this node's connections, without its one-off requests.
func (b *Broker) Connections() []*Connection {
	return slices.DeleteFunc(b.all(), func(c *Connection) bool { return c.caller.Connection == 0 })
}

func (b *Broker) all() []*Connection {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.connections))
}

func (b *Broker) abort(err *queue.Error, chosen func(*Connection) bool) {
	for _, c := range b.all() {
		if chosen(c) {
			c.Abort(err)
		}
	}
}

var errShuttingDown = queue.ConnectionForced.Errorf("the node is shutting down")

// Close refuses new clients and closes the present ones, who first get the
// answers to what they have already sent. It waits for that until ctx ends.
func (b *Broker) Close(ctx context.Context) {
	b.mu.Lock()
	b.closing = true
	b.mu.Unlock()
	for _, c := range b.all() {
		go c.closeWith(errShuttingDown)
	}
	closed := make(chan struct{})
	go func() {
		b.open.Wait()
		close(closed)
	}()
	select {
	case <-closed:
	case <-ctx.Done():
		b.abort(errShuttingDown, func(*Connection) bool { return true })
	}
}

// catchUp returns once this node has applied all that was committed before the call.
func (b *Broker) catchUp(ctx context.Context, s *cluster.Session) *queue.Error {
	if s.Read(func(*fsm.Machine) bool { return true }) {
		return nil
	}
	return probe(ctx, s)
}

// Probe returns once the cluster has committed an entry, which a read need not.
func (b *Broker) Probe(ctx context.Context) *queue.Error {
	s, err := b.awaitSession(ctx)
	if err != nil {
		return err
	}
	return probe(ctx, s)
}

func probe(ctx context.Context, s *cluster.Session) *queue.Error {
	sequence := s.Append(fsm.MaxFraming, func(batch []byte) []byte { return fsm.AppendCommand(batch, 0, fsm.Caller{}, &fsm.Sync{}) })
	return inDoubt(s.Wait(ctx, sequence))
}
