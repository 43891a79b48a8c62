package features

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/broker"
	"github.com/sluicemq/sluice/transport/httpapi"
	"github.com/sluicemq/sluice/transport/messagejson"
)

func TestQuery(t *testing.T) {
	play(t, map[string]func(*scene){
		"bounds":           queryBounds,
		"bad parameters":   queryBadParameters,
		"waits":            queryWaits,
		"waits to select":  queryWaitsForAMatch,
		"waiters share":    waitersEachGetOne,
		"queue deleted":    waiterLosesItsQueue,
		"caller gone":      departedCallerConsumesNothing,
		"reply cut":        cutReplyReturnsItsMessages,
		"never shared":     concurrentQueriesNeverShare,
		"lease":            queryLease,
		"pause":            pauseStopsConsumersOnly,
		"move":             moveBySelector,
		"move into limits": moveRespectsLimits,
		"move under load":  moveNeitherLosesNorCopies,
		"redrive":          redriveReturnsDeadLetters,
	})
}

func summary(reply messagejson.QueryReply) string {
	out := payloads(reply.Messages)
	if reply.More {
		out += " +"
	}
	if reply.NextBytes > 0 {
		out += fmt.Sprint(reply.NextBytes)
	}
	return out
}

func queryBounds(s *scene) {
	s.fill(nil, "")
	for parameters, want := range map[string]string{
		"": "aa +", "maxEntries=0": " +", "maxEntries=2": "aa bbb +", "MAXENTRIES=3": "aa bbb c", "maxEntries=-1": "aa bbb c",
		"maxEntries=-1&maxBytes=5": "aa bbb +", "maxEntries=-1&maxSize=4": "aa +", "maxEntries=9&maxBytes=6": "aa bbb c", "maxBytes=1": " +2",
		"maxBytes=1&waitingDelay=-1": " +2",
	} {
		for _, filter := range []string{"", selecting("colour IS NULL")} {
			s.ch.Send(s.q, "aa", "bbb", "c")
			equal(s, parameters+filter, summary(s.on(1).query(s.q, parameters+filter)), want)
			s.holds(s.q, "aa bbb c")
			taken := s.on(2).query(s.q, parameters+filter+"&consumable=true")
			equal(s, "consuming "+parameters+filter, summary(taken), want)
			equal(s, "end - start", taken.End-taken.Start, 3)
			equal(s, "messages left", s.nodes[0].Queue(s.q).Messages, int64(3-len(taken.Messages)))
			s.query(s.q, "maxEntries=-1&consumable=true")
		}
	}
	s.answers(http.StatusOK, http.MethodPost, rig.QueuePath(s.q)+"/query", "", `"messages":[]`, `"more":false`)
}

func queryBadParameters(s *scene) {
	s.fill(nil, "a")
	path := rig.QueuePath(s.q)
	for _, parameter := range []string{
		"maxEntries=x", "maxBytes=", "maxSize=1&maxBytes=1", "waitingDelay=1s", "waitingDelay=-1&maxEntries=-1", "lease=0", "lease=-1",
		"maxEntry=1", "selector=(", "consistency=local", "consumable=false",
	} {
		key, _, _ := strings.Cut(parameter, "=")
		s.answers(http.StatusBadRequest, http.MethodPost, path+"/query?consumable=true&"+parameter, "", key)
	}
	s.answers(http.StatusBadRequest, http.MethodPost, path+"/query?lease=5", "", "lease")
	s.answers(http.StatusBadRequest, http.MethodPost, path+"/query?consumable=1", "", "consumable")
	s.answers(http.StatusBadRequest, http.MethodPost, path+"/ack", `{"receipts":["?"]}`, "receipts")
	s.answers(http.StatusBadRequest, http.MethodPost, path+"/ack", ``, "receipts")
	s.answers(http.StatusBadRequest, http.MethodPost, path+"/move", `{"destination":"x","selecter":"a=1"}`, "selecter")
	s.answers(http.StatusBadRequest, http.MethodPost, path+"/move", `{"destination":"x","limit":-1}`, "limit")
	s.answers(http.StatusBadRequest, http.MethodPost, path+"/move", `{}`, "destination")
	s.answers(http.StatusBadRequest, http.MethodPost, path+"/move", `{"destination":"`+s.q+`"}`, "itself")
	s.answers(http.StatusNotFound, http.MethodPost, path+"/move", `{"destination":"absent"}`, "absent")
	s.answers(http.StatusNotFound, http.MethodPost, rig.QueuePath("absent")+"/query?waitingDelay=-1", "", "absent")
	s.holds(s.q, "a")
}

