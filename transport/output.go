package transport

import (
	"net"
	"sync"
)

const (
	// outputSize is how much is gathered before it is written.
	outputSize = 128 << 10
	// directSize is the smallest piece that is written without being copied.
	directSize = 32 << 10
)

var outputs = sync.Pool{New: func() any {
	buffer := make([]byte, 0, outputSize+directSize)
	return &buffer
}}

// An Output buffers a socket. It has memory only between a write and the next
// Flush. After an error it discards everything, and Flush returns that error.
type Output struct {
	Socket net.Conn
	// Buffer is for the caller to append to, after Reserve.
	Buffer []byte
	// Written counts the bytes that the socket has taken.
	Written int64
	pooled  *[]byte
	err     error
}

// Reserve readies Buffer for a frame, writing out what it holds if that is much.
func (out *Output) Reserve() {
	if out.pooled == nil {
		out.pooled = outputs.Get().(*[]byte)
		out.Buffer = *out.pooled
	} else if len(out.Buffer) >= outputSize {
		out.write(nil)
	}
}

// Append adds a piece to Buffer, or writes both if the piece is large.
func (out *Output) Append(piece []byte) {
	if len(piece) < directSize {
		out.Buffer = append(out.Buffer, piece...)
	} else {
		out.write(piece)
	}
}

func (out *Output) write(piece []byte) {
	var n int
	switch {
	case out.err != nil:
	case piece == nil:
		n, out.err = out.Socket.Write(out.Buffer)
	default:
		_, out.err = (&net.Buffers{out.Buffer, piece}).WriteTo(out.Socket)
		n = len(out.Buffer) + len(piece)
	}
	out.Written += int64(n)
	out.Buffer = out.Buffer[:0]
}

// Flush writes what is left.
func (out *Output) Flush() error {
	if len(out.Buffer) > 0 {
		out.write(nil)
	}
	if out.pooled != nil {
		outputs.Put(out.pooled)
		out.pooled, out.Buffer = nil, nil
	}
	return out.err
}
