package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/cluster/store"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

// Client describes the other end of a connection, for operators.
type Client struct {
	Protocol, Mechanism   string
	Local, Remote         string
	TLS                   bool
	Properties            field.Table
	Heartbeat             time.Duration
	FrameMax, MaxChannels int
}

// A Connection is one client's link to one vhost. Its methods, and those of its
// channels, may be called from any goroutine.
type Connection struct {
	Identity Identity
	Client   Client
	ID       uint64
	Opened   time.Time

	broker  *Broker
	session *cluster.Session
	caller  fsm.Caller
	ctx     context.Context
	cancel  context.CancelCauseFunc
	// waitingCommands counts its admin commands that wait for messages.
	waitingCommands atomic.Int64

	// sendMu keeps the connection's commands in order. It is taken before mu.
	sendMu sync.Mutex
	sending

	mu       sync.Mutex
	channels map[uint64]*Channel
	outbox
	pins []queue.Span

	// These belong to the goroutine that handles events.
	reader   *store.Reader
	message  Message
	drained  []*Consumer
	finished bool
	sink     Sink
}

// Connect opens a connection. The caller must then call Run.
func (b *Broker) Connect(ctx context.Context, id Identity, vhost string, client Client) (*Connection, *queue.Error) {
	s, err := b.awaitSession(ctx)
	if err != nil {
		return nil, err
	}
	// The vhost or the permission may have come through another node a moment ago.
	if err = id.Enter(vhost); err != nil && b.catchUp(ctx, s) == nil {
		err = id.Enter(vhost)
	}
	if err != nil {
		return nil, err
	}
	c := b.newConnection(context.WithoutCancel(ctx), s, id, vhost)
	c.Client, c.caller.Connection = client, c.ID
	return c, b.register(c)
}

func (b *Broker) newConnection(ctx context.Context, s *cluster.Session, id Identity, vhost string) *Connection {
	c := &Connection{
		Identity: id, ID: b.lastID.Add(1), Opened: time.Now(), broker: b, session: s,
		caller: fsm.Caller{Vhost: vhost, User: id.Name}, channels: map[uint64]*Channel{}, reader: b.node.NewReader(),
	}
	c.ready, c.room = make(chan struct{}, 1), make(chan struct{}, 1)
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	return c
}

func (b *Broker) register(c *Connection) *queue.Error {
	b.mu.Lock()
	defer b.mu.Unlock()
	err := c.session.Err()
	if b.closing {
		err = errShuttingDown
	}
	if err != nil {
		c.Abort(err)
		return err
	}
	b.connections[c.ID] = c
	c.Post(c.reviewAccess) // a right may have gone since it was checked
	b.open.Add(1)
	return nil
}

// Vhost returns the connection's virtual host.
func (c *Connection) Vhost() string { return c.caller.Vhost }

// Context ends when the connection is aborted or has closed.
func (c *Connection) Context() context.Context { return c.ctx }

// Channels returns the connection's open channels.
func (c *Connection) Channels() []*Channel {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.channels))
}

// Abort ends the connection at once, by the broker's decision. Run returns err.
func (c *Connection) Abort(err *queue.Error) { c.cancel(err) }

// inDoubt turns the end of a wait into the error that leaves its outcome open.
func inDoubt(err error) *queue.Error {
	var refusal *queue.Error
	if err == nil || errors.As(err, &refusal) {
		return refusal
	}
	return queue.ConnectionForced.Errorf("the request ended before its outcome was known: %v", err)
}

// Close releases all that the connection holds, after what it has already sent.
// Run returns when that has been committed.
func (c *Connection) Close() { c.closeWith(nil) }

func (c *Connection) closeWith(reason *queue.Error) {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	if c.closed {
		return
	}
	for _, ch := range c.Channels() {
		ch.close(nil)
	}
	last := c.newChannel(nil, false)
	last.sequence = c.sequence
	finish := func(*fsm.Reply) {
		if c.finished = true; reason != nil {
			c.Abort(reason)
		}
	}
	if c.owns {
		last.send(&fsm.CloseConnection{}, request{done: finish})
	} else {
		last.after(finish)
	}
	c.closed = true
	c.session.Flush()
}

// release is the end of every connection.
func (c *Connection) release() {
	c.cancel(queue.ConnectionForced.Errorf("the connection has closed"))
	c.Close()
	b := c.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, ch := range c.Channels() {
		delete(b.channels, ch.ID)
	}
	delete(b.connections, c.ID)
	b.open.Done()
}

// reviewAccess applies a change of users or permissions to a running connection.
func (c *Connection) reviewAccess() {
	if c.expelIfBarred(); c.ctx.Err() == nil {
		for _, ch := range c.Channels() {
			ch.reviewConsumers()
		}
	}
}

func (c *Connection) expelIfBarred() {
	switch _, permitted := c.Identity.Permission(c.Vhost()); {
	case c.Identity.user() == nil:
		c.Abort(queue.ConnectionForced.Errorf("user '%s' is deleted", c.Identity.Name))
	case !permitted && c.caller.Connection != 0:
		c.Abort(queue.ConnectionForced.Errorf("vhost '%s' is deleted, or closed to user '%s'", c.Vhost(), c.Identity.Name))
	}
}
