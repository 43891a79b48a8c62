package fsm

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// An Image is the state at one log index. It can be used from another
// goroutine while the machine goes on.
//
// Capturing only copies, in the order of the maps, so that it holds up the
// machine as briefly as it can. Sorting is left to whoever uses the image.
type Image struct {
	head imageHead
	// records has every queue, and queues has those with an image of their own.
	records []queueRecord
	queues  []*queueImage
	sorted  bool
}

// A queueRecord has one of its two images.
type queueRecord struct {
	id      uint64
	own     *queueImage
	resting *restingImage
}

// imageHead is the first record of a snapshot. One record for each queue follows.
type imageHead struct {
	Format   int
	Counters Counters
	Members  []Member
	Users    []*User
	Vhosts   []vhostImage
	Epochs   []epochImage
	Queues   int
}

type vhostImage struct {
	VhostState
	Exchanges []ExchangeDefinition
	Bindings  *bindingsImage // nil if there are none
	Policies  []Policy       `codec:",omitempty"`
}

// A bindingsImage is shared by images until the vhost's bindings change, since
// sorting and packing a great many would be most of the work of every snapshot.
type bindingsImage struct {
	wire.Constant[[]*queue.Binding]
	sorted sync.Once
}

func (v *Vhost) imageBindings() *bindingsImage {
	if v.imaged == nil && len(v.bindings) > 0 {
		v.imaged = &bindingsImage{}
		v.imaged.Value = slices.Collect(v.Bindings())
	}
	return v.imaged
}

type queueImage struct {
	State  QueueState
	Vhost  string
	Index  queue.IndexImage
	Takers []takerImage `codec:",omitempty"`
	// Line holds the serials of the takers that are in line.
	Line      []uint64 `codec:",omitempty"`
	Groups    []group  `codec:",omitempty"`
	Sightings []byte   `codec:",omitempty"`
	seen      [][]sighting
}

type takerImage struct {
	Serial  uint64
	Cursors []uint64 `codec:",omitempty"`
}

type epochImage struct {
	State    epochState
	Channels []channelImage
}

type channelImage struct {
	ID        uint64
	State     channelState
	Consumers []consumerImage `codec:",omitempty"`
	Holds     []holdImage     `codec:",omitempty"`
}

type consumerImage struct {
	State ConsumerState
	Queue uint64
}

// A holdImage has 0 for a queue that is gone, and for a consumer that is.
type holdImage struct {
	_struct         struct{} `codec:",toarray"` //nolint:unused // read by the codec
	State           holdState
	Queue, Consumer uint64
}

// Image captures the state. Like Apply, it must have the machine to itself.
func (m *Machine) Image() *Image { return m.image(func(*Queue) *restingImage { return nil }) }

// Snapshot is a quicker Image, which has no Digest.
func (m *Machine) Snapshot() *Image { return m.image((*Queue).restingImage) }

func (m *Machine) image(resting func(*Queue) *restingImage) *Image {
	head := imageHead{Format: FormatVersion, Counters: m.Counters, Users: slices.Collect(m.Users()), Queues: len(m.queues)}
	for member := range m.Members() {
		head.Members = append(head.Members, *member)
	}
	for v := range m.Vhosts() {
		image := vhostImage{Bindings: v.imageBindings(), VhostState: v.VhostState, Policies: slices.Collect(v.Policies())}
		for _, x := range v.exchanges {
			image.Exchanges = append(image.Exchanges, x.ExchangeDefinition)
		}
		head.Vhosts = append(head.Vhosts, image)
	}
	for e := range inOrder(m.epochs) {
		image := epochImage{State: e.epochState}
		for ch := range inOrder(e.channels) {
			image.Channels = append(image.Channels, ch.image())
		}
		head.Epochs = append(head.Epochs, image)
	}
	image := &Image{head: head, records: make([]queueRecord, 0, len(m.queues))}
	for id, q := range m.queues {
		record := queueRecord{id: id, resting: resting(q)}
		if record.resting == nil {
			record.own = q.image()
			image.queues = append(image.queues, record.own)
		}
		image.records = append(image.records, record)
	}
	return image
}

func (q *Queue) image() *queueImage {
	image := &queueImage{State: q.QueueState, Vhost: q.vhost.Name, Index: q.Image()}
	for _, t := range q.takers {
		image.Takers = append(image.Takers, takerImage{t.consumer.Serial, slices.Clone(t.cursors)})
	}
	for _, t := range q.line {
		image.Line = append(image.Line, t.consumer.Serial)
	}
	if len(q.groups) > 0 {
		image.Groups = slices.Collect(maps.Values(q.groups))
	}
	if q.seen != nil {
		image.seen = q.seen.capture()
	}
	return image
}

