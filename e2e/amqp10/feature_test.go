package amqp10

import (
	"fmt"
	"slices"
	"testing"

	"github.com/Azure/go-amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestFeatures(t *testing.T) {
	cluster := rig.Start(t, 3)
	play(t, cluster, map[string]func(*scene){
		"browsing":               browsing,
		"selectors":              selectors,
		"overflow":               overflow,
		"a consumable topic":     consumableTopic,
		"plain subscriptions":    plainSubscriptions,
		"a durable subscription": durableSubscription,
		"a shared subscription":  sharedSubscription,
		"a timed subscription":   timedSubscription,
		"priority delay and ttl": priorityDelayAndTTL,
		"from 0-9-1 and HTTP":    fromOtherProtocols,
		"to 0-9-1 and HTTP":      toOtherProtocols,
		"an admin command":       adminCommand,
	})
	cluster.Verify()
	play(t, cluster, map[string]func(*scene){"a subscription outlives its node": lostSubscriber})
}

func bodies(messages []*amqp.Message) (all []string) {
	for _, m := range messages {
		all = append(all, string(m.GetData()))
	}
	return all
}

func selecting(text string) []amqp.LinkFilter { return []amqp.LinkFilter{amqp.NewSelectorFilter(text)} }

func browsing(s *scene) {
	c := s.dial(1, nil)
	c.send(s.name, "a", "b", "c", "d")
	first := c.receiver(s.name, nil)
	s.must(first.AcceptMessage(s.ctx, s.receive(first)))
	s.must(first.Close(s.ctx))
	before := s.Nodes[0].Queue(s.name)

	options := &amqp.ReceiverOptions{SourceDistributionMode: amqp.SourceDistributionModeCopy, Credit: -1}
	browser := s.dial(2, nil).receiver(s.name, options)
	seen := s.drain(browser, 3)
	equal(s, "what a browser sees", bodies(seen), []string{"b", "c", "d"})
	for i, m := range seen {
		equal(s, "the counters", m.DeliveryAnnotations, amqp.Annotations{"x-browse-start": int64(1), "x-browse-end": int64(4), "x-browse-offset": int64(i)})
		s.must(browser.AcceptMessage(s.ctx, m))
	}
	equal(s, "the messages after the end", len(s.drain(browser, 0)), 0)
	s.must(browser.Close(s.ctx))

	options.Filters = selecting("n = 2")
	equal(s, "what a selector shows", bodies(s.drain(c.receiver(s.name, options), 1)), []string{"c"})
	after := s.Nodes[0].Queue(s.name)
	equal(s, "the counters afterwards", [2]uint64{after.Start, after.End}, [2]uint64{before.Start, before.End})
	s.holds(s.name, 3, 0)
}

func selectors(s *scene) {
	c := s.dial(0, nil)
	c.send(s.name, "a", "b", "c", "d")
	for i, filter := range []struct {
		name string
		code uint64
	}{{"apache.org:selector-filter:string", 0}, {"any-name", 0x0000468C00000004}, {"jms-selector", 0}} {
		text := fmt.Sprint("n = ", i+1)
		receiver := c.receiver(s.name, &amqp.ReceiverOptions{Filters: []amqp.LinkFilter{
			amqp.NewLinkFilter(filter.name, filter.code, text), amqp.NewLinkFilter("unknown", 77, "ignored"),
		}})
		equal[any](s, "the echo", receiver.LinkSourceFilterValue(filter.name), text)
		equal[any](s, "the echo of an unknown filter", receiver.LinkSourceFilterValue("unknown"), nil)
		s.expect(receiver, "bcd"[i:i+1])
	}
	s.holds(s.name, 1, 0)
	_, err := c.session.NewReceiver(s.ctx, s.name, &amqp.ReceiverOptions{Filters: selecting("n = ")})
	s.refused(err, amqp.ErrCondInvalidField)
}

func overflow(s *scene) {
	s.Nodes[0].Channel().Declare(s.name, amqp091.Table{"qpid.max_count": 2})
	c := s.dial(1, nil)
	sender := c.sender(s.name, nil)
	var receipts []amqp.SendReceipt
	for range 4 {
		receipt, err := sender.SendWithReceipt(s.ctx, amqp.NewMessage([]byte("a")), nil)
		s.must(err)
		receipts = append(receipts, receipt)
	}
	for i, receipt := range receipts {
		state, err := receipt.Wait(s.ctx)
		if s.must(err); i < 2 {
			equal[amqp.DeliveryState](s, "the outcome", state, &amqp.StateAccepted{})
		} else {
			s.rejected(state, amqp.ErrCondResourceLimitExceeded)
		}
	}
	s.refused(s.untilDetached(c.sender(s.name, nil)), amqp.ErrCondResourceLimitExceeded)
	s.expect(c.receiver(s.name, nil), "a", "a")
	s.holds(s.name, 0, 0)
	s.put(sender, amqp.NewMessage(nil))
}

func consumableTopic(s *scene) {
	ch := s.Nodes[0].Channel()
	ch.Must(ch.ExchangeDeclare(s.name, "fanout", true, false, false, false, amqp091.Table{"x-distributor": "ConsumableQueue"}))
	c := s.dial(0, nil)
	c.send(s.name, "a", "b", "c", "d")
	s.holds("topic/"+s.name, 4, 0)
	picky := s.dial(1, nil).receiver(s.name, &amqp.ReceiverOptions{Credit: 10, Filters: selecting("n = 1")})
	s.expect(picky, "b")
	var shares []string
	for node := range 3 {
		shares = append(shares, string(s.receive(s.dial(node, nil).receiver(s.name, nil)).GetData()))
	}
	equal(s, "the shares", shares, []string{"a", "c", "d"})
	s.holds("topic/"+s.name, 0, 3)
}

