package fsm

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/selector"
)

type bindingSet map[*queue.Binding]struct{}

func (s *bindingSet) add(b *queue.Binding) {
	if *s == nil {
		*s = bindingSet{}
	}
	(*s)[b] = struct{}{}
}

func (s bindingSet) sorted() []*queue.Binding {
	return slices.SortedFunc(maps.Keys(s), (*queue.Binding).Compare)
}

// A bindingKey is all of a binding but its arguments, which compare by value. It has their hash.
type bindingKey struct {
	source, destination, key string
	toExchange               bool
	arguments                uint64
}

func keyOf(b *queue.Binding) bindingKey {
	return bindingKey{b.Source, b.Destination, b.Key, b.ToExchange, b.Arguments.Hash()}
}

// Bindings yields the vhost's bindings in no particular order. A binding never
// changes, so it can be kept.
func (v *Vhost) Bindings() iter.Seq[*queue.Binding] {
	return func(yield func(*queue.Binding) bool) {
		for _, x := range v.exchanges {
			for b := range x.outbound {
				if !yield(b) {
					return
				}
			}
		}
	}
}

func (v *Vhost) findBinding(wanted *queue.Binding) *queue.Binding {
	for _, b := range v.bindings[keyOf(wanted)] {
		if b.Arguments.Equal(wanted.Arguments) {
			return b
		}
	}
	return nil
}

func (v *Vhost) inbound(b *queue.Binding) *bindingSet {
	if b.ToExchange {
		return &v.exchanges[b.Destination].inbound
	}
	return &v.queues[b.Destination].inbound
}

// Bind adds a binding, unless it exists. Its reply has Created.
type Bind struct{ queue.Binding }

func (r *Bind) apply(c *call) *queue.Error {
	b := &r.Binding
	v, err := c.checkBinding(b)
	if err != nil || v.findBinding(b) != nil {
		return err
	}
	c.reply.Created = true
	v.addBinding(b)
	c.subscriptionChanged(v, b)
	return nil
}

func (c *call) checkBinding(b *queue.Binding) (*Vhost, *queue.Error) {
	v, err := c.vhost()
	if err != nil {
		return nil, err
	}
	if b.Source == "" || b.ToExchange && b.Destination == "" {
		return nil, errDefaultExchange
	}
	source, err := v.Exchange(b.Source)
	if err != nil {
		return nil, err
	}
	var q *Queue
	if b.ToExchange {
		_, err = v.Exchange(b.Destination)
	} else {
		q, err = c.accessible(b.Destination)
	}
	switch {
	case err != nil:
		return nil, err
	case source.Consumable() && (q == nil || q.exchange != nil):
		return nil, queue.PreconditionFailed.Errorf("%s is a consumable topic, so only its subscribers' queues can be bound to it", source)
	}
	if _, err := bindingSelector(b); err != nil {
		return nil, queue.PreconditionFailed.Errorf("invalid arg '%s' for a binding of %s: %v", SelectorKey, source, err)
	}
	return v, source.router.Check(b)
}

// SelectorKey is the argument by which a binding takes only the messages that a selector matches.
const SelectorKey = "x-filter-jms-selector"

func bindingSelector(b *queue.Binding) (*selector.Selector, error) {
	text, _ := b.Arguments.Get(SelectorKey).Text()
	return selector.Parse(text)
}

func (v *Vhost) addBinding(b *queue.Binding) {
	source := v.exchanges[b.Source]
	// Names that are shared take no memory, and are in the processor's cache when routing needs them.
	if b.Source = source.Name; !b.ToExchange {
		b.Destination = v.queues[b.Destination].Name
	}
	v.imaged = nil
	key := keyOf(b)
	v.bindings[key] = append(v.bindings[key], b)
	source.outbound.add(b)
	source.router.Add(b)
	source.shortcuts.forget()
	if filter, _ := bindingSelector(b); filter != nil { // it was checked by Bind
		if source.selectors == nil {
			source.selectors = map[*queue.Binding]*selector.Selector{}
		}
		source.selectors[b] = filter
	}
	v.inbound(b).add(b)
	if q := v.queues[b.Destination]; source.Consumable() && !slices.Contains(q.topics, source) {
		q.topics = append(q.topics, source)
		slices.SortFunc(q.topics, func(a, b *Exchange) int { return cmp.Compare(a.Name, b.Name) })
	}
}

// Unbind removes a binding, if there is one. Its reply's ID is 1 if there was.
type Unbind struct{ queue.Binding }

func (r *Unbind) apply(c *call) *queue.Error {
	v, err := c.checkBinding(&r.Binding)
	if err != nil {
		if err.Code == queue.NotFound {
			return nil
		}
		return err
	}
	if b := v.findBinding(&r.Binding); b != nil {
		c.reply.ID = 1
		c.unbind(v, b)
	}
	return nil
}

// unbindAll removes the bindings of a queue or an exchange that is being deleted.
func (m *Machine) unbindAll(v *Vhost, bindings bindingSet) {
	for _, b := range bindings.sorted() {
		if _, still := bindings[b]; still { // or it went with an auto-delete exchange
			m.unbind(v, b)
		}
	}
}

func (m *Machine) unbind(v *Vhost, b *queue.Binding) {
	source, key := v.exchanges[b.Source], keyOf(b)
	if v.bindings[key] = without(v.bindings[key], b); len(v.bindings[key]) == 0 {
		delete(v.bindings, key)
	}
	v.imaged = nil
	delete(source.outbound, b)
	delete(source.selectors, b)
	delete(*v.inbound(b), b)
	source.router.Remove(b)
	source.shortcuts.forget()
	if len(source.outbound) < manyBindings/2 {
		source.shortcuts.byKey = nil
	}
	m.subscriptionChanged(v, b)
	if source.AutoDelete && len(source.outbound) == 0 {
		m.deleteExchange(source)
	}
}

// subscriptionChanged brings a queue's consumers into line with its bindings to
// a consumable topic, after one of those was added or removed.
func (m *Machine) subscriptionChanged(v *Vhost, changed *queue.Binding) {
	x, q := v.exchanges[changed.Source], v.queues[changed.Destination]
	if !x.Consumable() {
		return
	}
	bound := false
	for b := range q.inbound {
		if bound = b.Source == x.Name; bound {
			break
		}
	}
	if !bound {
		q.topics = without(q.topics, x)
	}
	for _, c := range q.consumers {
		switch t := c.taker(x.topic); {
		case t == nil:
			m.addTaker(c, x.topic)
		case !bound:
			m.removeTaker(t)
		}
	}
	x.topic.rewind(0)
	m.touch(x.topic)
}
