package queue

// A Row is what a queue's index holds of one message. It never changes.
type Row struct {
	// Ref is where the head's blob starts.
	Ref
	// HeadSize is the size of the encoded head. BodySize is that of the body,
	// whose blob follows the head's unless it is Chunked.
	HeadSize, BodySize uint32
	// Expiry and NotBefore are 0 where the message has no such time.
	Enqueued, Expiry, NotBefore int64
	// Group is a hash of the message's group key, or 0.
	Group uint64
	// HeaderSize is the size of the properties, which Qpid's limits count.
	HeaderSize uint32
	Priority   uint8
	Chunked    bool
}

// Head returns the blob of the message's head.
func (r *Row) Head() Span { return Span{r.Ref, BlobOverhead + r.HeadSize} }

// Body returns the blob of a body that is not Chunked.
func (r *Row) Body() Span {
	return Span{Ref{r.Index, r.Head().End()}, BlobOverhead + r.BodySize}
}

// Size returns the size of the row's message.
func (r *Row) Size() Size { return Size{1, int64(r.BodySize), int64(r.HeaderSize)} }

// Expired reports whether the message's time to live has run out.
func (r *Row) Expired(now int64) bool { return r.Expiry != 0 && r.Expiry <= now }

// A Message is a row and its encoded Notes: all that is needed to read a
// message from the log.
type Message struct {
	Row
	Notes []byte
}

// Spans visits the places in the log that the message needs.
func (m *Message) Spans(visit func(Span)) {
	if !m.Chunked {
		visit(Span{m.Ref, m.Body().End() - m.Offset})
		return
	}
	visit(m.Head())
	for _, chunk := range ParseNotes(m.Notes).Chunks {
		visit(chunk)
	}
}

// ReadHead returns the head that consumers see. It is valid until the
// reader's next use.
func (m *Message) ReadHead(reader BlobReader) (head Head, err error) {
	data, err := reader.ReadBlob(m.Head())
	if err != nil {
		return head, err
	}
	if err = head.Parse(data); err == nil && m.Notes != nil {
		notes := ParseNotes(m.Notes)
		notes.Annotate(&head)
	}
	return head, err
}

// ReadBody passes the body to write, in one piece or several.
func (m *Message) ReadBody(reader BlobReader, write func([]byte)) error {
	return m.ReadBodyPart(reader, 0, m.BodySize, write)
}

// ReadBodyPart is ReadBody for the bytes from start up to end. It reads only
// the chunks that hold them.
func (m *Message) ReadBodyPart(reader BlobReader, start, end uint32, write func([]byte)) error {
	pieces := []Span{m.Body()}
	if m.Chunked {
		pieces = ParseNotes(m.Notes).Chunks
	}
	var from, to uint32
	for _, piece := range pieces {
		if from, to = to, to+piece.Length-BlobOverhead; to < start || from > end {
			continue
		}
		data, err := reader.ReadBlob(piece)
		if err != nil {
			return err
		}
		write(data[max(from, start)-from : min(to, end)-from])
	}
	return nil
}
