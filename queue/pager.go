package queue

// cachedPages bounds the stored pages whose rows are in memory, to about 8 MiB.
// Past it the page that was loaded first is dropped.
const cachedPages = 512

// A Pager reads stored pages and message heads for the indexes that share it.
// If a read fails it panics, for Catch to recover.
type Pager struct {
	reader BlobReader
	loaded [cachedPages]*page
	next   int
}

// NewPager returns a pager that reads from reader.
func NewPager(reader BlobReader) *Pager { return &Pager{reader: reader} }

// Head returns a message's head, valid until the pager's next use.
func (pg *Pager) Head(m *Message) Head { return must(m.ReadHead(pg.reader)) }

func (pg *Pager) load(p *page) {
	must(p, p.decode(must(pg.reader.ReadBlob(p.stored))))
	if old := pg.loaded[pg.next]; old != nil && old != p {
		old.rows, old.notes = nil, nil
	}
	pg.loaded[pg.next] = p
	pg.next = (pg.next + 1) % cachedPages
}

// Blob returns the data of a stored blob. It is valid until the next read.
func (pg *Pager) Blob(span Span) []byte { return must(pg.reader.ReadBlob(span)) }

// readFailure unwinds to Catch. A state machine that cannot read its own
// storage cannot go on, so no caller in between has anything to decide.
type readFailure struct{ err error }

// Catch, when deferred, turns a failed read by a Pager into *err.
func Catch(err *error) {
	switch failure := recover().(type) {
	case nil:
	case readFailure:
		*err = failure.err
	default:
		panic(failure)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(readFailure{err})
	}
	return value
}
