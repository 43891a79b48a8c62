package fsm

import (
	"slices"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

var errNoRoute = queue.NoRoute.Errorf("no queue is bound to take the message")

func (m *Machine) publish(at address, flags PublishFlags, vhost []byte, e *envelope) {
	x, err := m.publishable(vhost, e.head.Exchange)
	switch {
	case err != nil && flags&(Strict|Confirm) == Confirm:
		m.refuse(at, flags&^Mandatory, e, err)
		return
	case err != nil:
		m.fail(at, err, ByPublish)
		return
	case flags&Transactional != 0:
		at.open().stagePublish(flags, x.vhost, e)
		return
	}
	targets, routed := m.route(x, e)
	if slices.ContainsFunc(targets, func(q *Queue) bool { return q.refuses(e.Size()) != nil && !m.duplicate(q, e) }) {
		m.overflow(at, flags, slices.Clone(targets), e)
		return
	}
	m.admit(at, flags, targets, routed, e)
}

func (m *Machine) publishable(vhost, name []byte) (*Exchange, *queue.Error) {
	if x := m.publishedTo; x != nil && x.Name == string(name) && x.vhost.Name == string(vhost) {
		return x, nil
	}
	v := m.vhosts[string(vhost)]
	if v == nil {
		return nil, missingVhost(string(vhost))
	}
	x := v.exchanges[string(name)]
	switch {
	case x == nil:
		return nil, queue.NotFound.Errorf("no %s", v.describe("exchange", string(name)))
	case x.Internal:
		return nil, queue.AccessRefused.Errorf("cannot publish to internal %s", x)
	}
	m.publishedTo = x
	return x, nil
}

// admit enqueues a publish that fits, and answers it.
func (m *Machine) admit(at address, flags PublishFlags, targets []*Queue, routed bool, e *envelope) {
	for _, q := range targets {
		if q.options.DeduplicationWindow == 0 || m.remember(q, e) {
			m.enqueue(q, e)
		} else {
			m.countDropped(q, queue.Duplicate, 1)
		}
	}
	if !routed {
		m.Stats.Dropped[queue.Unroutable]++
		if flags&Mandatory != 0 {
			m.refuse(at, flags, e, errNoRoute)
			return
		}
	}
	if flags&Confirm != 0 {
		if effect := m.emit(at, Published); effect != nil {
			effect.Count++
		}
	}
}

// overflow turns down a publish for which some of its queues have no room.
func (m *Machine) overflow(at address, flags PublishFlags, targets []*Queue, e *envelope) {
	var first *queue.Error
	for _, q := range targets {
		err := q.refuses(e.Size())
		if err == nil {
			continue
		}
		if first == nil {
			first = err
		}
		m.countRefused(q)
		if q.options.Limit.Policy == queue.RejectAndDeadLetter {
			m.deadLetter(q, &e.Message, queue.Overflowed)
		}
	}
	switch {
	case flags&Confirm != 0:
		m.refuse(at, flags&^Mandatory, e, first)
	case flags&Mandatory != 0:
		m.refuse(at, flags, e, first)
	default:
		m.fail(at, &queue.Error{Code: queue.PreconditionFailed, Text: first.Text}, ByPublish)
	}
}

func (m *Machine) refuse(at address, flags PublishFlags, e *envelope, err *queue.Error) {
	kind := Refused
	if flags&Mandatory != 0 {
		kind = Returned
	}
	if effect := m.emit(at, kind); effect != nil {
		effect.Reply, effect.Count, effect.Delivery.Message = &Reply{Err: err}, wire.Bit(flags&Confirm != 0), e.Message
	}
}

// refuses says why the queue would reject messages of this size, or returns nil.
func (q *Queue) refuses(size queue.Size) *queue.Error {
	if q.options.Limit.Policy < queue.Reject {
		return nil
	}
	return q.lacksRoom(size)
}

// lacksRoom says which of its limits the queue would pass with messages of this size, or returns nil.
func (q *Queue) lacksRoom(size queue.Size) *queue.Error {
	limit := &q.options.Limit
	argument, bound := limit.Exceeded(limit.Used(&q.Totals).Plus(size))
	if argument == "" {
		return nil
	}
	return queue.ResourceError.Errorf("%s is full: its %s is %d", q, argument, bound)
}

// enqueue appends a message under the queue's options. Its limit has been checked.
func (m *Machine) enqueue(q *Queue, e *envelope) {
	message, options, properties := e.Message, q.options, e.head.Properties
	message.Enqueued, message.Expiry, message.NotBefore, message.Group, message.Priority = m.Now, 0, 0, 0, 0
	if options.MaxPriority > 0 {
		message.Priority = min(options.MaxPriority, uint8(properties.Uint(queue.Priority)))
	}
	if properties.Has(queue.Headers) {
		headers := properties.Headers()
		// A message is delayed once: not again when it is dead-lettered or moved.
		if delay, _ := headers.Get("x-delay").Whole(); delay > 0 && e.Enqueued == 0 && !q.history() {
			message.NotBefore = queue.After(m.Now+1, delay)
		}
		if options.GroupHeader != "" {
			if key := headers.Get(options.GroupHeader).Data; len(key) > 0 {
				message.Group = queue.Hash(key)
			}
		}
	}
	ttl := options.MessageTTL
	if own, ok := e.head.TTL(); ok && (ttl == queue.None || own < ttl) {
		ttl = own
	}
	if ttl != queue.None {
		message.Expiry = queue.After(max(m.Now, message.NotBefore), ttl)
	}
	m.append(q, &message)
}

func (m *Machine) append(q *Queue, message *queue.Message) {
	q.fresh++
	q.Append(message)
	q.Stats.Published++
	m.Stats.Published++
	m.Rows++
	m.budget++ // so that dropping a head for each arrival never has to wait
	m.touch(q)
}

func (m *Machine) countRefused(q *Queue) {
	q.Stats.Refused++
	m.Stats.Refused++
}

func (m *Machine) countDropped(q *Queue, reason queue.Reason, count int64) {
	q.Stats.Dropped[reason] += uint64(count)
	m.Stats.Dropped[reason] += uint64(count)
}
