package fsm

import "maps"

// A group is the messages of one key that are in play. Only its owner takes
// them, in order. It stays the owner's while the owner holds any, and until
// the owner has taken those that other consumers passed over.
type group struct {
	Key uint64
	// Owner is a consumer's serial.
	Owner uint64
	Held  int
	// Passed is the position after the last one that was passed over, or 0.
	Passed uint64
}

func (q *Queue) groupAdmits(c *Consumer, d *Delivery) bool {
	g, owned := q.groups[d.Group]
	if !owned || g.Owner == c.Serial {
		return true
	}
	g.Passed = max(g.Passed, d.Position+1)
	q.groups[g.Key] = g
	return false
}

func (q *Queue) joinGroup(c *Consumer, d *Delivery) {
	g := q.groups[d.Group]
	g.Key, g.Owner = d.Group, c.Serial
	g.Held++
	if d.Position+1 >= g.Passed {
		g.Passed = 0
	}
	q.putGroup(g)
}

func (q *Queue) putGroup(g group) {
	if q.groups == nil {
		q.groups = map[uint64]group{}
	}
	q.groups[g.Key] = g
}

func (q *Queue) leaveGroup(h *hold) {
	g := q.groups[h.Group]
	g.Held--
	switch {
	case g.Held > 0 || g.Passed != 0 && h.consumer != nil && h.consumer.queue != nil:
		q.putGroup(g)
	case g.Passed != 0:
		q.rewind(0)
		fallthrough
	default:
		delete(q.groups, h.Group)
	}
}

// abandonGroups frees the groups that only waited for a consumer that has left.
func (q *Queue) abandonGroups(c *Consumer) {
	before := len(q.groups)
	maps.DeleteFunc(q.groups, func(_ uint64, g group) bool { return g.Owner == c.Serial && g.Held == 0 })
	if len(q.groups) < before {
		q.rewind(0)
	}
}
