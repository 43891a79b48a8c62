package fsm

import "github.com/sluicemq/sluice/queue"

// These two change the state outside the log. They are for a node that is
// stopped, whose snapshot a new cluster will then start from.

// Refound moves the state on to an entry of a new cluster. It forgets every
// member, and releases all that their clients and any leases held.
func (m *Machine) Refound(index, term uint64) (err error) {
	defer queue.Catch(&err)
	m.Index, m.Term, m.TermStart, m.budget = index, term, m.Now, scanBudget
	for member := range m.Members() {
		m.endEpoch(member.Epoch)
	}
	for lease := range inOrder(m.epochs[0].channels) {
		m.release(lease)
	}
	clear(m.members)
	clear(m.epochs[0].channels)
	m.work()
	return nil
}

// DropUnreadable removes the ready and delayed messages whose bytes are damaged
// or gone, and tells lost of each. It reports whether there are such among the
// unacked ones, which it has to leave.
func (m *Machine) DropUnreadable(reader queue.BlobReader, lost func(*Queue)) (left bool, err error) {
	defer queue.Catch(&err)
	var message queue.Message
	for q := range inOrder(m.queues) {
		for position, ok := q.Next(0, queue.Unacked); ok; position, ok = q.Next(position+1, queue.Unacked) {
			q.Get(position, &message)
			if _, err := message.ReadHead(reader); err == nil && message.ReadBody(reader, func([]byte) {}) == nil {
				continue
			}
			if q.State(position) == queue.Unacked {
				left = true
				continue
			}
			q.Hold(position, &message.Row)
			m.remove(q, position, message.Size())
			m.countDropped(q, queue.Deleted, 1)
			lost(q)
		}
	}
	return left, nil
}
