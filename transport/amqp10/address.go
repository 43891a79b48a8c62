package amqp10

import (
	"crypto/rand"
	"net/url"
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
	"github.com/sluicemq/sluice/transport/amqp10/message"
	"github.com/sluicemq/sluice/transport/broker"
)

// A node is what an address names: a queue, or an exchange and perhaps a key.
type node struct {
	name                string
	isQueue, isExchange bool // neither, for a bare name that has not been looked up
	key                 string
	keyed, keyIsSubject bool
	// creates is set if the address makes its node when there is none.
	creates bool
}

// temporaryTopicPrefix starts the name of a dynamic exchange.
const temporaryTopicPrefix = "temporary-topic."

// parseAddress reads RabbitMQ's forms, old and new. Anything else is a bare name.
func parseAddress(address string) (node, *fault) {
	prefix, rest := "", address
	for _, known := range []string{message.QueuePrefix, "/exchanges/", "/amq/queue/", "/queue/", "/exchange/", "/topic/"} {
		if after, ok := strings.CutPrefix(address, known); ok {
			prefix, rest = known, after
		}
	}
	n := node{name: rest}
	switch prefix {
	case "":
		n.keyIsSubject, n.creates = true, true
		return n, nil
	case "/topic/":
		return node{name: "amq.topic", isExchange: true, key: rest, keyed: true}, nil
	case "/exchanges/", "/exchange/":
		n.name, n.key, n.keyed = strings.Cut(rest, "/")
		n.isExchange, n.keyIsSubject = true, !n.keyed && prefix == "/exchange/"
	default:
		n.isQueue, n.creates = true, prefix == "/queue/"
	}
	name, nameErr := url.PathUnescape(n.name)
	key, keyErr := url.PathUnescape(n.key)
	if nameErr != nil || keyErr != nil || n.isQueue && name == "" {
		return n, invalidField.errorf("the address %q must have a percent-encoded name after %s", address, prefix)
	}
	if n.name, n.key = name, key; n.isExchange && name == "amq.default" {
		n.name = ""
	}
	return n, nil
}

// find settles what the node is by this node's state, and reports whether it exists.
func (c *connection) find(n *node, wantsTopic, sending bool) (exists bool) {
	named := c.conn.Lookup(n.name)
	implicit := named.Subject || strings.HasPrefix(n.name, broker.CommandPrefix)
	hasQueue, hasExchange := named.Queue != nil || implicit && sending, named.Exchange != nil
	if !n.isQueue && !n.isExchange {
		n.isExchange = hasExchange && !hasQueue || wantsTopic && hasExchange == hasQueue
		n.isQueue = !n.isExchange
	}
	return n.isQueue && hasQueue || n.isExchange && hasExchange
}

// create makes the node that an address names, if the address and the user may.
func (c *connection) create(n *node) *fault {
	// The broker's own names are those of temporary nodes, which have gone for good.
	temporary := strings.HasPrefix(n.name, fsm.ReservedPrefix) || strings.HasPrefix(n.name, temporaryTopicPrefix)
	var err *fault
	switch {
	case !n.creates || temporary:
		return c.missing(n)
	case n.isQueue:
		err = c.do(&fsm.DeclareQueue{Definition: fsm.Definition{Name: n.name, Durable: true}})
	default:
		err = c.do(&fsm.DeclareExchange{ExchangeDefinition: fsm.ExchangeDefinition{Name: n.name, Type: queue.Topic, Durable: true}})
	}
	if err != nil && c.find(n, false, false) {
		return nil // someone else has just declared it, in their own way
	}
	return err
}

func (n *node) kind() broker.Resource {
	if n.isQueue {
		return broker.Queue
	}
	return broker.Exchange
}

func (c *connection) missing(n *node) *fault {
	return notFound.errorf("no %s '%s' in vhost '%s'", n.kind(), n.name, c.conn.Vhost())
}

// resolve returns a terminus's node, which it creates if need be.
func (l *link) resolve(t *terminus) (n node, err *fault) {
	if t.dynamic {
		return l.createDynamic(t)
	}
	if n, err = parseAddress(t.address); err != nil || l.find(&n, t.wantsTopic(), t.kind == codec.Target) {
		return n, err
	}
	n.creates = n.creates && !t.has("temporary-queue", "temporary-topic")
	return n, l.create(&n)
}

// timed returns the arguments of a queue that is deleted after so many seconds without use.
func timed(seconds uint32) field.Table {
	return field.Table{}.Append("qpid.auto_delete_timeout", field.Int(int64(seconds)))
}

// declareTemporary makes a queue that goes with the link, or failing that with the connection.
func (l *link) declareTemporary() (name string, err *fault) {
	declare := &fsm.DeclareQueue{Definition: fsm.Definition{Exclusive: true}}
	if err = l.do(declare); err == nil {
		l.lifetime.temporary = append(l.lifetime.temporary, declare.Name)
	}
	return declare.Name, err
}

func (l *link) createDynamic(t *terminus) (n node, err *fault) {
	n = node{isQueue: true}
	t.durable, t.expiry = 0, expireOnDetach
	if t.timeout > 0 && t.kind == codec.Source && !t.wantsTopic() {
		declare := &fsm.DeclareQueue{Definition: fsm.Definition{Arguments: timed(t.timeout)}}
		err = l.do(declare)
		n.name = declare.Name
	} else {
		t.timeout = 0
		n.name, err = l.declareTemporary()
	}
	if t.address = message.QueuePrefix + url.PathEscape(n.name); err != nil || !t.wantsTopic() {
		return n, err
	}
	// Only a queue can belong to a connection. So an auto-delete exchange is
	// kept alive by one that takes nothing, and goes when its subscribers have too.
	t.address = temporaryTopicPrefix + rand.Text()
	anchor := queue.Binding{Source: t.address, Destination: n.name, Arguments: selecting("FALSE")}
	topic := fsm.ExchangeDefinition{Name: t.address, Type: queue.Topic, AutoDelete: true, Arguments: field.Table{}.Append(queue.DistributorKey, field.String("Broadcast"))}
	return node{name: t.address, isExchange: true, keyIsSubject: true}, l.do(&fsm.DeclareExchange{ExchangeDefinition: topic}, &fsm.Bind{Binding: anchor})
}

// A lifetime lists the queues that end with a link.
type lifetime struct {
	// temporary ones go however it ends, and durable goes if the client closes it.
	temporary []string
	durable   string
	// unsubscribing is set if the client attached only to delete that one.
	unsubscribing bool
}

// removeNode returns an error if the client asked to unsubscribe, and cannot.
func (l *link) removeNode(unsubscribe bool) *fault {
	life := l.lifetime
	l.lifetime = lifetime{}
	for _, name := range life.temporary {
		_ = l.control.Do(&fsm.DeleteQueue{Name: name}, func(*fsm.Reply) {}) // at worst it goes with the connection
	}
	if !unsubscribe || life.durable == "" {
		return nil
	}
	if err := l.deleteSubscription(life.durable); life.unsubscribing {
		return err
	}
	return nil // a shared subscription stays for the links that still use it
}
