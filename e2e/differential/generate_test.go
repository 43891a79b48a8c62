package differential

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/e2e/transcript"
)

// In an operation, $ stands for the run's prefix.
var (
	queues    = []string{"$q1", "$q2", "$q3"}
	exchanges = []string{"$x1", "$x2", "$x3"}
)

// The queue limited refuses publishes. It is never bound, and is published to
// only with confirms, since all else about a refusal differs on purpose. The queue
// dead takes dead letters and has no arguments, so no chain of them depends on timing.
const limited, dead = "$limited", "$dead"

// A generator makes operations that are mostly valid, given what it has heard.
type generator struct {
	*rand.Rand
	// usual is how each queue and exchange is declared, most of the time.
	usual map[string]string
	// bounded are the queues with a length limit. Nothing is requeued to them,
	// because RabbitMQ would drop what a waiting consumer gets from Sluice.
	bounded map[string]bool
	// single are the queues that may have a single active consumer. A later consumer of theirs
	// has a lower priority, because a higher one takes over in Sluice, and not on a classic queue.
	single map[string]bool
	// committing is the channel that has staged a publish. It ends its transaction before
	// anything else happens, because RabbitMQ routes at the publish, and Sluice at the commit.
	committing uint16
	bindings   []string
	state      [channels + 1]channelState
	serial     int
}