func plainSubscriptions(s *scene) {
	c := s.dial(2, nil)
	all := c.receiver("amq.topic", &amqp.ReceiverOptions{SourceDistributionMode: amqp.SourceDistributionModeCopy})
	keyed := c.receiver("/exchanges/amq.topic/news.*", nil)
	legacy := c.receiver("amq.topic", &amqp.ReceiverOptions{Filters: []amqp.LinkFilter{amqp.NewLinkFilter("subject", 0x0000468C00000001, "sport.#")}})
	c.send("/exchanges/amq.topic/sport.golf", "golf")
	c.send("/exchanges/amq.topic/news.local", "local")
	s.expect(all, "golf", "local")
	s.expect(keyed, "local")
	s.expect(legacy, "golf")
	_, err := c.session.NewReceiver(s.ctx, "amq.topic", &amqp.ReceiverOptions{Filters: []amqp.LinkFilter{amqp.NewLinkFilter("no-local", 0x0000468C00000003, "")}})
	s.refused(err, amqp.ErrCondNotImplemented)
	s.must(c.session.Close(s.ctx))
	relay := s.dial(0, nil).sender("/exchanges/amq.topic/news.late", nil)
	equal[amqp.DeliveryState](s, "the outcome once they have gone", s.offer(relay, amqp.NewMessage(nil)), &amqp.StateReleased{})
}

// durable is what Qpid JMS sends for a durable subscription.
func durable(name string, capabilities ...string) *amqp.ReceiverOptions {
	return &amqp.ReceiverOptions{
		Name: name, SourceDurability: amqp.DurabilityUnsettledState, SourceExpiryPolicy: amqp.ExpiryPolicyNever,
		SourceDistributionMode: amqp.SourceDistributionModeCopy, SourceCapabilities: append(capabilities, "topic"),
	}
}

func durableSubscription(s *scene) {
	const queue = "subscription/client/app/audit"
	app, publisher, options := &amqp.ConnOptions{ContainerID: "app"}, s.dial(0, nil), durable("audit")
	options.Filters = selecting("n > 0")
	c := s.dial(1, app)
	c.receiver(s.name, options)
	s.must(c.conn.Close())
	publisher.publish(s.name, "a", "b", "c")
	s.holds(queue, 2, 0)

	old := s.dial(2, app).receiver(s.name, options)
	equal(s, "the first", string(s.receive(old).GetData()), "b")
	c = s.dial(0, app)
	s.expect(c.receiver(s.name, options), "b")
	_, err := old.Receive(s.ctx, nil)
	s.refused(err, amqp.ErrCondStolen)
	s.must(c.conn.Close())

	options.Filters = selecting("n = 0")
	replaced := s.dial(1, app).receiver(s.name, options)
	publisher.publish(s.name, "d", "e")
	s.expect(replaced, "d")
	s.must(replaced.Close(s.ctx))
	s.gone(rig.QueuePath(queue))
}

func sharedSubscription(s *scene) {
	volatile := func(name string) *amqp.ReceiverOptions {
		return &amqp.ReceiverOptions{Name: name, SourceCapabilities: []string{"topic", "shared", "global"}}
	}
	one, two := s.dial(1, nil), s.dial(2, nil)
	pairs := [][2]*amqp.Receiver{
		{one.receiver(s.name, durable("work|global", "shared", "global")), two.receiver(s.name, durable("work|global2", "shared", "global"))},
		{one.receiver(s.name, volatile("work|global-volatile1")), two.receiver(s.name, volatile("work|global-volatile1"))},
	}
	s.dial(0, nil).send(s.name, "a", "b")
	for _, pair := range pairs {
		shares := bodies([]*amqp.Message{s.receive(pair[0]), s.receive(pair[1])})
		slices.Sort(shares)
		equal(s, "the shares", shares, []string{"a", "b"})
		s.must(pair[0].Close(s.ctx))
	}
	s.must(two.conn.Close())
	s.gone(rig.QueuePath("subscription/global/work/volatile"))
	s.holds("subscription/global/work", 2, 0)
}

func timed(seconds uint32) *amqp.ReceiverOptions {
	return &amqp.ReceiverOptions{Name: "feed", SourceCapabilities: []string{"topic"}, SourceExpiryTimeout: seconds}
}

func timedSubscription(s *scene) {
	c := s.dial(1, &amqp.ConnOptions{ContainerID: "brief"})
	receiver := c.receiver(s.name, timed(1))
	var q struct{ Arguments map[string]float64 }
	s.must(s.Nodes[0].Get(rig.QueuePath("subscription/client/brief/feed"), &q))
	equal(s, "the delay", q.Arguments["qpid.auto_delete_timeout"], 1)
	s.must(receiver.Close(s.ctx))
	s.gone(rig.QueuePath("subscription/client/brief/feed"))
}

func lostSubscriber(s *scene) {
	app := &amqp.ConnOptions{ContainerID: "roaming"}
	lost := slices.Index(s.Nodes, s.Leader())
	publisher := s.dial((lost+1)%3, nil)
	receiver := s.dial(lost, app).receiver(s.name, timed(600))
	publisher.publish(s.name, "held")
	s.receive(receiver)
	s.Nodes[lost].Kill()
	publisher.publish(s.name, "meanwhile")
	receiver = s.dial((lost+2)%3, app).receiver(s.name, timed(600))
	m := s.receive(receiver)
	equal(s, "the first", fmt.Sprint(string(m.GetData()), " ", m.Header.FirstAcquirer, m.Header.DeliveryCount), "held false 1")
	s.must(receiver.AcceptMessage(s.ctx, m))
	s.expect(receiver, "meanwhile")
}
