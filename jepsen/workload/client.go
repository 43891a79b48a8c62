package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/history"
	"github.com/sluicemq/sluice/jepsen/rig"
)

// patience is how long after its spell a client still waits for an answer. It
// outlasts a node's own wait for a majority, so that late answers are seen.
const patience = 15 * time.Second

// A client is one spell of a worker, on one node.
type client struct {
	*Load
	node   *rig.Node
	random *rand.Rand
	// active ends when the client should finish, and alive when it gives up.
	active, alive context.Context
	socket        *net.TCPConn
	conn          *amqp.Connection
}

func (l *Load) spell(ctx context.Context, node *rig.Node, random *rand.Rand, length time.Duration, work worker) error {
	active, finish := context.WithTimeout(ctx, length)
	defer finish()
	alive, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	context.AfterFunc(active, func() {
		rig.Sleep(alive, patience)
		giveUp()
	})
	c := &client{Load: l, node: node, random: random, active: active, alive: alive}
	err := work(c)
	if err == nil && c.conn != nil {
		_ = c.conn.Close()
	}
	if surprising(err) {
		l.history.Problemf("%s answered a client with: %v", node.Name, err)
	}
	return err
}

// surprising reports whether an error is the broker's, and is one that no fault explains.
func surprising(err error) bool {
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		return refusal.Server && refusal.Code != amqp.ConnectionForced
	}
	status := rig.StatusOf(err)
	return status != 0 && status != http.StatusServiceUnavailable || surprisingAMQP10(err)
}

func refusedWith(err error, code int) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && refusal.Server && refusal.Code == code
}

func notFound(err error) bool {
	return rig.StatusOf(err) == http.StatusNotFound || refusedWith(err, amqp.NotFound)
}

// pause waits between operations, and reports whether to go on.
func (c *client) pause() bool {
	rig.Sleep(c.active, time.Duration(c.random.Int64N(int64(2*c.options.Pace)+1)))
	return c.active.Err() == nil
}

func (c *client) chance(oneIn int) bool { return c.random.IntN(oneIn) == 0 }

// begin starts an operation, whose outcome is unknown until end says otherwise.
func (c *client) begin() history.Op {
	now := c.history.Now()
	return history.Op{Node: c.node.Name, Start: now, End: now, Outcome: history.Unknown}
}

func (c *client) end(op *history.Op, err error) {
	if op.End = c.history.Now(); err == nil {
		op.Outcome = history.OK
	}
}

// dial returns a socket that is closed when the client gives up.
func (c *client) dial(network, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(c.alive, network, address)
	if err == nil {
		c.socket = socket.(*net.TCPConn)
		context.AfterFunc(c.alive, func() { _ = socket.Close() })
	}
	return socket, err
}

// A channel is an AMQP 0-9-1 channel, with its number in the history.
type channel struct {
	*amqp.Channel
	id     int64
	closed chan *amqp.Error
}

func (c *client) channel() (_ *channel, err error) {
	if c.conn == nil {
		conn, err := amqp.DialConfig(c.node.URL(), amqp.Config{Dial: c.dial, Heartbeat: time.Minute})
		if err != nil {
			return nil, err
		}
		c.conn = conn
	}
	ch := &channel{id: c.lastChannel.Add(1), closed: make(chan *amqp.Error, 1)}
	if ch.Channel, err = c.conn.Channel(); err != nil {
		return nil, err
	}
	ch.NotifyClose(ch.closed)
	return ch, nil
}

// failure says why a channel has closed.
func (ch *channel) failure() error {
	if err := <-ch.closed; err != nil {
		return err
	}
	return net.ErrClosed
}

// explain replaces the library's error for a closed channel by the broker's.
func (ch *channel) explain(err error) error {
	if errors.Is(err, amqp.ErrClosed) && ch.IsClosed() {
		return ch.failure()
	}
	return err
}

// barrier returns once all that the channel has sent is committed, which also
// shows that the cluster had not given up its node when it was called.
func (ch *channel) barrier(queue string) error {
	_, err := ch.QueueDeclarePassive(queue, true, false, false, false, nil)
	return ch.explain(err)
}

// request asks the HTTP API about a queue.
func (c *client) request(method, queue, rest string, body []byte, reply any) error {
	return c.node.Call(c.alive, method, rig.QueuePath(queue)+rest, body, reply)
}
