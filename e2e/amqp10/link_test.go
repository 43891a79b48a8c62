package amqp10

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
)

func TestLinks(t *testing.T) {
	cluster := rig.Start(t, 3)
	play(t, cluster, map[string]func(*scene){
		"a bare name makes a queue":    bareName,
		"address forms":                addressForms,
		"a capability settles a tie":   capabilityTie,
		"unknown nodes":                unknownNodes,
		"the four outcomes":            outcomes,
		"undeliverable is not dropped": undeliverable,
		"settle modes":                 settleModes,
		"large messages":               largeMessages,
		"too large is not lost":        tooLargeForASettledLink,
		"credit is renewed":            creditRenewal,
		"credit and drain":             creditAndDrain,
		"dynamic nodes":                dynamicNodes,
		"the anonymous relay":          anonymousRelay,
		"a deleted queue detaches":     deletedQueue,
		"logins and vhosts":            loginsAndVhosts,
	})
	cluster.Verify()
}

func bareName(s *scene) {
	s.dial(0, nil).send(s.name, "a", "b")
	equal(s, "durable", s.Nodes[2].Queue(s.name).Durable, true)
	s.expect(s.dial(1, nil).receiver(s.name, nil), "a", "b")
	s.holds(s.name, 0, 0)
}

func addressForms(s *scene) {
	const name = "odd /name%"
	ch, escaped := s.Nodes[0].Channel(), url.PathEscape(name)
	ch.Declare(name, nil)
	ch.Must(ch.ExchangeDeclare("x y", "direct", true, false, false, false, nil))
	ch.Must(ch.QueueBind(name, "k/1", "x y", false, nil))
	ch.Must(ch.QueueBind(name, "forms", "amq.topic", false, nil))
	c := s.dial(1, nil)
	queues := []string{name, "/queues/" + escaped, "/queue/" + escaped, "/amq/queue/" + escaped}
	for i, target := range append(queues, "/exchanges/x%20y/k%2F1", "/exchange/x%20y/k%2F1", "/topic/forms") {
		c.send(target, target)
		receiver := c.receiver(queues[i%len(queues)], nil)
		s.expect(receiver, target)
		s.must(receiver.Close(s.ctx))
	}
	bare := c.sender("x y", nil)
	s.put(bare, &amqp.Message{Value: "by subject", Properties: &amqp.MessageProperties{Subject: new("k/1")}})
	equal[amqp.DeliveryState](s, "an unroutable message", s.offer(bare, amqp.NewMessage(nil)), &amqp.StateReleased{})
	s.holds(name, 1, 0)
}

func capabilityTie(s *scene) {
	ch := s.Nodes[0].Channel()
	ch.Declare(s.name, nil)
	ch.Must(ch.ExchangeDeclare(s.name, "fanout", true, false, false, false, nil))
	c := s.dial(2, nil)
	subscriber := c.receiver(s.name, &amqp.ReceiverOptions{SourceCapabilities: []string{"topic"}})
	for _, kind := range []string{"queue", "topic"} {
		s.put(c.sender(s.name, &amqp.SenderOptions{TargetCapabilities: []string{kind}}), amqp.NewMessage([]byte(kind)))
	}
	s.expect(subscriber, "topic")
	s.expect(c.receiver(s.name, &amqp.ReceiverOptions{SourceCapabilities: []string{"queue"}}), "queue")
	s.holds(s.name, 0, 0)

	// JMS would throw if a topic without subscribers released the message.
	s.put(c.sender("a-new-topic", &amqp.SenderOptions{TargetCapabilities: []string{"topic"}}), amqp.NewMessage(nil))
	ch.Must(ch.ExchangeDeclarePassive("a-new-topic", "topic", true, false, false, false, nil))
}

func unknownNodes(s *scene) {
	c := s.dial(0, nil)
	for address, condition := range map[string]amqp.ErrCond{
		"/queues/none": amqp.ErrCondNotFound, "/exchanges/none": amqp.ErrCondNotFound, "/exchanges/none/key": amqp.ErrCondNotFound,
		"/amq/queue/none": amqp.ErrCondNotFound, "amq.gen-none": amqp.ErrCondNotFound, "/queues/%zz": amqp.ErrCondInvalidField,
		strings.Repeat("n", 300): amqp.ErrCondPreconditionFailed,
	} {
		_, err := c.session.NewSender(s.ctx, address, nil)
		s.refused(err, condition)
		_, err = c.session.NewReceiver(s.ctx, address, nil)
		s.refused(err, condition)
	}
	c.send(s.name, "the session lives")
}

