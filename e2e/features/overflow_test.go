package features

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
)

func TestOverflow(t *testing.T) {
	play(t, map[string]func(*scene){
		"race":          racingPublishersFillExactly,
		"what counts":   whatCountsAgainstALimit,
		"bytes":         byteLimitsAreExact,
		"policies":      overflowPolicies,
		"fan-out":       fanOutIsAllOrNothing,
		"transaction":   transactionFailsWhole,
		"told":          publisherIsAlwaysTold,
		"x-death":       deadLettersTellTheirStory,
		"waiting":       deadLettersWaitForRoom,
		"numbers":       numbersComeInAnyForm,
		"bad arguments": badArgumentsAreRefusedByName,
	})
}

func racingPublishersFillExactly(s *scene) {
	for i, arguments := range []amqp.Table{{"qpid.max_count": 100}, {"x-max-length": 100, "x-overflow": "reject-publish"}} {
		name := fmt.Sprint(s.q, i)
		s.ch.Declare(name, arguments)
		start, results := make(chan struct{}), make(chan []string, 6)
		for p := range cap(results) {
			ch := s.nodes[p%3].Channel()
			go func() {
				<-start
				pending := map[string]*amqp.DeferredConfirmation{}
				for _, body := range numbers(100*p, 100*p+80) {
					pending[body], _ = ch.PublishWithDeferredConfirm("", name, false, false, text(body))
				}
				var confirmed []string
				for body, confirmation := range pending {
					if confirmation != nil && confirmation.Wait() {
						confirmed = append(confirmed, body)
					}
				}
				results <- confirmed
			}()
		}
		close(start)
		confirmed := map[string]bool{}
		for range cap(results) {
			for _, body := range rig.Receive(s, results) {
				confirmed[body] = true
			}
		}
		equal(s, "confirms", len(confirmed), 100)
		stored := s.browse(name, "limit=999").Messages
		equal(s, "messages", len(stored), 100)
		for _, m := range stored {
			equal(s, "stored and confirmed", confirmed[m.Payload.Payload], true)
		}
		equal(s, "refused", s.nodes[0].Queue(name).Refused, 6*80-100)
	}
}

func (s *scene) fits(queue, body string, want bool) {
	s.Helper()
	equal(s, fmt.Sprintf("%q fits in %s", body, queue), s.ch.Offer("", queue, text(body)), want)
}

