package amqp10

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
	"github.com/sluicemq/sluice/transport/amqp10/message"
	"github.com/sluicemq/sluice/transport/broker"
)

// A client opens with SASLHeader, and sends Header once it has logged in.
var (
	SASLHeader = transport.Header{'A', 'M', 'Q', 'P', 3, 1, 0, 0}
	Header     = transport.Header{'A', 'M', 'Q', 'P', 0, 1, 0, 0}
)

// errClosed ends the reading of a connection that the client has closed in good order.
var errClosed = errors.New("closed by the client")

type connection struct {
	broker      *broker.Broker
	conn        *broker.Connection
	socket      net.Conn
	idleTimeout time.Duration
	container   string

	// These belong to the goroutine that reads.
	in       transport.Input
	frame    frame
	sessions map[uint16]*session
	// control carries the commands that are no link's own.
	control         *broker.Channel
	channelCount    int
	transactions    map[string]*transaction
	lastTransaction uint64
	// gathering counts the messages whose frames are still arriving, and gathered is their size.
	gathering int
	gathered  int64
	sections  message.Sections
	converter message.Converter
	native    []byte

	// These belong to the goroutine that writes, once the handshake is over.
	out     writer
	encoder message.Encoder
	// accepting lists the sessions that have acceptances to send.
	accepting []*session
}

// Protocol returns the server of AMQP 1.0 connections, for both headers. It
// closes a connection that has been silent for idleTimeout.
func Protocol(b *broker.Broker, idleTimeout time.Duration) transport.Protocol {
	return func(socket net.Conn, header transport.Header, deadline time.Time) {
		c := &connection{broker: b, socket: socket, idleTimeout: idleTimeout, sessions: map[uint16]*session{}, transactions: map[string]*transaction{}}
		c.in.Source, c.out.Socket, c.out.frameSize = socket, socket, leastFrameSize
		err := transport.Handshake(socket, deadline, b.Limits.HandshakeTimeout, func(ctx context.Context) error { return c.handshake(ctx, header) })
		if late, ok := errors.AsType[*queue.Error](err); ok {
			err = refusal(late)
		} else if err == nil {
			err = c.serve()
		}
		c.finish(err)
	}
}

// serve runs the connection, and returns why it ended.
func (c *connection) serve() error {
	c.control = c.newChannel(unheard{})
	c.conn.Post(func() {}) // so that the open is sent
	if heartbeat := c.conn.Client.Heartbeat; heartbeat > 0 {
		transport.KeepAlive(c.conn, &c.out.Output, min(heartbeat/4, time.Minute), c.out.empty)
	}
	switch aborted, err := transport.Serve(c.socket, &c.in, c.conn, c, c.idleTimeout, c.read); {
	case c.out.tooSmall != nil:
		return c.out.tooSmall
	case aborted != nil:
		return refusal(aborted)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return resourceLimitExceeded.errorf("the client has sent nothing for %s (idle-timeout)", c.idleTimeout)
	default:
		return err
	}
}

// finish says the last word, once nothing else uses the socket.
func (c *connection) finish(reason error) {
	_ = c.socket.SetDeadline(time.Now().Add(transport.CloseTimeout))
	var f *fault
	if errors.Is(reason, errClosed) || errors.As(reason, &f) {
		c.sendAcceptances()
		f.write(c.out.begin(0, codec.Close))
		c.out.end()
	}
	if f != nil && f.condition != connectionForced {
		c.broker.Logger.Info("closed a client's connection", "client", c.socket.RemoteAddr().String(), "reason", f.Error())
	}
	if c.out.Flush() == nil {
		transport.Linger(c.socket)
	}
}

// Flush implements broker.Sink.
func (c *connection) Flush() error {
	c.sendAcceptances()
	if err := c.out.Flush(); err != nil || c.out.tooSmall == nil {
		return err
	}
	return c.out.tooSmall
}

func (c *connection) sendAcceptances() {
	for _, s := range c.accepting {
		s.sendAccepted()
	}
	clear(c.accepting)
	c.accepting = c.accepting[:0]
}

// Blocked implements broker.Sink. AMQP 1.0 has no word for it: the sends just wait.
func (*connection) Blocked(string) {}

func (c *connection) read() error {
	for {
		if err := c.frame.read(&c.in, frameAMQP); err != nil {
			return err
		}
		if c.frame.performative == codec.Close {
			return errClosed
		}
		if err := c.handle(&c.frame); err != nil {
			return err
		}
	}
}

// handle returns the faults that end the connection, and deals with the others.
func (c *connection) handle(f *frame) *fault {
	switch s := c.sessions[f.channel]; {
	case f.performative == codec.Undescribed:
		c.in.Shrink()
		return nil
	case f.performative < codec.Open || f.performative > codec.Close:
		return decodeError.errorf("unknown performative %#x", uint64(f.performative))
	case f.performative == codec.Open:
		return illegalState.errorf("the connection is already open")
	case s != nil:
		return s.handle(f)
	case f.performative != codec.Begin:
		return illegalState.errorf("channel %d has no session", f.channel)
	case int(f.channel) >= c.broker.Limits.MaxChannels:
		return framingError.errorf("channel %d is above the channel-max of %d (max-channels)", f.channel, c.broker.Limits.MaxChannels-1)
	}
	return c.begin(f)
}

// newChannel numbers channels in turn, which gives operators a name for each.
func (c *connection) newChannel(handler broker.Handler) *broker.Channel {
	c.channelCount++
	return c.conn.Channel(c.channelCount-1, handler, false)
}

// await sends a request, and blocks until the goroutine that writes has had its
// reply. By then that has handled the effects of all the connection's earlier requests.
func (c *connection) await(send func(done func(*fsm.Reply)) *queue.Error) (*fsm.Reply, *fault) {
	replies := make(chan *fsm.Reply, 1)
	if err := send(func(reply *fsm.Reply) { replies <- reply }); err != nil {
		return &fsm.Reply{}, refusal(err)
	}
	c.conn.Flush()
	select {
	case reply := <-replies:
		return reply, refusal(reply.Err)
	case <-c.conn.Context().Done():
		return &fsm.Reply{}, connectionForced.errorf("%v", context.Cause(c.conn.Context()))
	}
}

func (c *connection) doOn(ch *broker.Channel, command fsm.Command) (*fsm.Reply, *fault) {
	return c.await(func(done func(*fsm.Reply)) *queue.Error { return ch.Do(command, done) })
}

// do runs commands in turn, up to the first that is refused.
func (c *connection) do(commands ...fsm.Command) (err *fault) {
	for i := 0; i < len(commands) && err == nil; i++ {
		_, err = c.doOn(c.control, commands[i])
	}
	return err
}

// unheard is a broker.Handler to embed, for the callbacks that a channel has no cause to get.
type unheard struct{}

func (unheard) Deliver(*broker.Consumer, *broker.Message) {}
func (unheard) Confirmed(uint64)                          {}
func (unheard) Refused(*queue.Error)                      {}
func (unheard) Returned(*broker.Message, *queue.Error)    {}
func (unheard) Cancelled(*broker.Consumer)                {}
func (unheard) Drained(*broker.Consumer, uint64)          {}
func (unheard) Failed(*queue.Error, fsm.Cause)            {}
