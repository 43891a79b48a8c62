package broker

import (
	"encoding/base64"
	"encoding/binary"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// A Listing is the answer to a browse or a query. It refers to its messages,
// which are read one at a time as they are written out.
//
// A gateway writes all of the reply but its end, calls Commit, and then ends
// it. If it cannot write, it calls Abandon.
type Listing struct {
	fsm.Batch
	// Browsed is set for a browse, which has QueueID and Missed, and not More.
	Browsed         bool
	QueueID, Missed uint64
	// Truncate is the browse's.
	Truncate int64

	request *Request
	// refill, unless nil, replaces Deliveries with the next ones.
	refill func() *queue.Error
	// held is set if the request holds the messages. Otherwise lease may, in the queue named.
	held  bool
	lease fsm.Receipt
	queue string
}

// Each passes the messages to write, until it fails.
func (l *Listing) Each(write func(*Message) error) error {
	r := l.request
	for len(l.Deliveries) > 0 {
		for i := range l.Deliveries {
			m := r.Open(&l.Deliveries[i])
			if m == nil {
				return r.aborted()
			}
			if err := write(m); err != nil {
				return err
			}
		}
		if l.refill == nil {
			break
		} else if err := l.refill(); err != nil {
			return err
		}
	}
	return nil
}

// Removes reports whether Commit will remove messages.
func (l *Listing) Removes() bool { return l.held }

// Commit removes the messages of a consuming query that has no lease, unless
// its caller has gone.
func (l *Listing) Commit() *queue.Error {
	if err := l.request.aborted(); err != nil || !l.held {
		return err
	}
	return l.request.Settle(fsm.Ack)
}

// Abandon returns to their queue the messages that the listing took. It does
// not wait, so it works for a request whose caller has gone.
func (l *Listing) Abandon() {
	r := l.request
	switch {
	case l.held:
		r.channel.Settle(0, true, fsm.Requeue)
	case l.lease.Lease != 0:
		back := &fsm.SettleLease{Queue: l.queue, Outcome: fsm.Requeue}
		for i := range l.Deliveries {
			back.Receipts = append(back.Receipts, l.receipt(&l.Deliveries[i]))
		}
		_ = r.channel.Do(back, func(*fsm.Reply) {}) // if it is refused, the lease runs out
	}
	l.held, l.lease = false, fsm.Receipt{}
	r.sendPending()
}

func (l *Listing) receipt(d *fsm.Delivery) fsm.Receipt {
	return fsm.Receipt{Lease: l.lease.Lease, Secret: l.lease.Secret, Tag: d.Tag}
}

// Leased reports whether the messages have receipts.
func (l *Listing) Leased() bool { return l.lease.Lease != 0 }

// AppendReceipt appends a leased message's receipt, which needs no escaping in JSON or a URL.
func (l *Listing) AppendReceipt(dst []byte, m *Message) []byte {
	receipt := l.receipt(m.Delivery)
	packed := make([]byte, 0, 3*binary.MaxVarintLen64)
	for _, n := range [...]uint64{receipt.Lease, receipt.Secret, receipt.Tag} {
		packed = binary.AppendUvarint(packed, n)
	}
	return base64.RawURLEncoding.AppendEncode(dst, packed)
}

// SettleReceipts settles leased messages in one step, and returns how many were
// still held. A receipt that has been settled, or whose lease is over, does nothing.
func (r *Request) SettleReceipts(name string, receipts []string, how fsm.Outcome) (settled uint64, err *queue.Error) {
	if len(receipts) > fsm.MaxBatchMessages {
		return 0, queue.PreconditionFailed.Errorf("receipts has %d items, and the limit is %d", len(receipts), fsm.MaxBatchMessages)
	}
	command := &fsm.SettleLease{Queue: name, Outcome: how}
	for _, text := range receipts {
		packed, malformed := base64.RawURLEncoding.DecodeString(text)
		in := wire.NewReader(packed)
		receipt := fsm.Receipt{Lease: in.Uvarint(), Secret: in.Uvarint(), Tag: in.Uvarint()}
		if malformed != nil || in.Err() != nil || in.Len() > 0 {
			return 0, queue.PreconditionFailed.Errorf("receipts: %.60q is not a receipt", text)
		}
		command.Receipts = append(command.Receipts, receipt)
	}
	reply, err := r.Do(command)
	if err != nil {
		return 0, err
	}
	return reply.Messages, nil
}
