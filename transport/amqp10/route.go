package amqp10

import (
	"cmp"

	"github.com/sluicemq/sluice/fsm"
)

// maxRelayRoutes is how many addresses an anonymous link remembers. Past it, it forgets them all.
const maxRelayRoutes = 256

// A route is how messages to a node are published.
type route struct {
	node
	exchange, routingKey []byte
	// mandatory is unset for a JMS topic, where having no subscriber is no failure.
	mandatory bool
}

func newRoute(n node, topic bool) *route {
	if n.isQueue {
		n.keyIsSubject = false
		return &route{node: n, routingKey: []byte(n.name), mandatory: true}
	}
	return &route{node: n, exchange: []byte(n.name), routingKey: []byte(n.key), mandatory: !topic}
}

// relay finds the route to the address in a message.
func (l *incoming) relay() (*route, *fault) {
	to := l.sections.To
	if len(to) == 0 {
		return nil, preconditionFailed.errorf("a message on a link without a target address needs the property 'to'")
	}
	if l.stale.Swap(false) || len(l.routes) >= maxRelayRoutes || l.routes == nil {
		l.routes = map[string]*route{}
	}
	jmsQueue, jmsTopic := l.sections.JMSDestination()
	// JMS may have a queue and a topic of one name.
	if r := l.routes[string(to)]; r != nil && (!jmsQueue || r.isQueue) && jmsTopic != r.mandatory {
		return r, nil
	}
	n, err := parseAddress(string(to))
	if err == nil && !n.isQueue && !n.isExchange {
		// A JMS producer makes its destination, whether it attaches to it or not.
		if err = l.do(&fsm.Sync{}); err == nil && !l.find(&n, jmsTopic, true) && (jmsQueue || jmsTopic) {
			err = l.create(&n)
		}
	}
	if err = cmp.Or(err, refusal(l.broker.CheckDefinition(nil, n.name, n.key))); err != nil {
		return nil, err
	}
	r := newRoute(n, jmsTopic)
	l.routes[string(to)] = r
	return r, nil
}
