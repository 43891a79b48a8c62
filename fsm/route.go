package fsm

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/queue"
)

// An envelope is a message on its way into queues.
type envelope struct {
	queue.Message
	head queue.Head
	keys [][]byte
}

// reopen makes an envelope that of a stored message. It is valid until the pager's next read.
func (m *Machine) reopen(e *envelope, message *queue.Message) *envelope {
	e.Message, e.head = *message, m.pager.Head(message)
	notes := queue.ParseNotes(message.Notes)
	e.keys = notes.Keys(e.keys[:0], &e.head)
	return e
}

// routing is the walk of one message through exchanges. It is the
// queue.Route that distributors see. Its slices are reused by the next walk.
type routing struct {
	vhost    *Vhost
	envelope *envelope
	exchange *Exchange
	step     uint64 // marks the queues and exchanges that this walk has reached
	pending  []*Exchange
	found    []*queue.Binding
	targets  []*Queue
	matched  bool // at the current exchange
	routed   bool // to a queue that is not just a history
}

// walk is route without the shortcuts.
func (m *Machine) walk(x *Exchange, e *envelope) (targets []*Queue, routed bool) {
	r := &m.routing
	r.step++
	r.vhost, r.envelope, r.targets, r.pending, r.routed = x.vhost, e, r.targets[:0], r.pending[:0], false
	r.visit(x)
	for i := 0; i < len(r.pending); i++ {
		r.exchange, r.matched = r.pending[i], false
		if r.exchange.Name == "" {
			m.routeByName(r)
			continue
		}
		options := &r.exchange.options
		options.Distributor.Distribute(r)
		if options.HistorySize > 0 {
			r.reach(r.exchange.topic)
		}
		if !r.matched && options.HasAlternate {
			r.visit(r.vhost.exchanges[options.Alternate])
		}
	}
	if len(r.targets) > 1 {
		slices.SortFunc(r.targets, func(a, b *Queue) int { return cmp.Compare(a.ID, b.ID) })
	}
	return r.targets, r.routed
}

// SubjectPrefix starts the names of a user's subject and session queues.
const SubjectPrefix = "client/"

// routeByName is the default exchange. It makes a user's subject queue on first use.
func (m *Machine) routeByName(r *routing) {
	for _, key := range r.envelope.keys {
		q := r.vhost.queues[string(key)]
		if q == nil {
			if user, ok := bytes.CutPrefix(key, []byte(SubjectPrefix)); ok && m.users[string(user)] != nil {
				q = m.createQueue(r.vhost, Definition{Name: string(key), Durable: true}, queue.DefaultOptions)
			}
		}
		if q != nil {
			r.routed = true
			r.reach(q)
		}
	}
}

func (r *routing) visit(x *Exchange) {
	if x != nil && x.reachedAt != r.step {
		x.reachedAt = r.step
		r.pending = append(r.pending, x)
	}
}

func (r *routing) reach(q *Queue) {
	if q.reachedAt != r.step {
		q.reachedAt = r.step
		r.targets = append(r.targets, q)
	}
}

func (r *routing) match(x *Exchange, keys [][]byte, head *queue.Head) []*queue.Binding {
	r.found = r.found[:0]
	for _, key := range keys {
		r.found = x.router.Match(r.found, key, head)
	}
	if len(x.selectors) > 0 {
		r.found = slices.DeleteFunc(r.found, func(b *queue.Binding) bool { return !x.selectors[b].Matches(head, 0) })
	}
	return r.found
}

func (r *routing) Head() *queue.Head { return &r.envelope.head }

func (r *routing) ToBindings() {
	for _, b := range r.match(r.exchange, r.envelope.keys, r.Head()) {
		r.matched = true
		if b.ToExchange {
			r.visit(r.vhost.exchanges[b.Destination])
		} else {
			r.routed = true
			r.reach(r.vhost.queues[b.Destination])
		}
	}
}

func (r *routing) ToBacklog() {
	r.matched, r.routed = true, true
	r.reach(r.exchange.topic)
}
