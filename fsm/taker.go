package fsm

import "slices"

// A taker is a consumer's claim on one queue: its own, or the backlog of a
// consumable topic that its own is bound to. Selectors, topics and groups are
// all conditions on which message a taker may have next.
type taker struct {
	consumer *Consumer
	queue    *Queue
	// cursors holds, by priority, the position below which no ready message
	// is for this taker. It stays empty for a taker with no conditions.
	cursors []uint64
	inLine  bool
}

func (m *Machine) addTaker(c *Consumer, q *Queue) {
	link(c, q)
	m.wake(c)
}

func link(c *Consumer, q *Queue) *taker {
	t := &taker{consumer: c, queue: q}
	q.takers = append(q.takers, t)
	// In the order of queue IDs, which a restored machine can reproduce.
	i := slices.IndexFunc(c.takers, func(other *taker) bool { return other.queue.ID > q.ID })
	if i < 0 {
		i = len(c.takers)
	}
	c.takers = slices.Insert(c.takers, i, t)
	return t
}

func (c *Consumer) taker(q *Queue) *taker {
	for _, t := range c.takers {
		if t.queue == q {
			return t
		}
	}
	return nil
}

func (m *Machine) removeTaker(t *taker) {
	t.queue.takers, t.queue.line = without(t.queue.takers, t), without(t.queue.line, t)
	t.consumer.takers = without(t.consumer.takers, t)
	t.queue.abandonGroups(t.consumer)
	m.touch(t.queue)
}

// joinLine puts the taker behind those of its priority or higher.
func (t *taker) joinLine() {
	q := t.queue
	i := len(q.line)
	for i > 0 && q.line[i-1].consumer.Priority < t.consumer.Priority {
		i--
	}
	q.line, t.inLine = slices.Insert(q.line, i, t), true
}

// wake lets a consumer that may have gained room take its turn again.
func (m *Machine) wake(c *Consumer) {
	if c.queue == nil {
		return
	}
	for _, t := range c.takers {
		if !t.inLine {
			t.joinLine()
		}
		if t.queue != c.queue {
			m.touch(t.queue)
		}
	}
	m.touch(c.queue) // last, because it answers a drain
}

// yield sends a consumer to the back of the line, so that what it has just
// requeued goes to another if one has room.
func (q *Queue) yield(c *Consumer) {
	if t := c.taker(q); t != nil && len(q.line) > 1 {
		q.line = without(q.line, t)
		t.joinLine()
	}
}

// rewind lets every taker see a position that has become ready again.
func (q *Queue) rewind(position uint64) {
	for _, t := range q.takers {
		for i := range t.cursors {
			t.cursors[i] = min(t.cursors[i], position)
		}
	}
}