func queryWaits(s *scene) {
	s.fill(nil, "a")
	byCount := s.on(1).startQuery(s.Context(), s.q, "maxEntries=3&waitingDelay=-1&consumable=true")
	began := time.Now()
	equal(s, "at the end of the wait", summary(s.query(s.q, "maxEntries=2&waitingDelay=300")), "a")
	equal(s, "it waited", time.Since(began) >= 300*time.Millisecond, true)
	equal(s, "a waiter holds nothing", summary(s.query(s.q, "maxEntries=2&waitingDelay=1&consumable=true")), "a")
	s.ch.Send(s.q, "b", "c", "d", "e")
	equal(s, "by count", payloads(rig.Receive(s, byCount).Messages), "b c d")
	byBytes := s.on(2).startQuery(s.Context(), s.q, "maxEntries=-1&maxBytes=4&waitingDelay=600000")
	s.ch.Send(s.q, "ff", "gg")
	equal(s, "by bytes", summary(rig.Receive(s, byBytes)), "e ff +")
}

// letWait gives the queries that were started before it time to begin waiting.
// The tests hold either way.
func (s *scene) letWait(queue string) { s.query(queue, "maxEntries=9999&waitingDelay=100") }

func queryWaitsForAMatch(s *scene) {
	s.fill(nil, "")
	s.publish("", s.q, coloured("held", "red"))
	held := s.get(s.q)
	s.ch.Send(s.q, numbers(0, 1000)...)
	s.publish("", s.q, coloured("gone", "red"))
	reds := s.startQuery(s.Context(), s.q, "maxEntries=3&consumable=true&waitingDelay=-1"+selecting("colour = 'red'"))
	s.letWait(s.q)
	equal(s, "taken from under the waiter", summary(s.query(s.q, "consumable=true"+selecting("colour = 'red'"))), "gone")
	late := coloured("late", "red")
	late.Headers["x-delay"] = 200
	s.publish("", s.q, late, coloured("blue", "blue"), coloured("new", "red"))
	s.letWait(s.q)
	s.must(held.Nack(false, true))
	equal(s, "requeued, delayed and new", summary(rig.Receive(s, reds)), "held late new")
}

func waitersEachGetOne(s *scene) {
	const waiters = 150
	s.fill(nil, "")
	var replies []<-chan messagejson.QueryReply
	for i := range waiters {
		filter := []string{"", selecting("colour IS NULL"), selecting(fmt.Sprint("JMSPriority < ", 10+i)), "&maxBytes=99"}[i%4]
		replies = append(replies, s.on(i).startQuery(s.Context(), s.q, "consumable=true&waitingDelay=-1"+filter))
	}
	s.letWait(s.q)
	all := numbers(0, waiters)
	for _, body := range all[:20] {
		s.ch.Send(s.q, body)
	}
	s.ch.Send(s.q, all[20:]...)
	var got []string
	for _, reply := range replies {
		got = append(got, payloads(rig.Receive(s, reply).Messages))
	}
	s.eachOnce(got, waiters)
}

// eachOnce checks that the bodies are the numbers below count, in any order.
func (s *scene) eachOnce(bodies []string, count int) {
	s.Helper()
	slices.SortFunc(bodies, func(a, b string) int {
		x, _ := strconv.Atoi(a)
		y, _ := strconv.Atoi(b)
		return x - y
	})
	equal(s, "number of messages", len(bodies), count)
	equal(s, "messages", strings.Join(bodies, " "), strings.Join(numbers(0, count), " "))
}

func waiterLosesItsQueue(s *scene) {
	s.fill(nil, "")
	failure := make(chan error, 1)
	go func() {
		failure <- s.nodes[0].Do(http.MethodPost, rig.QueuePath(s.q)+"/query?waitingDelay=-1", nil, nil)
	}()
	s.letWait(s.q)
	_, err := s.ch.QueueDelete(s.q, false, false, false)
	s.must(err)
	s.mentions(fmt.Sprint(rig.Receive(s, failure)), "404", s.q)
}

