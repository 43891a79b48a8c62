package peer

import (
	"bufio"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"
)

// A frame is a kind, a 32-bit length and a payload.
type frameKind byte

const (
	kindHello frameKind = iota + 1
	kindReply
	kindRefusal
	kindCall
	kindAppend
	kindSnapshot
	kindProposal
	kindCommit
)

const (
	frameHeaderSize = 5
	// maxFrameSize is far above any append. A larger frame closes the connection.
	maxFrameSize = 256 << 20
	// keptBufferSize is the most that a connection keeps of its read buffer.
	keptBufferSize = 4 << 20
	socketBuffer   = 256 << 10
	tlsRecordSize  = 16 << 10
)

// A Refusal is an error that the other node answered with.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// gathering lets many TLS records go out, and come in, with one system call.
type gathering struct {
	net.Conn
	in  *bufio.Reader
	out *bufio.Writer // nil during the handshake
}

func (g *gathering) Read(into []byte) (int, error) { return g.in.Read(into) }

func (g *gathering) Write(data []byte) (int, error) {
	if g.out == nil {
		return g.Conn.Write(data)
	}
	return g.out.Write(data)
}

// A conn carries frames over TLS. One goroutine uses it at a time.
type conn struct {
	socket *gathering
	tls    *tls.Conn
	out    *bufio.Writer
	header [frameHeaderSize]byte
	buffer []byte
}

func handshake(socket net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config, deadline time.Time) (*conn, error) {
	c := &conn{socket: &gathering{Conn: socket, in: bufio.NewReaderSize(socket, tlsRecordSize)}}
	c.tls = side(c.socket, config)
	c.deadline(deadline)
	if err := c.tls.Handshake(); err != nil {
		c.close()
		return nil, err
	}
	// Only a peer that has proved itself gets the large buffers.
	c.socket.in = bufio.NewReaderSize(c.socket.in, socketBuffer)
	c.socket.out, c.out = bufio.NewWriterSize(socket, socketBuffer), bufio.NewWriterSize(c.tls, tlsRecordSize)
	return c, nil
}

func (c *conn) close() { _ = c.socket.Close() }

func (c *conn) deadline(at time.Time) { _ = c.socket.SetDeadline(at) }

// begin starts a frame, whose payload the caller writes to c.out.
func (c *conn) begin(kind frameKind, size int) {
	_, _ = c.out.Write(binary.BigEndian.AppendUint32(append(c.out.AvailableBuffer(), byte(kind)), uint32(size)))
}

func (c *conn) write(kind frameKind, payload []byte) {
	c.begin(kind, len(payload))
	_, _ = c.out.Write(payload)
}

// flush also reports the errors of the writes before it.
func (c *conn) flush() error {
	if err := c.out.Flush(); err != nil {
		return err
	}
	return c.socket.out.Flush()
}

// read returns the next frame. Its payload is valid until the next read.
func (c *conn) read() (frameKind, []byte, error) {
	if _, err := io.ReadFull(c.tls, c.header[:]); err != nil {
		return 0, nil, err
	}
	kind, size := frameKind(c.header[0]), int(binary.BigEndian.Uint32(c.header[1:]))
	if size > maxFrameSize {
		return 0, nil, fmt.Errorf("a frame of %d bytes is too large", size)
	}
	var payload []byte
	if kind == kindProposal || size > keptBufferSize { // Raft keeps a proposal
		payload = make([]byte, size)
	} else {
		c.buffer = slices.Grow(c.buffer[:0], size)
		payload = c.buffer[:size]
	}
	_, err := io.ReadFull(c.tls, payload)
	return kind, payload, err
}

// await sends what has been written, and reads the reply.
func (c *conn) await() ([]byte, error) {
	if err := c.flush(); err != nil {
		return nil, err
	}
	kind, payload, err := c.read()
	if err == nil && kind != kindReply {
		err = Refusal(payload)
	}
	return payload, err
}

func (c *conn) answer(payload []byte, err error) error {
	if err != nil {
		c.write(kindRefusal, []byte(err.Error()))
	} else {
		c.write(kindReply, payload)
	}
	return c.flush()
}
