package transport

import "io"

const (
	// leastInput is what an idle connection's input takes.
	leastInput = 2 << 10
	// mostInput is how much a busy connection reads at once.
	mostInput = 256 << 10
	// shrinkAfter is how many small reads in a row give a large buffer back.
	shrinkAfter = 64
)

// An Input buffers a socket, so that frames can be parsed in place. Its buffer
// grows only as data arrives, and shrinks when little does.
type Input struct {
	Source io.Reader
	// BeforeRead is called before each read, which may block.
	BeforeRead func() error

	buffer     []byte
	start, end int
	small      int
}

// Peek returns the next n bytes. They are valid until the next Peek.
func (in *Input) Peek(n int) ([]byte, error) {
	for in.end-in.start < n {
		if err := in.fill(n); err != nil {
			return nil, err
		}
	}
	return in.buffer[in.start : in.start+n : in.start+n], nil
}

// Discard skips bytes that Peek has returned.
func (in *Input) Discard(n int) { in.start += n }

// Shrink gives back a large buffer at the next read, for a connection that is idle.
func (in *Input) Shrink() { in.small = shrinkAfter }

func (in *Input) fill(need int) error {
	if in.BeforeRead != nil {
		if err := in.BeforeRead(); err != nil {
			return err
		}
	}
	unread, size := in.buffer[in.start:in.end], len(in.buffer)
	switch {
	case in.end == size && (size < mostInput || size < need):
		size = max(leastInput, 2*size)
	case in.small >= shrinkAfter && need <= leastInput:
		size = leastInput
	}
	if size != len(in.buffer) {
		in.buffer, in.small = make([]byte, size), 0
		in.start, in.end = 0, copy(in.buffer, unread)
	} else if in.start > 0 && (len(unread) < leastInput || in.start+need > size) {
		in.start, in.end = 0, copy(in.buffer, unread)
	}
	n, err := in.Source.Read(in.buffer[in.end:])
	if in.end += n; n < leastInput/2 {
		in.small++
	} else {
		in.small = 0
	}
	if n > 0 {
		return nil
	}
	return err
}
