package fsm

import "github.com/sluicemq/sluice/queue"

// An Owner is the connection that has an exclusive queue. Its user's claim
// outlives it if the queue has an auto-delete delay.
type Owner struct {
	Epoch, Connection uint64 `codec:",omitempty"`
	User              string `codec:",omitempty"`
}

func errLocked(q *Queue) *queue.Error {
	return queue.ResourceLocked.Errorf("cannot obtain exclusive access to locked %s. It could be originally declared on another "+
		"connection or the exclusive property value does not match that of the original declaration.", q)
}

// LockedTo reports whether the queue is exclusive and closed to the caller.
func (q *Queue) LockedTo(epoch uint64, caller *Caller) bool {
	switch {
	case !q.Exclusive || caller.Connection == 0 && caller.Administrator:
		return false
	case caller.Connection == 0 || q.Owner.Epoch == 0:
		return q.Owner.User != caller.User
	}
	return q.Owner.Epoch != epoch || q.Owner.Connection != caller.Connection
}

func (c *call) locked(q *Queue) bool { return q.LockedTo(c.epoch.ID, &c.Caller) }

// Accessible returns a queue that the caller may use.
func (m *Machine) Accessible(epoch uint64, caller *Caller, name string) (*Queue, *queue.Error) {
	q, err := m.Queue(caller.Vhost, name)
	if err == nil && q.LockedTo(epoch, caller) {
		return nil, errLocked(q)
	}
	return q, err
}

func (c *call) accessible(name string) (*Queue, *queue.Error) {
	return c.Accessible(c.epoch.ID, &c.Caller, name)
}

// claim makes the caller the owner of an exclusive queue that has none.
func (c *call) claim(q *Queue) {
	if q.Exclusive && q.Owner.Epoch == 0 && c.Connection != 0 {
		q.Owner.Epoch, q.Owner.Connection = c.epoch.ID, c.Connection
		c.epoch.own(q)
		c.useChanged(q)
	}
}

func (e *epoch) own(q *Queue) {
	if e.owned[q.Owner.Connection] == nil {
		e.owned[q.Owner.Connection] = map[uint64]*Queue{}
	}
	e.owned[q.Owner.Connection][q.ID] = q
}

func (m *Machine) dropOwner(q *Queue) {
	if q.Owner.Epoch == 0 {
		return
	}
	owned := m.epochs[q.Owner.Epoch].owned
	if delete(owned[q.Owner.Connection], q.ID); len(owned[q.Owner.Connection]) == 0 {
		delete(owned, q.Owner.Connection)
	}
	q.Owner.Epoch, q.Owner.Connection = 0, 0
}

// disown deals with the exclusive queues of a connection that has gone.
func (m *Machine) disown(queues map[uint64]*Queue) {
	for q := range inOrder(queues) {
		if q.options.AutoDeleteDelay == 0 {
			m.deleteQueue(q, false)
		} else {
			m.dropOwner(q)
			m.useChanged(q)
		}
	}
}
