package transport

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

// Serve runs a connection after its handshake: read on this goroutine, and the
// sink's callbacks on another. Reading fails once the client has been silent for
// silence, unless that is 0. Serve returns when neither goroutine uses the
// socket, with why read ended, and the broker's reason if it ended the connection.
func Serve(socket net.Conn, in *Input, conn *broker.Connection, sink broker.Sink, silence time.Duration, read func() error) (aborted *queue.Error, err error) {
	ctx, writer := conn.Context(), &closingSink{Sink: sink, socket: socket}
	defer context.AfterFunc(ctx, func() {
		_ = socket.SetReadDeadline(time.Now())
		writer.hurry()
	})()
	in.BeforeRead = func() error {
		conn.Flush()
		if silence > 0 {
			_ = socket.SetReadDeadline(time.Now().Add(silence))
		}
		return ctx.Err()
	}
	ran := make(chan *queue.Error, 1)
	go func() { ran <- conn.Run(writer) }()

	err = read()
	in.BeforeRead = nil
	writer.ending.Store(true)
	writer.hurry()
	conn.Close()
	return <-ran, err
}

// A closingSink gives each write CloseTimeout to finish, once reading has stopped.
type closingSink struct {
	broker.Sink
	socket net.Conn
	ending atomic.Bool
}

func (s *closingSink) hurry() { _ = s.socket.SetWriteDeadline(time.Now().Add(CloseTimeout)) }

func (s *closingSink) Flush() error {
	if s.ending.Load() {
		s.hurry()
	}
	return s.Sink.Flush()
}

// KeepAlive has the connection's writer call beat after each interval in which
// nothing else has been written to out.
func KeepAlive(conn *broker.Connection, out *Output, interval time.Duration, beat func()) {
	written := func() int64 { return out.Written + int64(len(out.Buffer)) }
	last := int64(-1)
	var look func()
	look = func() {
		if written() == last {
			beat()
		}
		last = written()
		time.AfterFunc(interval, func() { conn.Post(look) })
	}
	conn.Post(look)
}