// rawQuery sends a query, and leaves its reply unread.
func (s *scene) rawQuery(parameters string) *net.TCPConn {
	s.Helper()
	n := s.nodes[0]
	socket, err := net.Dial("tcp", n.HTTP)
	s.must(err)
	s.Cleanup(func() { _ = socket.Close() })
	request, err := http.NewRequest(http.MethodPost, "http://"+n.HTTP+rig.QueuePath(s.q)+"/query", strings.NewReader(parameters))
	s.must(err)
	request.SetBasicAuth(n.User, n.Password)
	s.must(request.Write(socket))
	return socket.(*net.TCPConn)
}

func departedCallerConsumesNothing(s *scene) {
	s.fill(nil, "a")
	socket := s.rawQuery("maxEntries=2&consumable=true&waitingDelay=-1")
	s.letWait(s.q)
	// To the server this is a caller leaving, and the test can still see when it has noticed.
	s.must(socket.CloseWrite())
	_, _ = socket.Read(make([]byte, 1))
	s.ch.Send(s.q, "b")
	s.letWait(s.q)
	s.holds(s.q, "a b")
	equal(s, "redelivered", s.get(s.q).Redelivered, false)
}

func cutReplyReturnsItsMessages(s *scene) {
	// Each byte takes six in JSON, which makes far more than sockets hold.
	const count = 8
	s.fill(nil, "")
	s.ch.Send(s.q, slices.Repeat([]string{strings.Repeat("\x01", 1<<20)}, count)...)
	for _, lease := range []string{"", "&lease=3600000"} {
		socket := s.rawQuery("maxEntries=-1&consumable=true" + lease)
		s.await(s.q, func(q httpapi.QueueJSON) bool { return q.MessagesUnacknowledged == count })
		_, err := socket.Read(make([]byte, 1))
		s.must(err)
		s.must(socket.Close())
		s.await(s.q, func(q httpapi.QueueJSON) bool { return q.MessagesReady == count })
	}
}

func concurrentQueriesNeverShare(s *scene) {
	const count, callers = 1500, 9
	s.fill(nil, strings.Join(numbers(0, count), " "))
	results := make(chan []string, callers)
	for i := range callers {
		go func() {
			var got []string
			parameters := "consumable=true&maxEntries=" + []string{"7", "20" + selecting("colour IS NULL"), "90" + selecting("1 = 1")}[i/3]
			for more := true; more; {
				reply := <-s.on(i).startQuery(context.Background(), s.q, parameters)
				got, more = append(got, strings.Fields(payloads(reply.Messages))...), reply.More
			}
			results <- got
		}()
	}
	var got []string
	for range callers {
		got = append(got, rig.Receive(s, results)...)
	}
	s.eachOnce(got, count)
	equal(s, "messages left", s.nodes[0].Queue(s.q).Messages, 0)
}

func (s *scene) settle(queue, verb string, messages ...messagejson.Message) uint64 {
	s.Helper()
	var body httpapi.ReceiptsJSON
	for _, m := range messages {
		body.Receipts = append(body.Receipts, m.Receipt)
	}
	encoded, _ := json.Marshal(body)
	return call[httpapi.SettledJSON](s, http.MethodPost, rig.QueuePath(queue)+"/"+verb, string(encoded)).Settled
}

