package queue

import (
	"encoding/binary"
	"slices"

	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
)

// Notes is what a queue knows of a message beyond the bytes that were
// published. Most messages have none.
type Notes struct {
	// Chunks are the blobs of a body too large for one log entry.
	Chunks []Span
	// Deaths lists each queue and reason for which the message was
	// dead-lettered, latest first. Only the broker writes it, so cycle
	// detection can trust it.
	Deaths []Death
	// Exchange and RoutingKey replace the published ones once it has died.
	Exchange, RoutingKey string
	// Rekeyed is set once a dead-letter routing key has replaced the keys of CC and BCC too.
	Rekeyed bool
	// Blind are the routing keys of the BCC header, which the head no longer has.
	Blind []string
}

// A Death is one entry of RabbitMQ's x-death header.
type Death struct {
	Queue, Reason, Exchange string
	RoutingKeys             []string
	OriginalExpiration      string
	Count, Seconds          int64
	First                   bool
}

// Encode returns the notes as a row holds them: nil if there are none.
func (n *Notes) Encode() []byte {
	if len(n.Chunks) == 0 && len(n.Deaths) == 0 && len(n.Blind) == 0 {
		return nil
	}
	out := binary.AppendUvarint(make([]byte, 0, 128), uint64(len(n.Chunks)))
	for _, c := range n.Chunks {
		out = wire.AppendUvarints(out, c.Index, uint64(c.Offset), uint64(c.Length))
	}
	out = wire.AppendUvarints(out, uint64(len(n.Deaths)))
	for _, d := range n.Deaths {
		out = appendShorts(out, d.Queue, d.Reason, d.Exchange, d.OriginalExpiration)
		out = wire.AppendUvarints(out, uint64(d.Count), uint64(d.Seconds), wire.Bit(d.First), uint64(len(d.RoutingKeys)))
		out = appendShorts(out, d.RoutingKeys...)
	}
	out = wire.AppendUvarints(appendShorts(out, n.Exchange, n.RoutingKey), wire.Bit(n.Rekeyed))
	return appendShorts(out, n.Blind...)
}

// ParseNotes reads what Encode wrote.
func ParseNotes(data []byte) (n Notes) {
	if len(data) == 0 {
		return n
	}
	r := wire.NewReader(data)
	for i := r.Uvarint(); i > 0 && r.Len() > 0; i-- {
		n.Chunks = append(n.Chunks, Span{Ref{r.Uvarint(), uint32(r.Uvarint())}, uint32(r.Uvarint())})
	}
	for i := r.Uvarint(); i > 0 && r.Len() > 0; i-- {
		d := Death{
			Queue: string(r.Short()), Reason: string(r.Short()), Exchange: string(r.Short()),
			OriginalExpiration: string(r.Short()),
			Count:              int64(r.Uvarint()), Seconds: int64(r.Uvarint()), First: r.Uvarint() == 1,
		}
		for k := r.Uvarint(); k > 0 && r.Len() > 0; k-- {
			d.RoutingKeys = append(d.RoutingKeys, string(r.Short()))
		}
		n.Deaths = append(n.Deaths, d)
	}
	n.Exchange, n.RoutingKey, n.Rekeyed = string(r.Short()), string(r.Short()), r.Uvarint() == 1
	for r.Len() > 0 {
		n.Blind = append(n.Blind, string(r.Short()))
	}
	return n
}

// Keys appends the keys under which a stored message with this head is routed.
func (n *Notes) Keys(keys [][]byte, h *Head) [][]byte {
	if keys = append(keys, h.RoutingKey); n.Rekeyed {
		return keys
	}
	keys = h.CopyKeys(keys, "CC")
	for _, key := range n.Blind {
		keys = append(keys, []byte(key))
	}
	return keys
}

func appendShorts(dst []byte, values ...string) []byte {
	for _, v := range values {
		dst = wire.AppendShort(dst, v)
	}
	return dst
}

// Record adds a death, or counts it against an earlier one of the same queue
// and reason.
func (n *Notes) Record(death Death) {
	death.First = len(n.Deaths) == 0
	same := func(d Death) bool { return d.Queue == death.Queue && d.Reason == death.Reason }
	if i := slices.IndexFunc(n.Deaths, same); i >= 0 {
		death = n.Deaths[i]
		n.Deaths = slices.Delete(n.Deaths, i, i+1)
	}
	death.Count++
	n.Deaths = slices.Insert(n.Deaths, 0, death)
}

// Cycles reports whether entering the queue would close a loop that no
// consumer takes part in: one without a rejection since it last died there.
func (n *Notes) Cycles(queue string) bool {
	for _, d := range n.Deaths {
		if d.Reason == Rejected.String() {
			return false
		}
		if d.Queue == queue {
			return true
		}
	}
	return false
}

// Annotate turns a published head into the one that consumers of a dead letter see.
func (n *Notes) Annotate(h *Head) {
	if len(n.Deaths) == 0 {
		return
	}
	headers := h.Properties.Headers().Without("x-death",
		"x-first-death-queue", "x-first-death-reason", "x-first-death-exchange",
		"x-last-death-queue", "x-last-death-reason", "x-last-death-exchange")
	var entries []field.Value
	for _, d := range n.Deaths {
		entries = append(entries, field.Nested(d.table()))
		if d.First {
			headers = d.summarise(headers, "x-first-death-")
		}
	}
	values := h.Properties.Values()
	values[Headers] = n.Deaths[0].summarise(headers, "x-last-death-").Append("x-death", field.Array(entries...))
	values[Expiration] = nil // or it would expire again in each queue that it reaches
	h.Exchange, h.RoutingKey, h.Properties = []byte(n.Exchange), []byte(n.RoutingKey), values.Append(nil)
}

func (d *Death) summarise(headers field.Table, prefix string) field.Table {
	return headers.Append(prefix+"queue", field.String(d.Queue)).
		Append(prefix+"reason", field.String(d.Reason)).
		Append(prefix+"exchange", field.String(d.Exchange))
}

func (d *Death) table() field.Table {
	var keys []field.Value
	for _, key := range d.RoutingKeys {
		keys = append(keys, field.String(key))
	}
	t := d.summarise(nil, "").Append("count", field.Int(d.Count)).
		Append("time", field.Timestamp(d.Seconds)).Append("routing-keys", field.Array(keys...))
	if d.OriginalExpiration != "" {
		t = t.Append("original-expiration", field.String(d.OriginalExpiration))
	}
	return t
}
