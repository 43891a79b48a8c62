// Package transport accepts AMQP connections, and hands each to the protocol
// that its header names. The protocols are in the packages below it.
package transport

import (
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// A Header is the first eight bytes that an AMQP client sends.
type Header [8]byte

// A Protocol serves a connection whose header has been read, and which must
// finish its handshake by the deadline. It returns when the connection is over.
type Protocol func(socket net.Conn, header Header, deadline time.Time)

// Protocols says who serves which header. A client that sends another is told
// Preferred, as AMQP asks, and disconnected.
type Protocols struct {
	ByHeader         map[Header]Protocol
	Preferred        Header
	HandshakeTimeout time.Duration
}

// Accept runs serve for each connection, and closes it afterwards. It returns
// once the listener is closed and every connection is over.
func Accept(listener net.Listener, serve func(net.Conn)) {
	var serving sync.WaitGroup
	defer serving.Wait()
	for {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors, until a client leaves
			continue
		}
		serving.Go(func() {
			defer func() { _ = socket.Close() }()
			serve(socket)
		})
	}
}

// Serve serves one connection.
func (p *Protocols) Serve(socket net.Conn) {
	deadline := time.Now().Add(p.HandshakeTimeout)
	_ = socket.SetDeadline(deadline)
	var header Header
	if _, err := io.ReadFull(socket, header[:]); err != nil {
		return
	}
	if serve := p.ByHeader[header]; serve != nil {
		serve(socket, header, deadline)
	} else if _, err := socket.Write(p.Preferred[:]); err == nil {
		Linger(socket)
	}
}

// lingerTime is how long a client has to read our last words.
const lingerTime = time.Second

// Linger ends our side of a connection, and discards what the client still
// sends. Closing with unread input would reset it, and could lose what we wrote.
func Linger(socket net.Conn) {
	_ = socket.SetDeadline(time.Now().Add(lingerTime))
	if half, ok := socket.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
	_, _ = io.Copy(io.Discard, socket)
}