func outcomes(s *scene) {
	ch := s.Nodes[0].Channel()
	ch.Declare("dead", nil)
	ch.Declare(s.name, amqp091.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	c := s.dial(1, nil)
	c.send(s.name, "a", "b", "c")
	receiver := c.receiver(s.name, nil)
	next := func(body string, first bool, failures uint32) *amqp.Message {
		s.Helper()
		m := s.receive(receiver)
		equal(s, "the delivery", fmt.Sprint(string(m.GetData()), m.Header.FirstAcquirer, m.Header.DeliveryCount), fmt.Sprint(body, first, failures))
		return m
	}
	s.must(receiver.ReleaseMessage(s.ctx, next("a", true, 0)))
	s.must(receiver.ModifyMessage(s.ctx, next("a", false, 0), &amqp.ModifyMessageOptions{DeliveryFailed: true}))
	s.must(receiver.ModifyMessage(s.ctx, next("a", false, 1), nil))
	s.must(receiver.RejectMessage(s.ctx, next("a", false, 1), nil))
	s.must(receiver.ModifyMessage(s.ctx, next("b", true, 0), &amqp.ModifyMessageOptions{UndeliverableHere: true}))
	next("c", true, 0)
	s.must(receiver.Close(s.ctx))
	receiver = c.receiver(s.name, nil)
	s.must(receiver.AcceptMessage(s.ctx, next("c", false, 1)))
	s.holds(s.name, 0, 0)

	receiver = c.receiver("dead", &amqp.ReceiverOptions{Credit: 2})
	for _, body := range []string{"a", "b"} {
		letter := next(body, true, 0)
		equal[any](s, "the reason", letter.Annotations["x-first-death-reason"], "rejected")
		equal[any](s, "the count", letter.Annotations["x-death"].([]any)[0].(map[string]any)["count"], int64(1))
	}
}

func undeliverable(s *scene) {
	c := s.dial(1, nil)
	c.send(s.name, "not here", "next")
	receiver := c.receiver(s.name, nil)
	s.must(receiver.ModifyMessage(s.ctx, s.receive(receiver), &amqp.ModifyMessageOptions{DeliveryFailed: true, UndeliverableHere: true}))
	s.expect(receiver, "next")
	s.must(receiver.Close(s.ctx))
	s.holds(s.name, 1, 0)

	r := s.raw(0).coordinate()
	id := r.declare()
	r.send(fields(codec.Disposition).Bool(true).Uint(r.take(0, s.name)).Null().Bool(true).
		Fields(codec.TransactionalState).Sized(codec.Binary, id).Fields(codec.Modified).Bool(true).Bool(true).End().End())
	r.discharge(id, false, "")
	r.detach(0, true, "")
	s.expect(c.receiver(s.name, nil), "not here")
}

func settleModes(s *scene) {
	c := s.dial(0, nil)
	sender := c.sender(s.name, &amqp.SenderOptions{SettlementMode: amqp.SenderSettleModeSettled.Ptr()})
	for _, body := range []string{"a", "b"} {
		s.must(sender.Send(s.ctx, amqp.NewMessage([]byte(body)), nil))
	}
	second := c.receiver(s.name, &amqp.ReceiverOptions{Credit: -1, SettlementMode: amqp.ReceiverSettleModeSecond.Ptr()})
	s.must(second.IssueCredit(1))
	s.expect(second, "a")
	equal(s, "the start, once the broker has settled", s.Nodes[1].Queue(s.name).Start, 1)
	settled := c.receiver(s.name, &amqp.ReceiverOptions{RequestedSenderSettleMode: amqp.SenderSettleModeSettled.Ptr()})
	equal(s, "the body", string(s.receive(settled).GetData()), "b")
	s.holds(s.name, 0, 0)
}

func largeMessages(s *scene) {
	large := make([]byte, 16<<20)
	_, _ = rand.Read(large)
	sender := s.dial(0, nil).sender(s.name, nil)
	receiver := s.dial(1, &amqp.ConnOptions{MaxFrameSize: 1024}).receiver(s.name, nil)
	for _, size := range []int{0, 900, 1024, 65536, 256<<10 + 1, len(large)} {
		s.put(sender, &amqp.Message{Data: [][]byte{large[:size]}, Footer: amqp.Annotations{"x-size": int64(size)}})
		m := s.receive(receiver)
		equal(s, fmt.Sprint("whether ", size, " bytes came whole"), bytes.Equal(m.GetData(), large[:size]), true)
		equal[any](s, "the footer", m.Footer["x-size"], int64(size))
		s.must(receiver.AcceptMessage(s.ctx, m))
	}
	s.must(receiver.Close(s.ctx))
	s.refused(sender.Send(s.ctx, amqp.NewMessage(append(large, 0)), nil), amqp.ErrCondMessageSizeExceeded)

	c := s.dial(2, nil)
	c.send(s.name, string(large[:2000]))
	_, err := c.receiver(s.name, &amqp.ReceiverOptions{MaxMessageSize: 1000}).Receive(s.ctx, nil)
	s.refused(err, amqp.ErrCondMessageSizeExceeded)
	s.holds(s.name, 1, 0)
}

func tooLargeForASettledLink(s *scene) {
	c, large := s.dial(0, nil), string(make([]byte, 2000))
	c.send(s.name, "a", "b", large, "c")
	settled := func(maxSize uint64) *amqp.Receiver {
		return s.dial(1, nil).receiver(s.name, &amqp.ReceiverOptions{
			Credit: 100, MaxMessageSize: maxSize, RequestedSenderSettleMode: amqp.SenderSettleModeSettled.Ptr(),
		})
	}
	receiver := settled(1000)
	s.holds(s.name, 2, 0)
	for _, body := range []string{"a", "b"} {
		equal(s, "the body", string(s.receive(receiver).GetData()), body)
	}
	_, err := receiver.Receive(s.ctx, nil)
	s.refused(err, amqp.ErrCondMessageSizeExceeded)

	receiver = settled(3000)
	c.send(s.name, "d", "e")
	for _, body := range []string{large, "c", "d", "e"} {
		equal(s, "the body", string(s.receive(receiver).GetData()), body)
	}
	s.holds(s.name, 0, 0)
}

// creditRenewal sends more than a link's credit, and receives more than go-amqp's session window.
func creditRenewal(s *scene) {
	const count = 20_000
	sender := s.dial(0, nil).sender(s.name, &amqp.SenderOptions{SettlementMode: amqp.SenderSettleModeSettled.Ptr()})
	bodies := make([]string, count)
	for i := range bodies {
		bodies[i] = fmt.Sprint(i)
		s.must(sender.Send(s.ctx, amqp.NewMessage([]byte(bodies[i])), nil))
	}
	s.must(sender.Close(s.ctx))
	s.expect(s.dial(1, nil).receiver(s.name, &amqp.ReceiverOptions{Credit: count}), bodies...)
	s.holds(s.name, 0, 0)
}

// drain issues ample credit, drains it, and returns what came. It waits for the
// least number first, because go-amqp drops credit that it has not yet sent.
func (s *scene) drain(receiver *amqp.Receiver, least int) (messages []*amqp.Message) {
	s.Helper()
	s.must(receiver.IssueCredit(100))
	for range least {
		messages = append(messages, s.receive(receiver))
	}
	s.must(receiver.DrainCredit(s.ctx, nil))
	for m := receiver.Prefetched(); m != nil; m = receiver.Prefetched() {
		messages = append(messages, m)
	}
	return messages
}

func creditAndDrain(s *scene) {
	c := s.dial(1, nil)
	receiver := c.receiver(s.name, &amqp.ReceiverOptions{Credit: -1})
	s.must(receiver.IssueCredit(1))
	c.send(s.name, "a")
	s.expect(receiver, "a")
	equal(s, "an empty queue's messages", len(s.drain(receiver, 0)), 0)
	c.send(s.name, "b", "c", "d")
	s.holds(s.name, 3, 0)
	s.must(receiver.IssueCredit(2))
	s.holds(s.name, 1, 2)
}

func dynamicNodes(s *scene) {
	owner, other := s.dial(0, nil), s.dial(1, nil)
	replies := owner.receiver("", &amqp.ReceiverOptions{DynamicAddress: true, SourceCapabilities: []string{"temporary-queue"}})
	other.send(replies.Address(), "reply")
	s.expect(replies, "reply")
	s.must(replies.Close(s.ctx))
	_, err := other.session.NewSender(s.ctx, replies.Address(), nil)
	s.refused(err, amqp.ErrCondNotFound)

	// JMS makes its temporary destinations with senders.
	queue := owner.sender("", &amqp.SenderOptions{DynamicAddress: true, TargetCapabilities: []string{"temporary-queue"}}).Address()
	topic := owner.sender("", &amqp.SenderOptions{DynamicAddress: true, TargetCapabilities: []string{"temporary-topic"}}).Address()
	options := &amqp.ReceiverOptions{SourceCapabilities: []string{"temporary-topic"}}
	receivers := []*amqp.Receiver{owner.receiver(queue, nil), owner.receiver(topic, options), owner.receiver(topic, options)}
	other.send(queue, "hello")
	other.send(topic, "hello")
	for _, receiver := range receivers {
		s.expect(receiver, "hello")
	}
	_, err = other.session.NewReceiver(s.ctx, queue, nil)
	s.refused(err, amqp.ErrCondResourceLocked)
	s.must(owner.conn.Close())
	s.gone(rig.QueuePath(strings.TrimPrefix(queue, "/queues/")))
	s.gone("/api/exchanges/%2F/" + topic)
}

func anonymousRelay(s *scene) {
	s.Nodes[0].Channel().Declare(s.name, nil)
	relay := s.dial(2, nil).sender("", nil)
	to := func(address string) *amqp.Message {
		return &amqp.Message{Value: address, Properties: &amqp.MessageProperties{To: &address}}
	}
	s.put(relay, to(s.name))
	s.put(relay, to("/queues/"+s.name))
	s.holds(s.name, 2, 0)
	equal[amqp.DeliveryState](s, "an unbound key", s.offer(relay, to("/exchanges/amq.direct/unbound")), &amqp.StateReleased{})
	equal[amqp.DeliveryState](s, "an unknown name", s.offer(relay, to("nowhere")), &amqp.StateReleased{})
	s.rejected(s.offer(relay, to("/queues/nowhere")), amqp.ErrCondNotFound)
	s.rejected(s.offer(relay, to("/exchanges/nowhere")), amqp.ErrCondNotFound)
	s.rejected(s.offer(relay, amqp.NewMessage(nil)), amqp.ErrCondPreconditionFailed)

	fromJMS := to("nowhere")
	fromJMS.Annotations = amqp.Annotations{"x-opt-jms-dest": int8(0)}
	s.put(relay, fromJMS)
	s.holds("nowhere", 1, 0)
}

func deletedQueue(s *scene) {
	c := s.dial(0, nil)
	receiver, sender := c.receiver(s.name, nil), c.sender(s.name, nil)
	_, err := s.Nodes[1].Channel().QueueDelete(s.name, false, false, false)
	s.must(err)
	_, err = receiver.Receive(s.ctx, nil)
	s.refused(err, amqp.ErrCondResourceDeleted)
	s.refused(s.untilDetached(sender), amqp.ErrCondResourceDeleted)
}

// untilDetached sends settled messages until that fails.
func (s *scene) untilDetached(sender *amqp.Sender) (err error) {
	rig.Eventually(s, "the sender's detach", func() error {
		if err = sender.Send(s.ctx, amqp.NewMessage(nil), &amqp.SendOptions{Settled: true}); err == nil {
			return fmt.Errorf("it still sends")
		}
		return nil
	})
	return err
}

func loginsAndVhosts(s *scene) {
	n := s.Nodes[0]
	s.must(n.Do(http.MethodPut, "/api/vhosts/shop", nil, nil))
	s.must(n.Do(http.MethodPut, "/api/users/joe", []byte(`{"password": "secret", "tags": ""}`), nil))
	s.must(n.Do(http.MethodPut, "/api/permissions/shop/joe", []byte(`{"configure": "^joe", "write": "^amq.default$", "read": "^joe"}`), nil))
	address := s.Nodes[1].AMQP
	for _, url := range []string{"amqp://joe:wrong@" + address, "amqp://" + address} {
		if _, err := amqp.Dial(s.ctx, url, nil); err == nil {
			s.Fatalf("%s was let in", url)
		}
	}
	conn, err := amqp.Dial(s.ctx, "amqp://joe:secret@"+address, nil)
	if err == nil {
		<-conn.Done()
		err = conn.Err()
	}
	s.refused(err, amqp.ErrCondNotAllowed)

	joe := s.dialURL("amqp://joe:secret@"+address, &amqp.ConnOptions{HostName: "vhost:shop"})
	joe.send("joe-orders", "a")
	s.must(n.Get("/api/queues/shop/joe-orders", nil))
	for _, address := range []string{"orders", "/exchanges/amq.topic/key"} {
		_, err = joe.session.NewSender(s.ctx, address, nil)
		s.refused(err, amqp.ErrCondUnauthorizedAccess)
		_, err = joe.session.NewReceiver(s.ctx, address, nil)
		s.refused(err, amqp.ErrCondUnauthorizedAccess)
	}
	forged := &amqp.Message{Value: "b", Properties: &amqp.MessageProperties{UserID: []byte("ann")}}
	s.rejected(s.offer(joe.sender("joe-orders", nil), forged), amqp.ErrCondPreconditionFailed)

	s.must(n.Do(http.MethodDelete, "/api/users/joe", nil, nil))
	<-joe.conn.Done()
	s.refused(joe.conn.Err(), amqp.ErrCondConnectionForced)
}