func whatCountsAgainstALimit(s *scene) {
	s.fill(amqp.Table{"qpid.max_count": 1}, "a")
	held := s.get(s.q)
	s.fits(s.q, "b", false)
	s.must(held.Ack(false))
	s.fits(s.q, "c", true)

	rabbit := s.q + ".rabbit"
	s.ch.Declare(rabbit, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	s.ch.Send(rabbit, "a")
	held = s.get(rabbit)
	s.fits(rabbit, "b", true)
	s.must(held.Nack(false, true))
	s.fits(rabbit, "c", false)
	s.holds(rabbit, "a b")
}

func byteLimitsAreExact(s *scene) {
	s.fill(amqp.Table{"x-max-length-bytes": 5, "x-overflow": "reject-publish"}, "aa")
	s.fits(s.q, "bbbb", false)
	s.publish("", s.q, coloured("ccc", "headers are free"))
	s.fits(s.q, "d", false)
	s.fits(s.q, "", true)

	// With no properties, a message's header is two bytes of flags.
	qpid := s.q + ".qpid"
	s.ch.Declare(qpid, amqp.Table{"qpid.max_size": 10})
	equal(s, "headers count", s.ch.Offer("", qpid, coloured("a", "red")), false)
	s.fits(qpid, "aaa", true)
	s.fits(qpid, "bbbb", false)
	s.fits(qpid, "ccc", true)
	s.fits(qpid, "", false)
}

func overflowPolicies(s *scene) {
	for i, c := range []struct {
		arguments           amqp.Table
		confirms            int
		kept, deadLettering string
	}{
		{amqp.Table{"qpid.max_count": 2, "qpid.policy_type": "reject"}, 2, "a b", ""},
		{amqp.Table{"qpid.max_count": 2, "qpid.policy_type": "ring"}, 4, "c d", "a b"},
		{amqp.Table{"qpid.max_size": 9, "qpid.policy_type": "ring"}, 4, "b c d", "a"},
		{amqp.Table{"qpid.max_count": 2, "qpid.policy_type": "flow_to_disk"}, 4, "a b c d", ""},
		{amqp.Table{"qpid.max_count": 2, "qpid.policy_type": "none"}, 4, "a b c d", ""},
		{amqp.Table{"qpid.max_count": 0, "qpid.max_size": -1}, 4, "a b c d", ""},
		{amqp.Table{"x-max-length": 2}, 4, "c d", "a b"},
		{amqp.Table{"x-max-length": 0}, 4, "", "a b c d"},
		{amqp.Table{"x-max-length-bytes": 1, "x-overflow": "drop-head"}, 4, "d", "a b c"},
		{amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish-dlx"}, 2, "a b", "c d"},
	} {
		name, dead := fmt.Sprint(s.q, i), fmt.Sprint(s.q, i, ".dead")
		s.ch.Declare(dead, nil)
		s.ch.Declare(name, deadLettering(dead, c.arguments))
		for n, body := range []string{"a", "b", "c", "d"} {
			s.fits(name, body, n < c.confirms)
		}
		s.holds(name, c.kept)
		s.holds(dead, c.deadLettering)
		if c.confirms == 4 {
			equal(s, "drops counted", s.nodes[0].Queue(name).Dropped["maxlen"], uint64(len(strings.Fields(c.deadLettering))))
		}
	}
}

func deadLettering(to string, arguments amqp.Table) amqp.Table {
	arguments["x-dead-letter-exchange"], arguments["x-dead-letter-routing-key"] = "", to
	return arguments
}

func fanOutIsAllOrNothing(s *scene) {
	s.must(s.ch.ExchangeDeclare(s.q, "fanout", true, false, false, false, amqp.Table{"x-history-size": 5}))
	for name, arguments := range map[string]amqp.Table{".plain": nil, ".ring": {"x-max-length": 1}, ".limited": {"qpid.max_count": 1}} {
		s.ch.Declare(s.q+name, arguments)
		s.must(s.ch.QueueBind(s.q+name, "", s.q, false, nil))
	}
	s.publish(s.q, "", text("a"))
	equal(s, "confirmed", s.ch.Offer(s.q, "", text("b")), false)
	for _, name := range []string{s.q + ".plain", s.q + ".ring", s.q + ".limited", "topic/" + s.q} {
		s.holds(name, "a")
	}
}

// plainChannel is not in confirm mode.
func (s *scene) plainChannel() *amqp.Channel {
	s.Helper()
	ch, err := s.ch.Conn.Channel()
	s.must(err)
	return ch
}

func transactionFailsWhole(s *scene) {
	other := s.q + ".other"
	s.ch.Declare(other, nil)
	s.fill(amqp.Table{"qpid.max_count": 2}, "")
	ch := s.plainChannel()
	s.must(ch.Tx())
	stage := func(keys ...string) {
		for _, key := range keys {
			s.must(ch.Publish("", key, false, false, text("t")))
		}
	}
	stage(s.q, s.q)
	s.must(ch.TxRollback())
	s.fits(s.q, "a", true)
	stage(s.q)
	s.must(ch.TxCommit())
	s.query(s.q, "consumable=true")
	stage(other, s.q, s.q)
	s.refusal(ch.TxCommit(), amqp.PreconditionFailed, s.q, "qpid.max_count")
	s.holds(other, "")
	s.fits(s.q, "b", true)
	s.holds(s.q, "t b")
}

func publisherIsAlwaysTold(s *scene) {
	other := s.q + ".other"
	s.ch.Declare(other, nil)
	s.fill(amqp.Table{"qpid.max_count": 1}, "a")
	var confirmations []*amqp.DeferredConfirmation
	refused := func(i int) bool { return i%7 == 3 || i%11 == 0 }
	for i := range 500 {
		confirmation, err := s.ch.PublishWithDeferredConfirm("", map[bool]string{true: s.q, false: other}[refused(i)], true, false, text("x"))
		s.must(err)
		confirmations = append(confirmations, confirmation)
	}
	for i, confirmation := range confirmations {
		equal(s, fmt.Sprint("outcome ", i+1), confirmation.Wait(), !refused(i))
	}

	ch := s.plainChannel()
	returns, closed := ch.NotifyReturn(make(chan amqp.Return, 1)), ch.NotifyClose(make(chan *amqp.Error, 1))
	s.must(ch.Publish("", s.q, true, false, text("b")))
	returned := rig.Receive(s, returns)
	equal(s, "return", fmt.Sprint(returned.ReplyCode, string(returned.Body)), "506b")
	s.mentions(returned.ReplyText, s.q, "qpid.max_count")
	s.must(ch.Publish("", s.q, false, false, text("c")))
	s.refusal(rig.Receive(s, closed), amqp.PreconditionFailed, s.q, "qpid.max_count")
	s.answers(http.StatusTooManyRequests, http.MethodPost, "/api/exchanges/%2F/amq.default/publish",
		`{"properties":{},"routing_key":"`+s.q+`","payload":"d","payload_encoding":"string"}`, s.q, "qpid.max_count")
	s.holds(s.q, "a")
}

func deaths(d amqp.Delivery) string {
	var all []string
	list, _ := d.Headers["x-death"].([]any)
	for _, item := range list {
		death := item.(amqp.Table)
		_, timed := death["time"].(time.Time)
		all = append(all, fmt.Sprintf("%v %v x%v %q %v %v %t", death["queue"], death["reason"], death["count"], death["exchange"], death["routing-keys"], death["original-expiration"], timed))
	}
	return strings.Join(all, "; ")
}

func deadLettersTellTheirStory(s *scene) {
	s.ch.Declare("work", deadLettering("retry", amqp.Table{}))
	s.ch.Declare("retry", deadLettering("work", amqp.Table{"x-message-ttl": 1}))
	s.must(s.ch.QueueBind("work", "job", "amq.direct", false, nil))
	message := coloured("a", "red")
	message.Expiration = "3600000"
	s.publish("amq.direct", "job", message)
	deliveries := s.nodes[1].Channel().Subscribe("work", 1, nil)
	for range 2 {
		s.must(s.expect(deliveries, "a").Reject(false))
	}
	d := s.expect(deliveries, "a")
	equal(s, "x-death", deaths(d), `retry expired x2 "" [retry] <nil> true; work rejected x2 "amq.direct" [job] 3600000 true`)
	var summary []any
	for _, key := range []string{"colour", "x-first-death-queue", "x-first-death-reason", "x-first-death-exchange", "x-last-death-queue", "x-last-death-reason"} {
		summary = append(summary, d.Headers[key])
	}
	equal(s, "headers", fmt.Sprint(summary), "[red work rejected amq.direct retry expired]")
	equal(s, "exchange, key and expiration", d.Exchange+"|"+d.RoutingKey+"|"+d.Expiration, "|work|")
}

func deadLettersWaitForRoom(s *scene) {
	const waiting = "sluice.dead-letters.waiting"
	target := s.q + ".target"
	s.ch.Declare(target, amqp.Table{"qpid.max_count": 1})
	s.fill(deadLettering(target, amqp.Table{"x-max-length": 0}), "a b c d")
	s.holds(target, "a")
	s.holds(waiting, "b c d")
	s.must(second(s.ch.QueueDelete(s.q, false, false, false)))
	equal(s, "taken", summary(s.query(target, "consumable=true")), "a")
	s.holds(target, "b")
	s.holds(waiting, "c d")
	deliveries := s.nodes[2].Channel().Subscribe(target, 0, nil)
	for _, body := range []string{"b", "c", "d"} {
		d := s.expect(deliveries, body)
		equal(s, "x-death", deaths(d), fmt.Sprintf(`%s maxlen x1 "" [%[1]s] <nil> true`, s.q))
		s.must(d.Ack(false))
	}
	s.await(waiting, func(q httpapi.QueueJSON) bool { return q.Messages == 0 })
}

func numbersComeInAnyForm(s *scene) {
	for i, one := range []any{int8(1), byte(1), int16(1), int32(1), int64(1), float32(1), 1.0, "1"} {
		name := fmt.Sprint(s.q, i)
		s.ch.Declare(name, amqp.Table{"qpid.max_count": one, "qpid.auto_delete_timeout": one})
		s.fits(name, "a", true)
		s.fits(name, "b", false)
	}
}

func badArgumentsAreRefusedByName(s *scene) {
	for _, c := range []struct {
		named     string
		arguments amqp.Table
	}{
		{"qpid.max_count", amqp.Table{"qpid.max_count": 1.5}},
		{"qpid.max_size", amqp.Table{"qpid.max_size": "big"}},
		{"producer_flow_control", amqp.Table{"qpid.policy_type": "producer_flow_control"}},
		{"qpid.max_cuont", amqp.Table{"qpid.max_cuont": 1}},
		{"x-max-length", amqp.Table{"qpid.max_count": 1, "x-max-length": 1}},
		{"x-max-length", amqp.Table{"x-max-length": -1}},
		{"x-overflow", amqp.Table{"x-overflow": "ring"}},
		{"x-dead-letter-routing-key", amqp.Table{"x-dead-letter-routing-key": "k"}},
		{"qpid.auto_delete_timeout", amqp.Table{"qpid.auto_delete_timeout": -1}},
		{"qpid.auto_delete_timeout", amqp.Table{"qpid.auto_delete_timeout": true}},
		{"x-expires", amqp.Table{"x-expires": 0}},
		{"stream", amqp.Table{"x-queue-type": "stream"}},
	} {
		s.refusal(second(s.plainChannel().QueueDeclare(s.q, true, false, false, false, c.arguments)), amqp.PreconditionFailed, c.named)
	}
	equal(s, "the queue exists", s.exists(s.q), false)
	for named, arguments := range map[string]amqp.Table{
		"x-distributor":  {"x-distributor": "Lottery"},
		"x-history-size": consumable(amqp.Table{"x-history-size": 10}),
		"qpid.max_count": consumable(amqp.Table{"qpid.max_count": "many"}),
		"qpid.ive":       {"qpid.ive": 1},
	} {
		s.refusal(s.plainChannel().ExchangeDeclare(s.q, "topic", true, false, false, false, arguments), amqp.PreconditionFailed, named)
	}
	s.refusal(s.plainChannel().ExchangeDeclarePassive(s.q, "topic", true, false, false, false, nil), amqp.NotFound)
	equal(s, "a backlog exists", s.exists("topic/"+s.q), false)
}
