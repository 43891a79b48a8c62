package amqp091

import (
	"errors"
	"net"
	"os"
	"time"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
	"github.com/sluicemq/sluice/transport"
	"github.com/sluicemq/sluice/transport/broker"
)

// Header is what an AMQP 0-9-1 client opens with.
var Header = transport.Header{'A', 'M', 'Q', 'P', 0, 0, 9, 1}

// errClosed ends the reading of a connection that the client has closed in good order.
var errClosed = errors.New("closed by the client")

type connection struct {
	broker *broker.Broker
	conn   *broker.Connection
	socket net.Conn

	notifyCancel, notifyBlocked bool

	// These belong to the goroutine that reads.
	in       transport.Input
	channels map[uint16]*channel
	last     *channel
	// cause is the method being handled, which an error names.
	cause method

	// These belong to the goroutine that writes, once the handshake is over.
	out          writer
	acknowledged []*channel
}

// Protocol returns the server of AMQP 0-9-1 connections.
func Protocol(b *broker.Broker) transport.Protocol {
	return func(socket net.Conn, _ transport.Header, deadline time.Time) {
		c := &connection{broker: b, socket: socket, channels: map[uint16]*channel{}}
		c.in.Source, c.out.Socket, c.out.frameMax = socket, socket, mostFrameMax
		err := transport.Handshake(socket, deadline, b.Limits.HandshakeTimeout, c.handshake)
		if err == nil {
			err = c.serve()
		}
		c.finish(err)
	}
}

// serve runs the connection, and returns why it ended.
func (c *connection) serve() error {
	heartbeat := c.conn.Client.Heartbeat
	if heartbeat > 0 {
		transport.KeepAlive(c.conn, &c.out.Output, heartbeat/2, func() { c.out.begin(frameHeartbeat, 0).end() })
	}
	aborted, err := transport.Serve(c.socket, &c.in, c.conn, c, 2*heartbeat, c.read)
	if aborted != nil {
		c.cause = 0
		return aborted
	}
	return err
}

// finish says the last word, once nothing else uses the socket.
func (c *connection) finish(reason error) {
	_ = c.socket.SetDeadline(time.Now().Add(transport.CloseTimeout))
	var refusal *queue.Error
	switch {
	case errors.Is(reason, errClosed):
		c.out.method(0, connectionCloseOk).end()
	case errors.As(reason, &refusal):
		c.out.close(0, connectionClose, refusal, c.cause)
	default:
		return
	}
	if c.out.Flush() != nil {
		return
	}
	if refusal != nil && refusal.Code != queue.ConnectionForced {
		c.broker.Logger.Info("closed a client's connection", "client", c.socket.RemoteAddr().String(), "reason", refusal.Error())
	}
	for refusal != nil && refusal.Code != queue.FrameError {
		f, err := readFrame(&c.in, mostFrameMax)
		r := wire.NewReader(f.payload)
		if m := method(r.Uint32()); err != nil || f.kind == frameMethod && (m == connectionClose || m == connectionCloseOk) {
			if m == connectionClose { // the closes have crossed
				c.out.method(0, connectionCloseOk).end()
				_ = c.out.Flush()
			}
			break
		}
	}
	transport.Linger(c.socket)
}

// Flush implements broker.Sink.
func (c *connection) Flush() error {
	for _, ch := range c.acknowledged {
		ch.sendAck()
	}
	clear(c.acknowledged)
	c.acknowledged = c.acknowledged[:0]
	return c.out.Flush()
}

// Blocked implements broker.Sink.
func (c *connection) Blocked(reason string) {
	switch {
	case !c.notifyBlocked:
	case reason == "":
		c.out.method(0, connectionUnblocked).end()
	default:
		c.out.method(0, connectionBlocked).text(reason).end()
	}
}

func (c *connection) read() error {
	for {
		f, err := readFrame(&c.in, c.conn.Client.FrameMax)
		if errors.Is(err, os.ErrDeadlineExceeded) && c.conn.Context().Err() == nil {
			c.broker.Logger.Info("a client has missed its heartbeats", "client", c.conn.Client.Remote)
		}
		if err != nil {
			c.cause = 0
			return err
		}
		if err := c.handle(f); err != nil {
			return err
		}
	}
}

func (c *connection) handle(f frame) error {
	a := arguments{wire.NewReader(f.payload)}
	if f.kind == frameMethod {
		c.cause = method(a.Uint32())
	}
	if f.channel == 0 {
		return c.handleOwn(f.kind)
	}
	if c.last == nil || c.last.number != f.channel {
		c.last = c.channels[f.channel]
	}
	var err *queue.Error
	if c.last == nil {
		err = c.open(f)
	} else {
		err = c.last.handle(f.kind, &a)
	}
	if err != nil {
		return err
	}
	return nil
}

func (c *connection) handleOwn(kind byte) error {
	switch {
	case kind == frameHeartbeat:
		c.in.Shrink()
	case kind != frameMethod:
		return queue.UnexpectedFrame.Errorf("content cannot be sent on channel 0")
	case c.cause == connectionClose:
		return errClosed
	case c.cause == updateSecret: // a password needs no renewal
		c.conn.Post(func() { c.out.method(0, updateSecretOk).end() })
	case c.cause == connectionBlocked || c.cause == connectionUnblocked:
	case c.cause>>16 == classConnection:
		return queue.CommandInvalid.Errorf("unexpected method %s on an open connection", c.cause)
	default:
		return queue.ChannelError.Errorf("method %s cannot be sent on channel 0", c.cause)
	}
	return nil
}

// open handles a frame on a channel that is not open.
func (c *connection) open(f frame) *queue.Error {
	switch {
	case f.kind == frameMethod && c.cause == channelCloseOk: // to a close of ours that crossed the client's
	case f.kind != frameMethod || c.cause != channelOpen:
		return queue.ChannelError.Errorf("expected 'channel.open' on channel %d", f.channel)
	case int(f.channel) > c.conn.Client.MaxChannels:
		return queue.NotAllowed.Errorf("channel %d is above the negotiated channel_max of %d (max-channels)", f.channel, c.conn.Client.MaxChannels)
	default:
		ch := &channel{connection: c, number: f.channel}
		ch.inner = c.conn.Channel(int(f.channel), ch, true)
		c.channels[f.channel] = ch
		c.conn.Post(func() { ch.reply(channelOpenOk).long(0).end() })
	}
	return nil
}
