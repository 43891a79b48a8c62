package store

import (
	"errors"
	"slices"

	"github.com/sluicemq/sluice/queue"
)

// ErrGone reports a span that the store does not have: nothing kept it, or a
// snapshot from the leader has replaced the state that referred to it.
var ErrGone = errors.New("the message is no longer stored on this node")

// readAhead is how much of an entry a Reader takes from a file at once.
const readAhead = 64 << 10

// locate runs read on the record that holds a span. The file cannot be removed
// or recycled meanwhile.
func (s *Store) locate(span queue.Span, read func(*fileInfo, *openFile, extent) error) error {
	s.filesMu.RLock()
	defer s.filesMu.RUnlock()
	defer s.reading.begin().end()
	files := s.manifest.Load().Files
	i := fileAt(files, span.Index)
	if i == len(files) || files[i].First > span.Index {
		return ErrGone
	}
	return s.withFile(&files[i], func(f *openFile) error {
		e, ok := findExtent(f.extents, span)
		if !ok {
			return ErrGone
		}
		return read(&files[i], f, e)
	})
}

// A Reader reads blobs for one goroutine. It keeps the part of the log around
// the last one, because the next is usually there too.
type Reader struct {
	store  *Store
	at     queue.Ref
	window []byte
	// source is the file that the window came from, or 0 if it never left
	// memory and so needs no check.
	source uint64
	buffer []byte
}

// NewReader returns a reader of the store.
func (s *Store) NewReader() *Reader { return &Reader{store: s} }

// Release lets go of the reader's memory, for when it will be idle.
func (r *Reader) Release() { *r = Reader{store: r.store} }

func (r *Reader) covers(span queue.Span) bool {
	return span.Index == r.at.Index && span.Offset >= r.at.Offset && int(span.End()-r.at.Offset) <= len(r.window)
}

// ReadBlob implements queue.BlobReader.
func (r *Reader) ReadBlob(span queue.Span) ([]byte, error) {
	if !r.covers(span) {
		if err := r.fill(span); err != nil {
			return nil, err
		}
	}
	blob := r.window[span.Offset-r.at.Offset:][:span.Length]
	if r.source == 0 {
		return blob[queue.BlobOverhead:], nil
	}
	data, ok := queue.OpenBlob(blob)
	if !ok {
		return nil, r.store.failed(damaged("log segment %s is damaged in entry %d", dataName(r.source), span.Index&^pageSpace))
	}
	return data, nil
}

func (r *Reader) fill(span queue.Span) error {
	r.window = nil
	if recent, ok := r.store.recentRecord(span.Index); ok {
		if r.at, r.window, r.source = recent.Ref, recent.data, 0; !r.covers(span) {
			return ErrGone
		}
		return nil
	}
	err := r.store.locate(span, func(_ *fileInfo, f *openFile, e extent) error {
		size := int(min(max(span.Length, readAhead), e.End()-span.Offset))
		r.buffer = slices.Grow(r.buffer[:0], size)[:size]
		r.at, r.source = span.Ref, f.serial
		return readFull(f, dataName(f.serial), r.buffer, int64(e.at+headerSize+span.Offset-e.Offset))
	})
	if err == nil {
		r.window = r.buffer
	} else if !errors.Is(err, ErrGone) {
		return r.store.failed(err)
	}
	return err
}