type channelState struct {
	// A channel has one consumer at most, since the order of two queues' deliveries is a race.
	consumer                  string
	noAck                     bool
	confirming, transactional bool
	held                      []string
	// rejecting is set while its transaction holds a rejection. Nothing more joins that,
	// because RabbitMQ delivers between a transaction's parts, and Sluice after them all.
	rejecting bool
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func (g *generator) maybe(percent int, text string) string {
	if g.chance(percent) {
		return text
	}
	return ""
}

func table(name string, fields ...string) string {
	fields = slices.DeleteFunc(fields, func(f string) bool { return f == "" })
	if len(fields) == 0 {
		return ""
	}
	return " " + name + "={" + strings.Join(fields, ",") + "}"
}

// opening declares everything once.
func (g *generator) opening() (operations []string) {
	g.usual = map[string]string{
		dead:    " durable",
		limited: ` durable arguments={"x-max-length":2,"x-overflow":"reject-publish"}`,
	}
	for _, name := range exchanges {
		g.usual[name] = g.exchangeDefinition()
		operations = append(operations, "exchange.declare exchange="+name+g.usual[name])
	}
	g.bounded, g.single = map[string]bool{}, map[string]bool{}
	for _, name := range queues {
		g.bounded[name] = g.chance(30)
		g.usual[name] = g.queueDefinition(name)
	}
	for _, name := range append([]string{dead, limited}, queues...) {
		operations = append(operations, "queue.declare queue="+name+g.usual[name])
	}
	for range 5 {
		operations = append(operations, g.bind())
	}
	return operations
}

func (g *generator) exchangeDefinition() string {
	return " type=" + g.pick("direct", "fanout", "topic", "topic", "headers") + g.maybe(50, " durable") + g.maybe(15, " auto-delete") +
		g.maybe(8, " internal") + table("arguments", g.maybe(30, `"alternate-exchange":"`+g.pick(exchanges...)+`"`))
}

func (g *generator) queueDefinition(name string) string {
	shape, deadLetters := g.pick("", "", `"x-max-priority":3`, `"x-message-ttl":0`), ""
	if g.bounded[name] {
		shape = g.pick(`"x-max-length":`+g.pick("0", "1", "3"), `"x-max-length-bytes":12`)
	}
	if name == queues[0] { // two queues' dead letters would race
		deadLetters = `"x-dead-letter-exchange":"","x-dead-letter-routing-key":"` + dead + `"`
	}
	flags := g.pick(" durable", " durable", "", " exclusive") + g.maybe(15, " auto-delete")
	single := g.maybe(15, `"x-single-active-consumer":true`)
	g.single[name] = g.single[name] || single != ""
	return flags + table("arguments", shape, single, deadLetters)
}

func (g *generator) badArgument() string {
	return table("arguments", g.pick(`"x-message-ttl":-1`, `"x-expires":0`, `"x-max-length":-1`, `"x-max-length":"many"`, `"x-overflow":"spill"`,
		`"x-dead-letter-routing-key":"k"`, `"x-dead-letter-exchange":7`, `"x-max-priority":256`, `"x-queue-type":"odd"`, `"x-single-active-consumer":3`))
}

func (g *generator) queue() string {
	return g.pick(g.pick(queues...), g.pick(queues...), g.pick(queues...), g.pick(dead, dead, limited))
}

func (g *generator) key(words ...string) string {
	var key []string
	for range g.IntN(4) {
		key = append(key, g.pick(words...))
	}
	return strings.Join(key, ".")
}

func (g *generator) bind() string {
	rest := " key=" + g.key("a", "a", "b", "*", "#", "#") + table("arguments",
		g.maybe(40, `"x-match":"`+g.pick("all", "any", "all-with-x", "any-with-x")+`"`),
		g.maybe(30, `"h":`+g.pick("1", `"v"`, "null")), g.maybe(20, `"i":true`), g.maybe(15, `"x-h":1`))
	binding := "queue.bind queue=" + g.pick(queues...) + " exchange=" + g.pick(exchanges...) + rest
	if g.chance(20) {
		binding = "exchange.bind destination=" + g.pick(exchanges...) + " source=" + g.pick(exchanges...) + rest
	}
	g.bindings = append(g.bindings, binding)
	return binding
}

func (g *generator) publish(ch *channelState) string {
	g.serial++
	body := fmt.Sprint(" body=m", g.serial)
	if ch.confirming && g.chance(15) {
		return "basic.publish key=" + limited + body
	}
	key := func() string { return g.key("a", "a", "b", "") }
	if g.chance(3) { // one fault at a time, since which of two is named may differ
		return "basic.publish key=" + dead + g.pick(" expiration=soon", " expiration=-1", " user-id=mallory", ` headers={"CC":"text"}`, ` headers={"BCC":1}`)
	}
	exchange := g.pick(exchanges...)
	if g.chance(50) {
		exchange, key = "", func() string { return g.pick(queues...) }
	}
	to, blind := key(), key()
	if blind == to { // RabbitMQ would then reorder the keys in x-death
		blind = "c"
	}
	return "basic.publish exchange=" + exchange + " key=" + to + body + g.maybe(40, " mandatory") +
		g.maybe(40, " priority="+g.pick("1", "2", "3", "9")) + g.maybe(30, " delivery-mode=2") +
		g.maybe(10, " expiration=3600000") +
		g.maybe(5, " user-id=guest") + g.maybe(10, " content-type=text/plain message-id=7 timestamp=12 app-id=a") +
		table("headers", g.maybe(30, `"h":`+g.pick("1", "2", `"v"`)), g.maybe(20, `"i":true`), g.maybe(15, `"x-h":1`),
			g.maybe(12, `"CC":["`+key()+`"]`), g.maybe(12, `"BCC":["`+blind+`"]`))
}

func (g *generator) settle(ch *channelState) string {
	tag := "99999"
	if len(ch.held) > 0 && g.chance(97) {
		i := g.IntN(len(ch.held))
		tag = ch.held[i]
		if g.chance(30) {
			ch.held = ch.held[i+1:]
			return g.pick("basic.ack", "basic.nack", "basic.nack requeue") + " multiple tag=" + tag
		}
		ch.held = slices.Delete(ch.held, i, i+1)
	}
	return g.pick("basic.ack", "basic.ack", "basic.nack", "basic.nack requeue", "basic.reject", "basic.reject requeue") + " tag=" + tag
}

func (g *generator) consume(ch *channelState) string {
	if ch.consumer != "" {
		return "basic.cancel consumer=" + ch.consumer
	}
	if g.chance(40) { // never under a running consumer, where it differs on purpose
		return "basic.qos count=" + g.pick("0", "1", "1", "2")
	}
	g.serial++
	name := g.queue()
	ch.noAck = g.chance(20) || g.bounded[name]
	// Each has a priority of its own, since whose turn it is among equals is not specified.
	priority := g.IntN(5)*1000 - g.serial
	if g.single[name] {
		priority = -g.serial
	}
	text := fmt.Sprintf(`basic.consume queue=%s consumer=c%d arguments={"x-priority":%d}`, name, g.serial, priority)
	if ch.noAck {
		text += " no-ack"
	}
	return text + g.maybe(10, " exclusive")
}

func (g *generator) topology() string {
	q, x := g.pick(queues...), g.pick(exchanges...)
	switch n := g.IntN(100); {
	case n < 22:
		return "queue.declare queue=" + q + g.usual[q]
	case n < 30:
		return "queue.declare queue=" + g.pick(q+g.queueDefinition(q), q+" passive", "$never durable"+g.badArgument())
	case n < 45:
		return "exchange.declare exchange=" + x + g.usual[x]
	case n < 50:
		return "exchange.declare exchange=" + x + g.pick(g.exchangeDefinition(), " passive", " type=odd")
	case n < 70:
		return g.bind()
	case n < 80:
		return strings.Replace(g.pick(g.bindings...), ".bind", ".unbind", 1)
	case n < 86:
		return "queue.purge queue=" + g.queue()
	case n < 92:
		return "queue.delete queue=" + q + g.maybe(40, " if-unused") + g.maybe(40, " if-empty")
	case n < 95:
		return "exchange.delete exchange=" + x + g.maybe(50, " if-unused")
	}
	return g.pick("queue.declare durable queue=amq.$", "exchange.declare type=direct exchange=amq.$", "exchange.declare type=direct",
		"exchange.delete exchange=amq.direct", "exchange.delete", "exchange.declare exchange=amq.topic type=topic durable",
		"exchange.declare exchange=amq.topic type=direct durable", "queue.bind key=k queue="+q, "queue.unbind key=k queue="+q,
		"exchange.bind source="+x, "exchange.bind destination="+x, "basic.cancel consumer=nobody")
}

func (g *generator) next() (channel uint16, text string) {
	channel = uint16(1 + g.IntN(channels))
	if g.committing != 0 {
		if channel = g.committing; g.chance(50) {
			return channel, g.publish(&g.state[channel])
		}
		g.committing = 0
		return channel, g.pick("tx.commit", "tx.commit", "tx.rollback")
	}
	ch := &g.state[channel]
	switch n := g.IntN(100); {
	case n < 53 && ch.rejecting:
		return channel, "tx.commit"
	case n < 35:
		if ch.transactional {
			g.committing = channel
		}
		return channel, g.publish(ch)
	case n < 53 && (len(ch.held) > 0 || g.chance(3)):
		text = g.settle(ch)
		ch.rejecting = ch.transactional && !strings.HasPrefix(text, "basic.ack")
		return channel, text
	case n < 58:
		name := g.queue()
		if g.bounded[name] || g.chance(25) {
			name += " no-ack"
		}
		return channel, "basic.get queue=" + name
	case n < 68:
		return channel, g.consume(ch)
	case n < 72 && ch.transactional:
		return channel, g.pick("tx.commit", "tx.commit", "tx.rollback")
	case n < 74:
		return channel, g.pick("confirm.select", "confirm.select", "confirm.select", "tx.select", "tx.select", "tx.commit", "basic.recover requeue", "channel.close")
	}
	return channel, g.topology()
}

func (g *generator) hear(channel uint16, line transcript.Line) {
	ch := &g.state[channel]
	switch line.Name {
	case "channel.close", "channel.close-ok":
		*ch = channelState{}
	case "basic.consume-ok":
		ch.consumer = line.Fields["consumer"]
	case "basic.cancel", "basic.cancel-ok":
		if line.Fields["consumer"] == ch.consumer {
			ch.consumer = ""
		}
	case "basic.deliver", "basic.get-ok":
		if line.Name == "basic.get-ok" || !ch.noAck {
			ch.held = append(ch.held, line.Fields["tag"])
		}
	case "basic.recover-ok":
		ch.held = nil
	case "confirm.select-ok":
		ch.confirming = true
	case "tx.select-ok":
		ch.transactional = true
	case "tx.commit-ok", "tx.rollback-ok":
		ch.rejecting = false
	}
}