func queryLease(s *scene) {
	other := s.q + ".other"
	s.ch.Declare(other, nil)
	s.fill(amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": other}, "a b c d")
	leased := s.query(s.q, "maxEntries=3&consumable=true&lease=3600000").Messages
	s.holds(s.q, "d")
	equal(s, "acks on another queue", s.settle(other, "ack", leased...), 0)
	equal(s, "acks", s.on(1).settle(s.q, "ack", leased[1], leased[1]), 1)
	equal(s, "nacks", s.on(2).settle(s.q, "nack", leased[0], leased[1]), 1)
	s.answers(http.StatusOK, http.MethodPost, rig.QueuePath(s.q)+"/nack", `{"requeue":false,"receipts":["`+leased[2].Receipt+`"]}`, `"settled":1`)
	s.holds(s.q, "a d")
	s.holds(other, "c")

	began := time.Now()
	expiring := s.query(s.q, "maxEntries=2&consumable=true&lease=300").Messages
	again := s.query(s.q, "maxEntries=2&consumable=true&lease=3600000&waitingDelay=-1").Messages
	equal(s, "the lease lasted", time.Since(began) >= 300*time.Millisecond, true)
	equal(s, "returned", fmt.Sprint(payloads(again), again[1].Redelivered), "a dtrue")
	equal(s, "late acks", s.settle(s.q, "ack", expiring...), 0)
	equal(s, "acks", s.settle(s.q, "ack", again...), 2)
	equal(s, "messages left", s.nodes[0].Queue(s.q).Messages, 0)
}

func pauseStopsConsumersOnly(s *scene) {
	s.fill(nil, "")
	deliveries := s.nodes[1].Channel().Subscribe(s.q, 0, nil)
	s.answers(http.StatusNoContent, http.MethodPost, rig.QueuePath(s.q)+"/pause", "")
	s.ch.Send(s.q, "a", "b")
	s.holds(s.q, "a b")
	equal(s, "a query", summary(s.query(s.q, "consumable=true")), "a +")
	s.on(2).answers(http.StatusNoContent, http.MethodPost, rig.QueuePath(s.q)+"/resume", "")
	s.expect(deliveries, "b")
}

func (s *scene) move(from, body string) broker.Moved {
	s.Helper()
	return call[broker.Moved](s, http.MethodPost, rig.QueuePath(from)+"/move", body)
}

func moveBySelector(s *scene) {
	to := s.q + ".to"
	s.ch.Declare(to, nil)
	s.fill(nil, "")
	s.publish("", s.q, coloured("held", "red"), coloured("a", "red"), coloured("b", "blue"), coloured("c", "red"), coloured("d", "red"))
	s.get(s.q)
	body := `{"destination":"` + to + `","selector":"colour = 'red'","limit":2}`
	equal(s, "move", s.move(s.q, body), broker.Moved{Moved: 2, More: true})
	equal(s, "move", s.on(1).move(s.q, body), broker.Moved{Moved: 1})
	s.holds(s.q, "b")
	s.holds(to, "a c d")
	equal[any](s, "header", s.get(to).Headers["colour"], "red")
}

func moveRespectsLimits(s *scene) {
	all := numbers(0, 1500)
	s.fill(nil, strings.Join(all, " "))
	for i, key := range []string{"qpid.max_count", "x-max-length"} {
		to := s.q + "." + key
		s.ch.Declare(to, amqp.Table{key: 701})
		moved := s.move(s.q, `{"destination":"`+to+`"}`)
		s.mentions(moved.Reason, to, key)
		equal(s, "move", moved, broker.Moved{Moved: 701, More: true, Reason: moved.Reason})
		s.answers(http.StatusTooManyRequests, http.MethodPost, rig.QueuePath(s.q)+"/move", `{"destination":"`+to+`"}`, to, key)
		s.holds(to, strings.Join(all[701*i:][:701], " "))
	}
	s.holds(s.q, strings.Join(all[1402:], " "))
}

func moveNeitherLosesNorCopies(s *scene) {
	const count = 4000
	to := s.q + ".to"
	s.ch.Declare(to, nil)
	s.fill(nil, strings.Join(numbers(0, count), " "))
	moves := make(chan error, 2)
	for _, n := range s.nodes[1:] {
		go func() {
			moves <- n.Do(http.MethodPost, rig.QueuePath(s.q)+"/move", []byte(`{"destination":"`+to+`"}`), nil)
		}()
	}
	var got []string
	for range 10 {
		got = append(got, strings.Fields(payloads(s.query(s.q, "maxEntries=50&consumable=true").Messages))...)
	}
	s.must(rig.Receive(s, moves))
	s.must(rig.Receive(s, moves))
	s.eachOnce(append(got, strings.Fields(payloads(s.browse(to, "limit=99999").Messages))...), count)
	s.holds(s.q, "")
}

func redriveReturnsDeadLetters(s *scene) {
	s.fill(nil, "stray")
	for _, name := range []string{"one", "two", "gone"} {
		source := s.q + "." + name
		s.ch.Declare(source, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": s.q})
		s.must(s.ch.QueueBind(source, source+".key", "amq.direct", false, nil))
		s.publish("amq.direct", source+".key", text(name))
		s.must(s.get(source).Reject(false))
	}
	_, err := s.ch.QueueDelete(s.q+".gone", false, false, false)
	s.must(err)
	equal(s, "redrive", s.move(s.q, `{"redrive":true}`), broker.Moved{Moved: 2, Skipped: 2})
	s.holds(s.q, "stray gone")
	s.holds(s.q+".two", "two")
	d := s.get(s.q + ".one")
	equal(s, "address", d.Exchange+" "+d.RoutingKey, "amq.direct "+s.q+".one.key")
	s.must(d.Reject(false))
	s.comesToHold(s.q, "stray gone one")
}
