package httpapi

import (
	"iter"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

// seesVhost reports whether the user may look at what a vhost has.
func (c *call) seesVhost(name string) bool {
	_, permitted := c.user.Permission(name)
	return permitted || monitoring.heldBy(c.user)
}

// vhosts yields the vhost that the path names, or else all that the user sees.
func (c *call) vhosts(m *fsm.Machine) iter.Seq[*fsm.Vhost] {
	return func(yield func(*fsm.Vhost) bool) {
		if name := c.name("vhost"); name != "" {
			if v, err := m.Vhost(name); err == nil { // it may have gone since the call's first look
				yield(v)
			}
			return
		}
		for v := range m.Vhosts() {
			if c.seesVhost(v.Name) && !yield(v) {
				return
			}
		}
	}
}

// visibleQueue returns a queue of the path's vhost, unless it is private to another user.
func (c *call) visibleQueue(m *fsm.Machine, name string) (*fsm.Queue, *queue.Error) {
	if !c.user.SeesQueue(name) {
		return nil, queue.AccessRefused.Errorf("queue '%s' is private, and user '%s' may not look at it", name, c.user.Name)
	}
	return m.Queue(c.name("vhost"), name)
}

// visibleQueues returns the queues in c.vhosts that the user sees, a slice for
// each vhost. Outside a view, only a queue's definition may be read.
func (c *call) visibleQueues() (byVhost [][]*fsm.Queue, err *queue.Error) {
	err = c.read(func(m *fsm.Machine, _ int64) *queue.Error {
		for v := range c.vhosts(m) {
			byVhost = append(byVhost, slices.AppendSeq(make([]*fsm.Queue, 0, v.QueueCount()), v.Queues()))
		}
		return nil
	})
	for i, queues := range byVhost {
		byVhost[i] = slices.DeleteFunc(queues, func(q *fsm.Queue) bool { return !c.user.SeesQueue(q.Name) })
	}
	return byVhost, err
}

// sortedQueues is visibleQueues by vhost and name.
func (c *call) sortedQueues() ([]*fsm.Queue, *queue.Error) {
	byVhost, err := c.visibleQueues()
	for _, queues := range byVhost {
		slices.SortFunc(queues, func(a, b *fsm.Queue) int { return strings.Compare(a.Name, b.Name) })
	}
	return slices.Concat(byVhost...), err
}

// viewQueues yields what look makes of each queue that still exists. It holds up
// the log for a few queues at a time, and never while it yields.
func viewQueues[Item any](c *call, queues []*fsm.Queue, look func(*fsm.Machine, *fsm.Queue, int64) Item) iter.Seq2[*fsm.Queue, *Item] {
	return func(yield func(*fsm.Queue, *Item) bool) {
		var live []*fsm.Queue
		var items []Item
		for some := range slices.Chunk(queues, broker.QueuesPerView) {
			live, items = live[:0], items[:0]
			c.broker.Node().View(func(m *fsm.Machine, now int64) {
				for _, listed := range some {
					if q := m.QueueWithID(listed.ID); q != nil {
						live, items = append(live, q), append(items, look(m, q, now))
					}
				}
			})
			for i, q := range live {
				if !yield(q, &items[i]) {
					return
				}
			}
		}
	}
}

// respondRead answers with what view makes of the state.
func respondRead[T any](c *call, view func(m *fsm.Machine, now int64) (T, *queue.Error)) *queue.Error {
	var body T
	if err := c.read(func(m *fsm.Machine, now int64) (err *queue.Error) {
		body, err = view(m, now)
		return err
	}); err != nil {
		return err
	}
	return respond(c, body)
}

// listRead answers with the list that view makes of the state.
func listRead[Item any](c *call, name func(*Item) string, view func(m *fsm.Machine) ([]Item, *queue.Error)) *queue.Error {
	var items []Item
	if err := c.read(func(m *fsm.Machine, _ int64) (err *queue.Error) {
		items, err = view(m)
		return err
	}); err != nil {
		return err
	}
	return respondList(c, items, name)
}
