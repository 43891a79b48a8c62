package fsm

import (
	"iter"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/selector"
	"github.com/sluicemq/sluice/queue/wire"
)

// TopicPrefix starts the name of an exchange's backlog or history queue.
const TopicPrefix = "topic/"

// ReservedPrefix starts the names that only the broker may give.
const ReservedPrefix = "amq."

// ExchangeDefinition is what declaring an exchange fixes.
type ExchangeDefinition struct {
	Name, Type string
	Durable    bool        `codec:",omitempty"`
	AutoDelete bool        `codec:",omitempty"`
	Internal   bool        `codec:",omitempty"`
	Arguments  field.Table `codec:",omitempty"`
}

// An Exchange routes messages. Outside this package it is read-only.
type Exchange struct {
	ExchangeDefinition
	vhost             *Vhost
	options           queue.ExchangeOptions
	policy            string
	router            queue.Router
	topic             *Queue // its backlog or history, if it has one
	outbound, inbound bindingSet
	selectors         map[*queue.Binding]*selector.Selector // of the outbound bindings that have one
	shortcuts         shortcuts
	reachedAt         uint64
}

func (x *Exchange) String() string { return x.vhost.describe("exchange", x.Name) }

// Topic returns the exchange's backlog or history queue, or nil.
func (x *Exchange) Topic() *Queue { return x.topic }

// Routing returns the type that the exchange routes as.
func (x *Exchange) Routing() string { return x.options.Routing }

// Consumable reports whether each message goes to one subscriber.
func (x *Exchange) Consumable() bool { return x.options.Distributor.KeepsBacklog() }

// Inbound yields the bindings whose destination is the exchange, in order.
func (x *Exchange) Inbound() iter.Seq[*queue.Binding] { return slices.Values(x.inbound.sorted()) }

func (v *Vhost) declareStandardExchanges() {
	for _, d := range []ExchangeDefinition{
		{Type: queue.Direct},
		{Name: "amq.direct", Type: queue.Direct},
		{Name: "amq.fanout", Type: queue.Fanout},
		{Name: "amq.topic", Type: queue.Topic},
		{Name: "amq.headers", Type: queue.HeadersType},
		{Name: "amq.match", Type: queue.HeadersType},
	} {
		d.Durable = true
		x, _ := v.newExchange(d)
		v.exchanges[d.Name] = x
	}
}

// newExchange returns an exchange that is not yet in the vhost.
func (v *Vhost) newExchange(d ExchangeDefinition) (*Exchange, *queue.Error) {
	options, err := queue.ParseExchangeOptions(d.Type, d.Arguments, v.describe("exchange", d.Name))
	if err != nil {
		return nil, err
	}
	return &Exchange{ExchangeDefinition: d, vhost: v, options: options, router: options.NewRouter()}, nil
}

// topicDefinition returns the queue that the exchange needs, if it needs one.
func (x *Exchange) topicDefinition() (d Definition, needed bool) {
	d = Definition{Name: TopicPrefix + x.Name, Durable: true}
	if x.Consumable() {
		d.Arguments = x.Arguments.Without(queue.DistributorKey)
	} else {
		d.Arguments = d.Arguments.Append("x-max-length", field.Int(x.options.HistorySize))
	}
	return d, x.Consumable() || x.options.HistorySize > 0
}

var errDefaultExchange = queue.AccessRefused.Errorf("operation not permitted on the default exchange")

// DeclareExchange creates an exchange or checks the one that exists. Its reply has Created.
type DeclareExchange struct {
	ExchangeDefinition
	Passive bool `codec:",omitempty"`
	// Distributor is recorded in the arguments of a new exchange that names none.
	Distributor string `codec:",omitempty"`
}

func (d *DeclareExchange) apply(c *call) *queue.Error {
	v, err := c.vhost()
	switch {
	case err != nil:
		return err
	case d.Name == "":
		return errDefaultExchange
	case d.Passive:
		_, err = v.Exchange(d.Name)
		return err
	}
	current := v.exchanges[d.Name]
	if current == nil && d.Distributor != "" && d.Arguments.Get(queue.DistributorKey).Kind == field.Missing {
		d.Arguments = d.Arguments.With(queue.DistributorKey, field.String(d.Distributor))
	}
	x, err := v.newExchange(d.ExchangeDefinition)
	if err != nil {
		return err
	}
	if current != nil {
		return d.matches(current)
	}
	c.reply.Created = true
	return c.createExchange(x)
}

func (m *Machine) createExchange(x *Exchange) *queue.Error {
	v := x.vhost
	if strings.HasPrefix(x.Name, ReservedPrefix) {
		return queue.AccessRefused.Errorf("exchange name '%s' contains reserved prefix '%s*'", x.Name, ReservedPrefix)
	}
	if d, needed := x.topicDefinition(); needed {
		options, err := d.check(v)
		switch {
		case err != nil:
			return err
		case len(d.Name) > wire.MaxShort:
			return queue.PreconditionFailed.Errorf("the name of %s is too long for that of its queue, which adds '%s'", x, TopicPrefix)
		case v.queues[d.Name] != nil:
			return queue.PreconditionFailed.Errorf("%s needs the name of %s", x, v.queues[d.Name])
		}
		x.topic = m.createQueue(v, d, options)
		x.topic.exchange = x
		x.topic.govern(nil)
	}
	x.govern()
	v.exchanges[x.Name] = x
	return nil
}

func (d *ExchangeDefinition) matches(x *Exchange) *queue.Error {
	switch {
	case d.Type != x.Type:
		return queue.Inequivalent("type", x.String(), d.Type, x.Type)
	case d.Durable != x.Durable:
		return queue.Inequivalent("durable", x.String(), d.Durable, x.Durable)
	case d.AutoDelete != x.AutoDelete:
		return queue.Inequivalent("auto_delete", x.String(), d.AutoDelete, x.AutoDelete)
	case d.Internal != x.Internal:
		return queue.Inequivalent("internal", x.String(), d.Internal, x.Internal)
	}
	return queue.EquivalentExchangeOptions(d.Type, d.Arguments, x.Arguments, x.String())
}

// DeleteExchange deletes an exchange, if there is one. Its reply's ID is 1 if there was.
type DeleteExchange struct {
	Name     string
	IfUnused bool `codec:",omitempty"`
}

func (d *DeleteExchange) apply(c *call) *queue.Error {
	v, err := c.vhost()
	if err != nil {
		return err
	}
	switch x := v.exchanges[d.Name]; {
	case d.Name == "":
		return errDefaultExchange
	case strings.HasPrefix(d.Name, ReservedPrefix):
		return queue.AccessRefused.Errorf("deletion of system %s not allowed", v.describe("exchange", d.Name))
	case x == nil:
	case d.IfUnused && len(x.outbound) > 0:
		return queue.PreconditionFailed.Errorf("%s in use", x)
	default:
		c.reply.ID = 1
		c.deleteExchange(x)
	}
	return nil
}

func (m *Machine) deleteExchange(x *Exchange) {
	x.AutoDelete = false             // or losing its bindings would delete it a second time
	x.router = x.options.NewRouter() // an empty one has nothing to take apart
	m.unbindAll(x.vhost, x.outbound)
	m.unbindAll(x.vhost, x.inbound)
	delete(x.vhost.exchanges, x.Name)
	m.publishedTo = nil
	if x.topic != nil {
		m.deleteQueue(x.topic, false)
	}
}
