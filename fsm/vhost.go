package fsm

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/queue"
)

// VhostState is the plain data of a virtual host.
type VhostState struct {
	Name        string
	Description string   `codec:",omitempty"`
	Tags        []string `codec:",omitempty"`
}

// A Vhost is a virtual host: a namespace of queues and exchanges.
type Vhost struct {
	VhostState
	queues    map[string]*Queue
	exchanges map[string]*Exchange
	bindings  map[bindingKey][]*queue.Binding
	policies  []*policy
	imaged    *bindingsImage
}

func (m *Machine) addVhost(state VhostState) *Vhost {
	v := &Vhost{VhostState: state, queues: map[string]*Queue{}, exchanges: map[string]*Exchange{}, bindings: map[bindingKey][]*queue.Binding{}}
	m.vhosts[v.Name] = v
	return v
}

func (v *Vhost) describe(kind, name string) string { return describe(kind, name, v.Name) }

func describe(kind, name, vhost string) string {
	return fmt.Sprintf("%s '%s' in vhost '%s'", kind, name, vhost)
}

func missingVhost(name string) *queue.Error { return queue.NotFound.Errorf("no vhost '%s'", name) }

// Vhost returns the named virtual host.
func (m *Machine) Vhost(name string) (*Vhost, *queue.Error) {
	if v := m.vhosts[name]; v != nil {
		return v, nil
	}
	return nil, missingVhost(name)
}

func (c *call) vhost() (*Vhost, *queue.Error) { return c.Machine.Vhost(c.Caller.Vhost) }

// Vhosts yields the virtual hosts by name.
func (m *Machine) Vhosts() iter.Seq[*Vhost] { return inOrder(m.vhosts) }

// Queue returns the named queue.
func (m *Machine) Queue(vhost, name string) (*Queue, *queue.Error) {
	v, err := m.Vhost(vhost)
	if err != nil {
		return nil, err
	}
	if q := v.queues[name]; q != nil {
		return q, nil
	}
	return nil, queue.NotFound.Errorf("no %s", v.describe("queue", name))
}

// QueueWithID returns a queue that has not been deleted, or nil.
func (m *Machine) QueueWithID(id uint64) *Queue {
	if q := m.queues[id]; q != nil && !q.Retired {
		return q
	}
	return nil
}

// Queues yields the vhost's queues in no particular order.
func (v *Vhost) Queues() iter.Seq[*Queue] { return maps.Values(v.queues) }

// Exchange returns the named exchange.
func (v *Vhost) Exchange(name string) (*Exchange, *queue.Error) {
	if x := v.exchanges[name]; x != nil {
		return x, nil
	}
	return nil, queue.NotFound.Errorf("no %s", v.describe("exchange", name))
}

// Exchanges yields the vhost's exchanges by name.
func (v *Vhost) Exchanges() iter.Seq[*Exchange] { return inOrder(v.exchanges) }

// QueueCount returns how many queues the vhost has.
func (v *Vhost) QueueCount() int { return len(v.queues) }

// ExchangeCount returns how many exchanges the vhost has.
func (v *Vhost) ExchangeCount() int { return len(v.exchanges) }

// PutVhost creates a virtual host, in which the caller gets every permission, or
// changes its description. Its reply has Created.
type PutVhost struct{ VhostState }

func (p *PutVhost) apply(c *call) *queue.Error {
	if v := c.vhosts[p.Name]; v != nil {
		v.VhostState = p.VhostState
		return nil
	}
	c.addVhost(p.VhostState).declareStandardExchanges()
	if c.users[c.User] != nil {
		_ = (&SetPermission{Name: c.User, Permission: FullPermission(p.Name)}).apply(c) // both exist
	}
	c.reply.Created = true
	c.accessChanged()
	return nil
}

// DeleteVhost deletes a virtual host with all that is in it.
type DeleteVhost struct{ Name string }

func (d *DeleteVhost) apply(c *call) *queue.Error {
	v, err := c.Machine.Vhost(d.Name)
	if err != nil {
		return err
	}
	for q := range inOrder(c.queues) {
		if q.vhost != v {
			continue
		}
		q.Awaited = false
		if c.deleteQueue(q, false); !q.gone {
			c.dropQueue(q)
		}
	}
	for name, user := range c.users {
		changed := *user
		changed.Permissions = slices.DeleteFunc(slices.Clone(user.Permissions), func(p Permission) bool { return p.Vhost == d.Name })
		c.users[name] = &changed
	}
	delete(c.vhosts, d.Name)
	c.publishedTo = nil
	c.accessChanged()
	return nil
}
