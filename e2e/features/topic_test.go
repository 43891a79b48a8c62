package features

import (
	"fmt"
	"maps"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
)

func TestConsumableTopics(t *testing.T) {
	play(t, map[string]func(*scene){
		"turns":    subscribersTakeTurns,
		"slow":     slowSubscriberHoldsUpNobody,
		"backlog":  backlogWaitsForAMatch,
		"types":    everyExchangeTypeCanBeConsumable,
		"paused":   pausedQueueIsNoSubscriber,
		"stranded": nothingIsStranded,
		"limits":   backlogHasLimits,
	})
}

func consumable(more amqp.Table) amqp.Table {
	arguments := amqp.Table{"x-distributor": "ConsumableQueue"}
	maps.Copy(arguments, more)
	return arguments
}

// topic declares the scene's consumable topic, and returns its backlog's name.
func (s *scene) topic(kind string, arguments amqp.Table) string {
	s.Helper()
	s.must(s.ch.ExchangeDeclare(s.q, kind, true, false, false, false, consumable(arguments)))
	return "topic/" + s.q
}

type subscriber struct {
	*rig.Channel
	queue      string
	deliveries <-chan amqp.Delivery
}

func (s *scene) subscribe(node int, key string, prefetch int, binding amqp.Table) subscriber {
	s.Helper()
	ch := s.nodes[node%len(s.nodes)].Channel()
	q, err := ch.QueueDeclare("", true, false, false, false, nil)
	s.must(err)
	s.must(ch.QueueBind(q.Name, key, s.q, false, binding))
	return subscriber{ch, q.Name, ch.Subscribe(q.Name, prefetch, nil)}
}

func subscribersTakeTurns(s *scene) {
	s.topic("fanout", amqp.Table{"x-distributor": "ConsumableQueue,1.0"})
	subscribers := []subscriber{s.subscribe(0, "", 10, nil), s.subscribe(1, "", 10, nil), s.subscribe(2, "", 0, nil)}
	for i, body := range numbers(0, 9) {
		s.publish(s.q, "", text(body))
		d := s.expect(subscribers[i%3].deliveries, body)
		equal(s, "exchange", d.Exchange, s.q)
		s.must(d.Ack(false))
		s.settled(subscribers[i%3].Channel)
	}
	equal(s, "backlog", s.nodes[0].Queue("topic/"+s.q).Messages, 0)
}

func slowSubscriberHoldsUpNobody(s *scene) {
	s.topic("fanout", nil)
	slow, quick := s.subscribe(1, "", 1, nil), s.subscribe(2, "", 1, nil)
	for _, body := range numbers(0, 6) {
		s.publish(s.q, "", text(body))
	}
	s.expect(slow.deliveries, "0")
	for _, body := range numbers(1, 6) {
		s.must(s.expect(quick.deliveries, body).Ack(false))
	}
}

func backlogWaitsForAMatch(s *scene) {
	backlog := s.topic("topic", nil)
	s.fill(nil, "")
	s.must(s.ch.QueueBind(s.q, "#", s.q, false, nil))
	returns := s.ch.NotifyReturn(make(chan amqp.Return, 9))
	for _, key := range []string{"us.a", "eu.b", "us.c", "eu.d"} {
		confirmation, err := s.ch.PublishWithDeferredConfirm(s.q, key, true, false, text(key))
		s.must(err)
		equal(s, "confirmed", confirmation.Wait(), true)
	}
	equal(s, "returns", len(returns), 0)
	s.holds(backlog, "us.a eu.b us.c eu.d")
	s.holds(s.q, "")
	browser := s.ch.Subscribe(s.q, 0, amqp.Table{"x-filter-no-consume": true})
	europe := s.subscribe(1, "eu.*", 0, nil)
	s.expect(europe.deliveries, "eu.b eu.d")
	equal(s, "a query", summary(s.query(backlog, "consumable=true")), "us.a +")
	s.must(europe.QueueBind(europe.queue, "*.c", s.q, false, nil))
	s.expect(europe.deliveries, "us.c")
	s.must(europe.QueueUnbind(europe.queue, "eu.*", s.q, nil))
	s.publish(s.q, "eu.e", text("eu.e"))
	s.holds(backlog, "eu.e")
	equal(s, "a browser's deliveries", len(browser), 0)
	s.must(s.ch.ExchangeDelete(s.q, false, false))
	equal(s, "the backlog outlives its topic", s.exists(backlog), false)
}

