package fsm

import (
	"slices"

	"github.com/sluicemq/sluice/queue"
)

// DeclareQueue creates a queue or checks the one that exists. Its reply has
// ID, Created, Messages (the ready ones) and Consumers.
type DeclareQueue struct {
	Definition
	Passive bool `codec:",omitempty"`
}

func (d *DeclareQueue) apply(c *call) *queue.Error {
	v, err := c.vhost()
	if err != nil {
		return err
	}
	q := v.queues[d.Name]
	if d.Passive {
		q, err = c.accessible(d.Name)
	} else {
		c.reply.Created = q == nil
		q, err = d.declare(c, v, q)
	}
	if err != nil {
		return err
	}
	c.renew(q)
	c.reply.count(q)
	return nil
}

func (r *Reply) count(q *Queue) {
	r.ID, r.Messages, r.Consumers = q.ID, uint64(q.Ready.Count), uint64(len(q.consumers))
}

func (d *DeclareQueue) declare(c *call, v *Vhost, q *Queue) (*Queue, *queue.Error) {
	options, err := d.check(v)
	switch {
	case err != nil:
		return nil, err
	case d.Exclusive && c.Connection == 0:
		return nil, queue.PreconditionFailed.Errorf("%s cannot be exclusive, because this request has no connection to own it", v.describe("queue", d.Name))
	case q == nil:
		q = c.createQueue(v, d.Definition, options)
		if d.Exclusive {
			q.Owner.User = c.User
		}
	case c.locked(q) || q.Exclusive != d.Exclusive:
		return nil, errLocked(q)
	default:
		if err := d.matches(q); err != nil {
			return nil, err
		}
	}
	c.claim(q)
	if q.IdleSince != 0 {
		q.IdleSince = c.Now
	}
	return q, nil
}

// check refuses a definition that no queue may have, and completes one that it accepts.
func (d *Definition) check(v *Vhost) (*queue.Options, *queue.Error) {
	owner := v.describe("queue", d.Name)
	options, err := queue.ParseOptions(d.Arguments, owner)
	if err == nil && d.Name == WaitingQueue && (options != queue.DefaultOptions || d.AutoDelete || d.Exclusive) {
		err = queue.PreconditionFailed.Errorf("%s belongs to the broker, and takes no arguments", owner)
	}
	d.AutoDelete = d.AutoDelete || options.AutoDeleteDelay > 0
	return options, err
}

func (d *Definition) matches(q *Queue) *queue.Error {
	switch {
	case d.Durable != q.Durable && !q.Exclusive:
		return queue.Inequivalent("durable", q.String(), d.Durable, q.Durable)
	case d.AutoDelete != q.AutoDelete:
		return queue.Inequivalent("auto_delete", q.String(), d.AutoDelete, q.AutoDelete)
	}
	return queue.EquivalentOptions(d.Arguments, q.Arguments, q.String())
}

func (m *Machine) createQueue(v *Vhost, d Definition, options *queue.Options) *Queue {
	q := &Queue{QueueState: QueueState{Definition: d, ID: m.nextID()}, Index: queue.NewIndex(m.pager), options: options}
	m.register(v, q)
	q.govern(nil)
	m.renew(q)
	return q
}

func (m *Machine) register(v *Vhost, q *Queue) {
	q.vhost, m.queues[q.ID] = v, q
	if !q.Retired {
		v.queues[q.Name] = q
	}
}

// DeleteQueue deletes a queue, if there is one. Its reply has ID, which is 0 if
// there was none, and Messages.
type DeleteQueue struct {
	Name              string
	IfEmpty, IfUnused bool `codec:",omitempty"`
}

func (d *DeleteQueue) apply(c *call) *queue.Error {
	q, err := c.accessible(d.Name)
	if err != nil {
		if err.Code == queue.NotFound {
			return nil
		}
		return err
	}
	waiting := q.Live.Count - q.Unacked.Count
	switch {
	case q.exchange != nil:
		return queue.PreconditionFailed.Errorf("%s belongs to %s, and goes with it", q, q.exchange)
	case d.IfUnused && len(q.consumers) > 0:
		return queue.PreconditionFailed.Errorf("%s in use", q)
	case d.IfEmpty && waiting > 0:
		return queue.PreconditionFailed.Errorf("%s not empty", q)
	}
	c.reply.ID, c.reply.Messages = q.ID, uint64(waiting)
	c.deleteQueue(q, false)
	return nil
}

func (m *Machine) deleteQueue(q *Queue, deadLetterLeftovers bool) {
	if q.Retired {
		return
	}
	q.Retired = true
	m.dropOwner(q)
	for _, c := range slices.Concat(q.consumers, q.browsers) {
		m.dismiss(c)
	}
	m.unbindAll(q.vhost, q.inbound)
	delete(q.vhost.queues, q.Name)
	q.seen, q.fresh, q.exchange = nil, 0, nil
	m.touch(q)
	m.emptied(q)
	if deadLetterLeftovers && q.options.DeadLetters {
		return
	}
	m.countDropped(q, queue.Deleted, q.Live.Count)
	m.dropQueue(q)
	if q.Awaited {
		// Something must still send on the dead letters that waited for it.
		heir := &Queue{QueueState: q.QueueState, Index: queue.NewIndex(m.pager), options: q.options, rule: q.rule}
		m.register(q.vhost, heir)
		heir.govern(nil)
		m.touch(heir)
	}
}

// PurgeQueue drops all but the unacked messages. Its reply has Messages.
type PurgeQueue struct{ Name string }

func (p *PurgeQueue) apply(c *call) *queue.Error {
	q, err := c.accessible(p.Name)
	if err != nil {
		return err
	}
	removed := q.Purge()
	c.letGo(removed)
	c.countDropped(q, queue.Purged, removed.Count)
	c.touch(q)
	c.emptied(q)
	c.reply.Messages = uint64(removed.Count)
	return nil
}

// PauseQueue stops or resumes delivery to a queue's consumers.
type PauseQueue struct {
	Name   string
	Paused bool
}

func (p *PauseQueue) apply(c *call) *queue.Error {
	q, err := c.accessible(p.Name)
	if err != nil {
		return err
	}
	q.Paused = p.Paused
	for _, consumer := range q.consumers {
		c.wake(consumer)
	}
	c.touch(q)
	return nil
}
