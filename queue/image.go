package queue

import (
	"cmp"
	"hash/maphash"
	"io"
	"maps"
	"slices"
)

// An IndexImage is an index at one moment, as a snapshot holds it. It can be
// used while the index goes on changing.
type IndexImage struct {
	Totals
	Pages       []PageImage `codec:",omitempty"`
	LiveSet     []byte      `codec:",omitempty"`
	DelayedSet  []byte      `codec:",omitempty"`
	Redelivered []byte      `codec:",omitempty"`
	ReadySets   [][]byte    `codec:",omitempty"`
	Retries     []Retry     `codec:",omitempty"`
}

// A PageImage is a page whose rows are either Stored or Inline. Which of the
// two is up to each node, and is no part of the replicated state.
type PageImage struct {
	PageSummary
	Stored *Span  `codec:",omitempty"`
	Inline []byte `codec:",omitempty"`

	captured page
	origin   *page
}

// Image captures the index. It shares the rows, which never change, and marks
// their pages, so the index must not be in use.
func (ix *Index) Image() IndexImage {
	image := IndexImage{
		Totals: ix.Totals, LiveSet: ix.live.encode(), DelayedSet: ix.delayed.encode(), Redelivered: ix.redelivered.encode(),
	}
	if len(ix.retries) > 0 {
		image.Retries = slices.SortedFunc(maps.Values(ix.retries), func(a, b Retry) int { return cmp.Compare(a.Position, b.Position) })
	}
	for i := range ix.ready {
		image.ReadySets = append(image.ReadySets, ix.ready[i].encode())
	}
	image.Pages = make([]PageImage, len(ix.pages))
	for i, p := range ix.pages {
		p.imaged = true
		image.Pages[i] = PageImage{PageSummary: p.PageSummary, captured: *p, origin: p}
	}
	return image
}

// Short reports whether the index is a page or two that are not full, with no
// retries. Its image then holds all its rows, and is the same on every node.
func (ix *Index) Short() bool {
	return len(ix.pages) <= 2 && len(ix.retries) == 0 &&
		!slices.ContainsFunc(ix.pages, func(p *page) bool { return p.stored.Length > 0 || p.full() })
}

// Fingerprint hashes what tells a Short index's image from its earlier ones. The
// rows need no hashing: they never change, and End counts them.
func (ix *Index) Fingerprint(h *maphash.Hash) {
	maphash.WriteComparable(h, ix.Totals)
	maphash.WriteComparable(h, [2]int{len(ix.pages), len(ix.ready)})
	for _, p := range ix.pages {
		maphash.WriteComparable(h, p.PageSummary)
	}
	write := func(s *Set) {
		maphash.WriteComparable(h, len(s.blocks))
		for _, b := range s.blocks {
			maphash.WriteComparable(h, b)
		}
	}
	write(&ix.live)
	write(&ix.delayed)
	write(&ix.redelivered)
	for i := range ix.ready {
		write(&ix.ready[i])
	}
}

// Store prepares the image for encoding. It passes each full page that is not
// yet stored to store, as a blob, and puts the other rows inline.
func (image *IndexImage) Store(store func(blob []byte) Span) {
	for i := range image.Pages {
		p := &image.Pages[i]
		if p.captured.stored.Length == 0 && p.captured.full() {
			p.captured.stored = store(AppendBlob(nil, p.captured.encode()))
		}
		if p.captured.stored.Length > 0 {
			p.Stored, p.captured.rows, p.captured.notes = &p.captured.stored, nil, nil
		} else {
			p.Inline = p.captured.encode()
		}
	}
}

// Evict drops from the live index the rows of the pages that Store stored.
// Call it once they can be read back, and while the index is not in use.
func (image *IndexImage) Evict() {
	for i := range image.Pages {
		if p := &image.Pages[i]; p.Stored != nil && p.origin.stored.Length == 0 {
			p.origin.stored, p.origin.rows, p.origin.notes = *p.Stored, nil, nil
		}
	}
}

// Restore returns the index that a decoded image describes.
func (image *IndexImage) Restore(pager *Pager) (Index, error) {
	ix := Index{
		Totals: image.Totals, pager: pager,
		live: decodeSet(image.LiveSet), delayed: decodeSet(image.DelayedSet), redelivered: decodeSet(image.Redelivered),
	}
	for _, set := range image.ReadySets {
		ix.ready = append(ix.ready, decodeSet(set))
	}
	if len(image.Retries) > 0 {
		ix.retries = make(map[uint64]Retry, len(image.Retries))
	}
	for _, retry := range image.Retries {
		ix.retries[retry.Position] = retry
	}
	for i := range image.Pages {
		from := &image.Pages[i]
		p := &page{PageSummary: from.PageSummary}
		if from.Stored != nil {
			p.stored = *from.Stored
		} else if err := p.decode(from.Inline); err != nil {
			return ix, err
		}
		p.Deadline = 0
		ix.setDeadline(p, from.Deadline)
		ix.pages = append(ix.pages, p)
	}
	return ix, nil
}

// Messages visits the live messages of the pages that wanted accepts.
func (image *IndexImage) Messages(reader BlobReader, wanted func(*PageSummary) bool, visit func(*Message)) error {
	live := decodeSet(image.LiveSet)
	var m Message
	for i := range image.Pages {
		if !wanted(&image.Pages[i].PageSummary) {
			continue
		}
		p := image.Pages[i].captured
		if p.rows == nil {
			data, err := reader.ReadBlob(p.stored)
			if err == nil {
				err = p.decode(data)
			}
			if err != nil {
				return err
			}
		}
		for position := p.First; position < p.First+uint64(len(p.rows)); position++ {
			if live.Has(position) {
				p.get(position, &m)
				visit(&m)
			}
		}
	}
	return nil
}

// Hash writes the live rows. With the encoding of an image that has not been
// through Store, they are all that replicas must agree on.
func (image *IndexImage) Hash(reader BlobReader, hash io.Writer) error {
	var row []byte
	return image.Messages(reader, func(*PageSummary) bool { return true }, func(m *Message) {
		row = appendRow(row[:0], m, &Row{})
		_, _ = hash.Write(row)
	})
}
