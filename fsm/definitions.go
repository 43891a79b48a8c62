package fsm

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// Definitions is things that are to exist. What else exists is left alone.
type Definitions struct {
	Vhosts      []VhostState
	Users       []PutUser
	Permissions []SetPermission
	Contents    []*VhostContents
	ClusterName string
	// Distributor is recorded in new exchanges that name none.
	Distributor string
}

// VhostContents is the part of Definitions that lies in one vhost.
type VhostContents struct {
	Vhost     string
	Policies  []Policy
	Exchanges []ExchangeDefinition
	Queues    []Definition
	Bindings  []queue.Binding
}

// Import makes all of some Definitions, or none. They can be larger than a
// command, so their encoding comes ahead of it, by AppendChunk.
type Import struct {
	// Digest, if set, identifies definitions that a node was started with. They
	// are imported once, so that a restart undoes no later change.
	Digest string `codec:",omitempty"`
}

func (i *Import) apply(c *call) *queue.Error {
	var encoded []byte
	if ch := c.existing(); ch != nil {
		for _, chunk := range ch.Chunks {
			encoded = append(encoded, c.pager.Blob(chunk)...)
		}
		c.Released += uint64(len(encoded))
		ch.Chunks = nil
	}
	var d Definitions
	switch {
	case wire.Unpack(encoded, &d) != nil || slices.Contains(d.Contents, nil):
		return queue.InternalError.Errorf("the definitions could not be decoded")
	case i.Digest != "" && i.Digest == c.StartDefinitions:
		return nil
	}
	if err := d.declare(&call{Machine: c.understudy(&d), Caller: c.Caller, address: c.address}); err != nil {
		return err
	}
	c.StartDefinitions = cmp.Or(i.Digest, c.StartDefinitions)
	err := d.declare(&call{Machine: c.Machine, Caller: c.Caller, address: c.address})
	c.reply.Created = true
	return err
}

// understudy returns a machine without messages or clients, on which declaring
// d succeeds just if it would on m. Trying there first is what makes an import
// atomic, with no second copy of the rules.
func (m *Machine) understudy(d *Definitions) *Machine {
	u := empty(nil)
	u.users, u.members = maps.Clone(m.users), m.members
	for _, v := range m.vhosts {
		u.addVhost(v.VhostState).policies = slices.Clone(v.policies)
	}
	for _, contents := range d.Contents {
		v, copied := m.vhosts[contents.Vhost], u.vhosts[contents.Vhost]
		if v == nil {
			continue
		}
		copyQueue := func(name string) *Queue {
			if q := v.queues[name]; q != nil && copied.queues[name] == nil {
				u.register(copied, &Queue{QueueState: QueueState{Definition: q.Definition, ID: u.nextID(), QueueStatus: QueueStatus{Owner: q.Owner}}, options: q.options})
			}
			return copied.queues[name]
		}
		for name, x := range v.exchanges {
			copied.exchanges[name], _ = copied.newExchange(x.ExchangeDefinition)
			if x.topic != nil {
				topic := copyQueue(x.topic.Name)
				copied.exchanges[name].topic, topic.exchange = topic, copied.exchanges[name]
			}
		}
		for _, x := range contents.Exchanges {
			copyQueue(TopicPrefix + x.Name)
		}
		for _, q := range contents.Queues {
			copyQueue(q.Name)
		}
		for _, b := range contents.Bindings {
			copyQueue(b.Destination)
		}
	}
	return u
}

// declare stops at the first refusal.
func (d *Definitions) declare(c *call) (err *queue.Error) {
	do := func(command Command) {
		if err == nil {
			err = command.apply(c)
		}
	}
	for _, v := range d.Vhosts {
		do(&PutVhost{v})
	}
	// Administrators go first, so that one may take over from the last.
	for _, administrators := range []bool{true, false} {
		for _, user := range d.Users {
			if slices.Contains(user.Tags, AdministratorTag) == administrators {
				do(&user)
			}
		}
	}
	for _, permission := range d.Permissions {
		do(&permission)
	}
	if d.ClusterName != "" {
		do(&NameCluster{d.ClusterName})
	}
	for _, contents := range d.Contents {
		c.Caller.Vhost = contents.Vhost
		for _, x := range contents.Exchanges {
			do(&DeclareExchange{ExchangeDefinition: x, Distributor: d.Distributor})
		}
		for _, q := range contents.Queues {
			do(&DeclareQueue{Definition: q})
		}
		for _, b := range contents.Bindings {
			do(&Bind{b})
		}
		if err == nil && len(contents.Policies) > 0 {
			err = c.putPolicies(contents.Policies)
		}
	}
	return err
}

// NameCluster sets the name that people know the cluster by.
type NameCluster struct{ Name string }

func (n *NameCluster) apply(c *call) *queue.Error {
	c.ClusterName = n.Name
	c.accessChanged()
	return nil
}