func everyExchangeTypeCanBeConsumable(s *scene) {
	name := s.q
	for _, kind := range []string{"direct", "topic", "headers"} {
		s.q = name + "." + kind
		backlog := s.topic(kind, nil)
		red := s.subscribe(1, "red", 0, amqp.Table{"colour": "red"})
		s.publish(s.q, "blue", coloured("a", "blue"))
		s.publish(s.q, "red", coloured("b", "red"))
		s.expect(red.deliveries, "b")
		s.holds(backlog, "a")
	}
}

func pausedQueueIsNoSubscriber(s *scene) {
	backlog := s.topic("fanout", nil)
	one := s.subscribe(1, "", 0, nil)
	s.answers(http.StatusNoContent, http.MethodPost, rig.QueuePath(one.queue)+"/pause", "")
	s.publish(s.q, "", text("a"))
	s.holds(backlog, "a")
	s.holds(one.queue, "")
	s.answers(http.StatusNoContent, http.MethodPost, rig.QueuePath(one.queue)+"/resume", "")
	s.expect(one.deliveries, "a")
}

func nothingIsStranded(s *scene) {
	s.fill(nil, "")
	backlog := s.topic("fanout", deadLettering(s.q, amqp.Table{}))
	one, two, three := s.subscribe(0, "", 5, nil), s.subscribe(1, "", 5, nil), s.subscribe(2, "", 5, nil)
	s.publish(s.q, "", text("a"))
	s.must(s.expect(one.deliveries, "a").Nack(false, true))
	equal(s, "redelivered", s.expect(two.deliveries, "a").Redelivered, true)
	s.must(two.Conn.Close())
	s.expect(three.deliveries, "a")
	s.must(second(s.ch.QueueDelete(three.queue, false, false, false)))
	s.must(three.Close())
	s.must(s.expect(one.deliveries, "a").Reject(false))
	s.comesToHold(s.q, "a")
	s.mentions(deaths(s.get(s.q)), backlog+" rejected x1")
	s.holds(two.queue, "")
	equal(s, "backlog", s.nodes[0].Queue(backlog).Messages, 0)
}

func backlogHasLimits(s *scene) {
	s.fill(nil, "")
	backlog := s.topic("fanout", deadLettering(s.q, amqp.Table{"qpid.max_count": 2}))
	s.publish(s.q, "", text("a"), amqp.Publishing{Body: []byte("brief"), Expiration: "1"})
	s.comesToHold(s.q, "brief")
	s.publish(s.q, "", text("b"))
	equal(s, "confirmed when full", s.ch.Offer(s.q, "", text("c")), false)
	s.holds(backlog, "a b")
}

func TestDefaultDistributor(t *testing.T) {
	t.Parallel()
	cluster := rig.Start(t, 1)
	node := cluster.Nodes[0]
	declare := func(name string, arguments amqp.Table) {
		ch := node.Channel()
		ch.Must(ch.ExchangeDeclare(name, "fanout", true, false, false, false, arguments))
	}
	restart := func(flags ...string) {
		node.Stop()
		node.Flags = flags
		cluster.StartAll()
	}
	declare("before", nil)
	restart("--default-distributor", "ConsumableQueue")
	declare("before", nil)
	declare("after", nil)
	declare("named", amqp.Table{"x-distributor": "Broadcast"})
	restart()
	declare("after", nil)
	s := newScene(t, node)
	equal(s, "backlogs", fmt.Sprint(s.exists("topic/before"), s.exists("topic/after"), s.exists("topic/named")), "false true false")
	s.answers(http.StatusOK, http.MethodGet, "/api/exchanges/%2F/after", "", `"x-distributor":"ConsumableQueue"`)
	s.publish("after", "", text("a"))
	s.await("topic/after", func(q httpapi.QueueJSON) bool { return q.Messages == 1 })
}
