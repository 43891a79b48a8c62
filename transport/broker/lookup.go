package broker

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// Named is what a name stands for in a vhost, where a queue and an exchange may share one.
type Named struct {
	// Queue and Exchange are nil if there is none.
	Queue    *fsm.Definition
	Exchange *fsm.ExchangeDefinition
	// Bindings are those to the queue, and AutoDeleteDelay is its option.
	Bindings        []*queue.Binding
	AutoDeleteDelay int64
	// DeadLetters is set if the queue has a dead-letter exchange.
	DeadLetters bool
	// Routing is the type that the exchange routes as.
	Routing string
	// Subject is set for a user's subject queue, which a publish creates.
	Subject bool
}

// Lookup serves a protocol whose addresses do not say what they name. It reads
// this node's state, so it follows an fsm.Sync if it must be current. It checks
// no permission: whatever is then done with the name does.
func (c *Connection) Lookup(name string) (named Named) {
	if user, ok := strings.CutPrefix(name, fsm.SubjectPrefix); ok {
		named.Subject = c.broker.access.Load().users[user] != nil
	}
	c.broker.node.View(func(m *fsm.Machine, _ int64) {
		v, err := m.Vhost(c.Vhost())
		if err != nil {
			return
		}
		if q, err := m.Queue(v.Name, name); err == nil {
			definition := q.Definition
			named.Queue, named.Bindings, named.AutoDeleteDelay = &definition, slices.Collect(q.Bindings()), q.Options().AutoDeleteDelay
			named.DeadLetters = q.Options().DeadLetters
		}
		if x, err := v.Exchange(name); err == nil {
			definition := x.ExchangeDefinition
			named.Exchange, named.Routing = &definition, x.Routing()
		}
	})
	return named
}