func (ch *channel) image() channelImage {
	image := channelImage{ID: ch.channelID, State: ch.channelState}
	for c := range inOrder(ch.consumers) {
		image.Consumers = append(image.Consumers, consumerImage{c.ConsumerState, c.queue.ID})
	}
	for _, h := range ch.holds {
		if h.queue == nil {
			continue
		}
		held := holdImage{State: h.holdState}
		if !h.queue.gone {
			held.Queue = h.queue.ID
		}
		if h.consumer != nil && h.consumer.queue != nil {
			held.Consumer = h.consumer.Serial
		}
		image.Holds = append(image.Holds, held)
	}
	return image
}

// Counters returns the counters as they were at the image's index.
func (image *Image) Counters() Counters { return image.head.Counters }

func (image *Image) sort() {
	if image.sorted {
		return
	}
	image.sorted = true
	for _, v := range image.head.Vhosts {
		slices.SortFunc(v.Exchanges, func(a, b ExchangeDefinition) int { return cmp.Compare(a.Name, b.Name) })
		if b := v.Bindings; b != nil {
			b.sorted.Do(func() { slices.SortFunc(b.Value, (*queue.Binding).Compare) })
		}
	}
	slices.SortFunc(image.records, func(a, b queueRecord) int { return cmp.Compare(a.id, b.id) })
	for _, q := range image.queues {
		slices.SortFunc(q.Groups, func(a, b group) int { return cmp.Compare(a.Key, b.Key) })
		q.Sightings, q.seen = encodeSightings(q.seen), nil
	}
}

// Digest returns a hash that is equal on replicas at the same index. It must
// not be called after Encode.
func (image *Image) Digest(reader queue.BlobReader) (string, error) {
	image.sort()
	hash := sha256.New()
	hash.Write(wire.Pack(&image.head))
	for _, record := range image.records {
		hash.Write(wire.Pack(record.own))
		if err := record.own.Index.Hash(reader, hash); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// Encode returns the snapshot. Full index pages are not in it: each is passed
// once to store, as a blob, and is referred to from then on.
func (image *Image) Encode(store func(blob []byte) queue.Span) []byte {
	image.sort()
	packed := append(make([][]byte, 0, 1+len(image.records)), wire.Pack(&image.head))
	size := len(packed[0])
	for i, record := range image.records {
		if record.own == nil {
			packed = append(packed, record.resting.packed().record)
		} else {
			record.own.Index.Store(store)
			packed = append(packed, wire.Pack(record.own))
		}
		size += len(packed[i+1])
	}
	out := make([]byte, 0, size+len(packed)*binary.MaxVarintLen32)
	for _, record := range packed {
		out = wire.AppendCounted(out, record)
	}
	return out
}

// Evict frees the machine's memory of the pages that Encode stored. Call it once
// they can be read back, and while the machine is not in use.
func (image *Image) Evict() {
	for _, q := range image.queues {
		q.Index.Evict()
	}
}

// Ranges visits ranges of log indexes that together cover all that the encoded
// image refers to. It reads nothing.
func (image *Image) Ranges(visit func(first, last uint64)) {
	image.listedSpans(func(s queue.Span) { visit(s.Index, s.Index) })
	for _, q := range image.queues {
		for i := range q.Index.Pages {
			visit(q.Index.Pages[i].MinIndex, q.Index.Pages[i].MaxIndex)
		}
	}
}

// Spans visits, perhaps more than once, each span with an index from first to
// last that the encoded image refers to.
func (image *Image) Spans(reader queue.BlobReader, first, last uint64, visit func(queue.Span)) error {
	within := func(s queue.Span) {
		if first <= s.Index && s.Index <= last {
			visit(s)
		}
	}
	image.listedSpans(within)
	overlaps := func(p *queue.PageSummary) bool { return p.MinIndex <= last && first <= p.MaxIndex }
	for _, q := range image.queues {
		if err := q.Index.Messages(reader, overlaps, func(m *queue.Message) { m.Spans(within) }); err != nil {
			return err
		}
	}
	return nil
}

// listedSpans visits the spans that need no page to be read: those of resting
// queues, the stored pages themselves, and what channels have staged.
func (image *Image) listedSpans(visit func(queue.Span)) {
	for _, record := range image.records {
		if record.resting != nil {
			for _, span := range record.resting.packed().spans {
				visit(span)
			}
		}
	}
	for _, q := range image.queues {
		for i := range q.Index.Pages {
			if stored := q.Index.Pages[i].Stored; stored != nil {
				visit(*stored)
			}
		}
	}
	for _, e := range image.head.Epochs {
		for _, ch := range e.Channels {
			for _, chunk := range ch.State.Chunks {
				visit(chunk)
			}
			for _, s := range ch.State.Transaction {
				if s.Settlement == nil {
					s.Message.Spans(visit)
				}
			}
		}
	}
}
