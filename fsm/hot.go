package fsm

import (
	"encoding/binary"
	"math/bits"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// PublishFlags says how a publish is to be answered.
type PublishFlags uint8

// The flags of a publish.
const (
	// Confirm asks for its outcome.
	Confirm PublishFlags = 1 << iota
	// Mandatory asks for it back if no queue takes it.
	Mandatory
	// Strict makes a missing exchange fail the channel.
	Strict
	// Transactional stages it until Commit.
	Transactional
	// Chunked says that its body came ahead of it, by AppendChunk.
	Chunked
)

// A Publish enqueues a message on every queue that it routes to, or on none.
type Publish struct {
	Flags PublishFlags
	Vhost string
	// Keys are routing keys besides the head's: those of CC and BCC.
	Keys [][]byte
	// Head is an encoded queue.Head.
	Head []byte
	// Body is ignored if the publish is Chunked.
	Body []byte
}

func uvarintSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func (p *Publish) payloadSize() int {
	size := 2 + len(p.Vhost) + uvarintSize(len(p.Keys)) + uvarintSize(len(p.Head)) + queue.BlobOverhead + len(p.Head)
	for _, key := range p.Keys {
		size += 1 + len(key)
	}
	if p.Flags&Chunked == 0 {
		size += queue.BlobOverhead + len(p.Body)
	}
	return size
}

// MaxFraming bounds what a command takes beyond its payload, and the whole of
// a settlement or a grant of credit.
const MaxFraming = 64

// Size bounds the bytes that Append adds.
func (p *Publish) Size() int { return p.payloadSize() + MaxFraming }

// Append appends the command to a batch.
func (p *Publish) Append(dst []byte, channel uint64) []byte {
	dst = wire.AppendShort(append(appendFrame(dst, opPublish, channel, p.payloadSize()), byte(p.Flags)), p.Vhost)
	dst = binary.AppendUvarint(dst, uint64(len(p.Keys)))
	for _, key := range p.Keys {
		dst = wire.AppendShort(dst, key)
	}
	dst = queue.AppendBlob(binary.AppendUvarint(dst, uint64(len(p.Head))), p.Head)
	if p.Flags&Chunked == 0 {
		dst = queue.AppendBlob(dst, p.Body)
	}
	return dst
}

// AppendChunk appends a part of the body of the channel's next publish.
func AppendChunk(dst []byte, channel uint64, part []byte) []byte {
	return queue.AppendBlob(appendFrame(dst, opChunk, channel, queue.BlobOverhead+len(part)), part)
}

// Outcome is what becomes of a settled message.
type Outcome uint8

// The outcomes.
const (
	Ack Outcome = iota
	Requeue
	// Reject dead-letters the message, or drops it.
	Reject
	// Release requeues a message that its holder did not try to process. That
	// costs it no backoff, and does not count against a delivery limit.
	Release
)

func (o Outcome) requeues() bool { return o == Requeue || o == Release }

// A Settlement settles the tags from First to Last, each of which must be
// held. With First 0 it settles whichever are held up to Last, which must be
// held itself, or all of them if Last is 0 too.
type Settlement struct {
	First, Last   uint64
	Outcome       Outcome
	Transactional bool `codec:",omitempty"`
	// Holder names the channel whose tags these are, if a transaction settles
	// another's. They must still be held at its commit.
	Holder uint64 `codec:",omitempty"`
}

func appendNumbers(dst []byte, code op, channel uint64, numbers ...uint64) []byte {
	var space [MaxFraming]byte
	payload := wire.AppendUvarints(space[:0], numbers...)
	return append(appendFrame(dst, code, channel, len(payload)), payload...)
}

// Append appends the command to a batch.
func (s *Settlement) Append(dst []byte, channel uint64) []byte {
	if s.Holder != 0 {
		return appendNumbers(dst, opSettle, channel, s.First, s.Last, uint64(s.Outcome), 1, s.Holder)
	}
	return appendNumbers(dst, opSettle, channel, s.First, s.Last, uint64(s.Outcome), wire.Bit(s.Transactional))
}

// Credit says how far a consumer may go. The numbers count from the start of
// the consumer, so a grant that crosses deliveries cannot overshoot.
type Credit struct {
	// Messages and Bytes follow the draining of the client's socket.
	Messages, Bytes uint64
	// Link is the limit that the client itself has set, as AMQP 1.0's do.
	Link uint64
	// Drain uses up Link once there is nothing more to deliver.
	Drain bool `codec:",omitempty"`
}

// NoLimit is credit that never runs out.
const NoLimit = ^uint64(0)

// Append appends the command to a batch. With pace set it changes only
// Messages and Bytes; otherwise, only Link and Drain.
func (c *Credit) Append(dst []byte, channel, consumer uint64, pace bool) []byte {
	if pace {
		return appendNumbers(dst, opCredit, channel, consumer, 0, c.Messages, c.Bytes)
	}
	return appendNumbers(dst, opCredit, channel, consumer, 1, c.Link, wire.Bit(c.Drain))
}

// applyHot applies a command whose payload lies at ref in the log.
func (m *Machine) applyHot(code op, at address, ref queue.Ref, payload []byte) {
	ch := at.existing()
	if at.epoch.ID == 0 || ch != nil && ch.Failed {
		return
	}
	r := wire.NewReader(payload)
	wellFormed := true
	switch code {
	case opPublish:
		wellFormed = m.decodePublish(at, ch, ref, payload)
	case opChunk:
		if wellFormed = len(payload) >= queue.BlobOverhead; wellFormed {
			ch = at.open()
			ch.Chunks = append(ch.Chunks, queue.Span{Ref: ref, Length: uint32(len(payload))})
		}
	case opSettle:
		m.applySettlement(at.open(), Settlement{r.Uvarint(), r.Uvarint(), Outcome(r.Uvarint()), r.Uvarint() == 1, r.Uvarint()})
	case opCredit:
		if ch == nil {
			return
		}
		if consumer := ch.consumers[r.Uvarint()]; consumer != nil {
			if r.Uvarint() == 0 {
				consumer.Credit.Messages, consumer.Credit.Bytes = r.Uvarint(), r.Uvarint()
			} else {
				consumer.Credit.Link, consumer.Credit.Drain = r.Uvarint(), r.Uvarint() == 1
			}
			m.credited(consumer)
		}
	}
	if !wellFormed {
		m.malformed(at)
	}
}

func (m *Machine) decodePublish(at address, ch *channel, ref queue.Ref, payload []byte) (wellFormed bool) {
	r := wire.NewReader(payload)
	flags, vhost := PublishFlags(r.Uint8()), r.Short()
	e := &m.incoming
	e.keys = append(e.keys[:0], nil)
	for n := r.Uvarint(); n > 0 && r.Err() == nil; n-- {
		e.keys = append(e.keys, r.Short())
	}
	headSize := r.Uvarint()
	ref.Offset += uint32(len(payload) - r.Len())
	r.Bytes(queue.BlobOverhead)
	if e.head.Parse(r.Bytes(headSize)) != nil {
		return false
	}
	e.keys[0] = e.head.RoutingKey
	e.Message = queue.Message{Row: queue.Row{Ref: ref, HeadSize: uint32(headSize), HeaderSize: uint32(len(e.head.Properties))}}
	var notes queue.Notes
	if len(e.keys) > 1 { // those of CC come first
		for _, key := range e.keys[min(len(e.keys), 1+len(e.head.CopyKeys(nil, "CC"))):] {
			notes.Blind = append(notes.Blind, string(key))
		}
	}
	if flags&Chunked == 0 {
		r.Bytes(queue.BlobOverhead)
		e.BodySize = uint32(r.Len())
	} else if ch != nil && len(ch.Chunks) > 0 {
		for _, chunk := range ch.Chunks {
			e.BodySize += chunk.Length - queue.BlobOverhead
		}
		e.Chunked, notes.Chunks, ch.Chunks = true, ch.Chunks, nil
	} else {
		return false
	}
	if r.Err() != nil {
		return false
	}
	e.Notes = notes.Encode()
	m.publish(at, flags, vhost, e)
	return true
}
