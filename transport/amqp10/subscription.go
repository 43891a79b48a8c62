package amqp10

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/selector"
	"github.com/sluicemq/sluice/queue/wire"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
	"github.com/sluicemq/sluice/transport/broker"
)

// keepsUnsettledState is the terminus durability of a JMS durable subscription.
const keepsUnsettledState = 2

// subscriptionQueue names the queue of a subscription that can be found again.
// JMS ends a link's name with "|" and a suffix when several links share one.
func subscriptionQueue(container, link string, shared, global, volatile bool) string {
	if shared {
		link, _, _ = strings.Cut(link, "|")
	}
	name := "subscription/"
	if !global {
		name += "client/" + url.PathEscape(container) + "/"
	} else {
		name += "global/"
	}
	if name += url.PathEscape(link); volatile {
		name += "/volatile"
	}
	if len(name) > wire.MaxShort {
		return fmt.Sprintf("%.190s#%x", name, sha256.Sum256([]byte(name)))
	}
	return name
}

func selecting(text string) field.Table {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	return field.Table{}.Append(fsm.SelectorKey, field.String(text))
}

// selector returns the source's selector, or "".
func (t *terminus) selector() (string, *fault) {
	text, _ := t.filter(codec.SelectorFilter)
	if _, err := selector.Parse(text); err != nil {
		return "", invalidField.errorf("invalid selector: %v", err)
	}
	return text, nil
}

// everything is the key that binds to all of an exchange's messages, where "" does not.
var everything = map[string]string{queue.Topic: "#", queue.ConsistentHash: "1"}

// subscribe binds a queue for a source that is an exchange, and says how to consume
// it. The selector goes in the binding, so that what it passes over does not pile up.
func (l *outgoing) subscribe(link string, t *terminus, exchange node, text string) (wanted fsm.Consume, err *fault) {
	if _, found := t.filter(codec.NoLocalFilter); found {
		return wanted, notImplemented.errorf("the no-local filter is not supported")
	}
	binding := queue.Binding{Source: exchange.name, Key: exchange.key, Arguments: selecting(text)}
	if key, found := t.filter(codec.DirectBindingFilter); found {
		binding.Key = key
	} else if !exchange.keyed {
		binding.Key = everything[l.conn.Lookup(exchange.name).Routing]
	}
	shared, forever := t.has("shared"), t.timeout == 0 && (t.durable > 0 || t.expiry == expireNever)
	if t.copies = true; !shared && !forever && t.timeout == 0 {
		t.expiry = expireOnDetach
		if binding.Destination, err = l.declareTemporary(); err != nil {
			return wanted, err
		}
		return fsm.Consume{Queue: binding.Destination}, l.do(&fsm.Bind{Binding: binding})
	}
	definition := fsm.Definition{Durable: true, AutoDelete: !forever}
	definition.Name = subscriptionQueue(l.container, link, shared, shared && t.has("global"), !forever && t.timeout == 0)
	if binding.Destination = definition.Name; t.timeout > 0 {
		definition.Arguments = timed(t.timeout)
	}
	if err = l.declareSubscription(&definition, &binding); err != nil {
		return wanted, err
	}
	// An existing subscription keeps the lifetime that it was made with. The terminus
	// changes only now, since an attach that has failed may be tried again with it.
	t.expiry = expireOnDetach
	if t.timeout = uint32(l.conn.Lookup(definition.Name).AutoDeleteDelay / 1000); !definition.AutoDelete {
		l.lifetime.durable, t.expiry = definition.Name, expireNever
	}
	return fsm.Consume{Queue: definition.Name, Steal: !shared}, nil
}

// declareSubscription resumes a subscription, or makes it. As in JMS, one that
// was to another topic or had another selector is replaced.
func (l *outgoing) declareSubscription(definition *fsm.Definition, binding *queue.Binding) *fault {
	same := func(b *queue.Binding) bool {
		return b.Source == binding.Source && b.Key == binding.Key && b.Arguments.Equal(binding.Arguments)
	}
	// Nothing is deleted or made for a subscriber who would then be refused.
	id, vhost := l.conn.Identity, l.conn.Vhost()
	if err := cmp.Or(id.May(vhost, broker.Read, broker.Exchange, binding.Source), id.May(vhost, broker.Read, broker.Queue, definition.Name)); err != nil {
		return refusal(err)
	}
	if existing := l.conn.Lookup(definition.Name); len(existing.Bindings) > 0 && !slices.ContainsFunc(existing.Bindings, same) {
		if err := l.deleteSubscription(definition.Name); err != nil {
			return err
		}
	} else if existing.Queue != nil {
		*definition = *existing.Queue
	}
	declared, err := l.doOn(l.control, &fsm.DeclareQueue{Definition: *definition})
	if err != nil {
		return err
	}
	if err = l.do(&fsm.Bind{Binding: *binding}); err != nil && declared.Created {
		_ = l.deleteSubscription(definition.Name) // the refusal to bind is what the client needs to hear
	}
	return err
}

func (l *link) deleteSubscription(name string) *fault {
	err := l.do(&fsm.DeleteQueue{Name: name, IfUnused: true})
	if err != nil && err.condition == preconditionFailed {
		err.condition = resourceLocked
	}
	return err
}

// recall fills in the source of a durable subscription, for a client that sent
// none. That is how JMS reaches one in order to unsubscribe.
func (l *outgoing) recall(link string, t *terminus) (fsm.Consume, *fault) {
	name := subscriptionQueue(l.container, link, false, false, false)
	if strings.HasSuffix(link, "|global") {
		name = subscriptionQueue(l.container, link, true, true, false)
	}
	existing := l.conn.Lookup(name)
	if existing.Queue == nil {
		return fsm.Consume{}, notFound.errorf("no subscription %q", link)
	}
	*t = terminus{kind: codec.Source, durable: keepsUnsettledState, expiry: expireNever, copies: true}
	if existing.AutoDeleteDelay > 0 {
		t.expiry, t.timeout = expireOnDetach, uint32(existing.AutoDeleteDelay/1000)
	}
	if len(existing.Bindings) > 0 {
		t.address = existing.Bindings[0].Source
	}
	l.lifetime = lifetime{durable: name, unsubscribing: true}
	return fsm.Consume{Queue: name}, nil
}
