package features

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/messagejson"
)

func TestBrowse(t *testing.T) {
	play(t, map[string]func(*scene){
		"worked table":   browseWorkedTable,
		"holes":          browseHolesAndStates,
		"snapshot":       browseSnapshot,
		"long":           browseLongQueue,
		"bodies":         browseBodiesAndProperties,
		"bad parameters": browseBadParameters,
		"selectors":      selectorsAgreeEverywhere,
		"amqp":           browseOverAMQP,
		"amqp closes":    browserAutoCloses,
		"amqp arguments": browserBadArguments,
	})
}

func outline(page messagejson.BrowseReply) string {
	out := fmt.Sprintf("start %d, end %d, missed %d:", page.Start, page.End, page.Missed)
	for _, m := range page.Messages {
		out += fmt.Sprintf(" %s@%d", m.Payload.Payload, m.Offset)
		if m.State != "ready" {
			out += "/" + m.State
		}
	}
	return out
}

func (s *scene) shows(parameters, want string) {
	s.Helper()
	for node := range s.nodes {
		equal(s, parameters, outline(s.on(node).browse(s.q, parameters)), want)
	}
}

func browseWorkedTable(s *scene) {
	s.fill(nil, "")
	s.shows("", "start 0, end 0, missed 0:")
	s.ch.Send(s.q, "a", "b", "c", "d", "e")
	s.shows("start=0&end=0&offset=0", "start 0, end 5, missed 0: a@0")
	s.query(s.q, "maxEntries=2&consumable=true")
	s.shows("start=0&end=5&offset=1", "start 2, end 5, missed 1: c@0")
	s.shows("offset=1", "start 2, end 5, missed 0: d@1")
	s.query(s.q, "maxEntries=3&consumable=true")
	s.ch.Send(s.q, "f", "g", "h")
	s.shows("start=2&end=5&offset=1", "start 5, end 8, missed 2: f@0")
	s.shows("start=5&end=8&offset=3", "start 5, end 8, missed 0:")
	s.shows("start=5&end=8&offset=18446744073709551615", "start 5, end 8, missed 0:")
}

func browseHolesAndStates(s *scene) {
	s.fill(amqp.Table{"x-max-priority": 5}, "a b c")
	s.publish("", s.q, amqp.Publishing{Body: []byte("d"), Headers: amqp.Table{"x-delay": 3_600_000}})
	a, b := s.get(s.q), s.get(s.q)
	s.must(b.Ack(false))
	s.publish("", s.q, amqp.Publishing{Body: []byte("e"), Priority: 5}, amqp.Publishing{Body: []byte("f"), Expiration: "1"})
	s.comesToHold(s.q, "c e")
	s.shows("limit=9", "start 0, end 6, missed 2: c@2 e@4")
	s.shows("limit=9&include=unacked", "start 0, end 6, missed 0: a@0/unacked c@2 e@4")
	s.shows("limit=9&include=unacked,delayed", "start 0, end 6, missed 0: a@0/unacked c@2 d@3/delayed e@4")
	s.shows("offset=5", "start 0, end 6, missed 1:")
	s.must(a.Nack(false, true))
	s.settled(s.ch)
	equal(s, "redelivered", s.browse(s.q, "").Messages[0].Redelivered, true)
	equal(s, "delivery order", payloads(s.query(s.q, "maxEntries=-1").Messages), "e a c")
}

func browseSnapshot(s *scene) {
	s.fill(nil, "a b")
	first := s.browse(s.q, "snapshot=true")
	s.ch.Send(s.q, "c")
	s.shows(fmt.Sprint("end=2&offset=1&limit=9&snapshot=true&queue_id=", first.QueueID), "start 0, end 3, missed 0: b@1")
	s.shows("end=2&offset=2&snapshot=true", "start 0, end 3, missed 0:")
	s.shows("end=2&offset=1&limit=9", "start 0, end 3, missed 0: b@1 c@2")
	_, err := s.ch.QueueDelete(s.q, false, false, false)
	s.must(err)
	path := fmt.Sprint(rig.QueuePath(s.q), "/browse?queue_id=", first.QueueID)
	s.answers(http.StatusNotFound, http.MethodGet, path, "", s.q)
	s.fill(nil, "x")
	s.answers(http.StatusConflict, http.MethodGet, path, "", "queue_id")
}

func browseLongQueue(s *scene) {
	all := numbers(0, 12_000)
	s.fill(nil, strings.Join(all, " "))
	s.publish("", s.q, coloured("last", "red"))
	s.holds(s.q, strings.Join(all, " ")+" last")
	equal(s, "a page", payloads(s.browse(s.q, "offset=7000&limit=2050").Messages), strings.Join(all[7000:9050], " "))
	s.shows(selecting("colour = 'red'"), "start 0, end 12001, missed 12000: last@12000")
	s.shows(selecting("colour = 'blue'"), "start 0, end 12001, missed 12001:")
	for _, parameters := range []string{"maxEntries=-1", "maxEntries=-1&consumable=true" + selecting("colour IS NULL")} {
		capped := s.query(s.q, parameters)
		equal(s, "the reply cap", payloads(capped.Messages), strings.Join(all[:10_000], " "))
		equal(s, "more", capped.More, true)
	}
	equal(s, "a far match", payloads(s.query(s.q, "consumable=true"+selecting("colour = 'red'")).Messages), "last")
	s.holds(s.q, strings.Join(all[10_000:], " "))
}

func browseBodiesAndProperties(s *scene) {
	large := []byte(strings.Repeat("€\"\n", 200_001))
	bodies := []struct {
		body     []byte
		encoding string
	}{
		{nil, "string"}, {[]byte("a \"b\" \\ <c>\x00\t\u2028é"), "string"}, {[]byte{0xff, 0, 1}, "base64"},
		{large, "string"}, {append(bytes.Clone(large), 0xe2, 0x82), "base64"}, {append([]byte{0xff}, large...), "base64"},
	}
	s.fill(nil, "")
	s.must(s.ch.QueueBind(s.q, "k\"ey", "amq.direct", false, nil))
	for _, b := range bodies {
		s.publish("amq.direct", "k\"ey", amqp.Publishing{
			Body: b.body, MessageId: "id", Priority: 3, Timestamp: time.Unix(7, 0), Headers: amqp.Table{"t": amqp.Table{"l": []any{1.5, true, nil}}},
		})
	}
	page := s.on(1).browse(s.q, "limit=9")
	equal(s, "messages", len(page.Messages), len(bodies))
	for i, m := range page.Messages {
		body, err := m.Body()
		s.must(err)
		equal(s, "body", string(body), string(bodies[i].body))
		equal(s, "encoding", m.Encoding, bodies[i].encoding)
		equal(s, "address", m.Exchange+" "+m.RoutingKey, "amq.direct k\"ey")
		properties, _ := m.Properties.MarshalJSON()
		equal(s, "properties", string(properties), `{"headers":{"t":{"l":[1.5,true,null]}},"message_id":"id","priority":3,"timestamp":7}`)
	}
}

func browseBadParameters(s *scene) {
	s.fill(nil, "a")
	for _, parameter := range []string{
		"start=-1", "end=x", "offset=1.5", "limit=0", "limit=-1", "include=acked", "selector=a+%3D", "snapshot=yes",
		"queue_id=", "consistency=some", "limt=2", "limit=1&limit=2",
	} {
		key, _, _ := strings.Cut(parameter, "=")
		s.answers(http.StatusBadRequest, http.MethodGet, rig.QueuePath(s.q)+"/browse?"+parameter, "", key)
	}
}

func selectorsAgreeEverywhere(s *scene) {
	messages := []amqp.Publishing{
		{Body: []byte("a"), Headers: amqp.Table{"colour": "red", "size": int8(1)}, Type: "order"},
		{Body: []byte("b"), Headers: amqp.Table{"colour": "blue", "size": 2.5, "rush": true}, Priority: 7},
		{Body: []byte("c"), Headers: amqp.Table{"colour": "100%", "size": "3"}, CorrelationId: "it's"},
		{Body: []byte("d")},
	}
	s.fill(nil, "")
	for condition, want := range map[string]string{
		"colour = 'red'":                     "a",
		"NOT (colour = 'red')":               "b c",
		"colour IS NULL OR rush":             "b d",
		"size * 2 BETWEEN 2 AND 5":           "a b",
		"colour NOT IN ('red', 'blue')":      "c",
		`colour LIKE '1_0!%' ESCAPE '!'`:     "c",
		"JMSPriority > 4 OR JMSType='order'": "a b",
		"JMSCorrelationID = 'it''s'":         "c",
		"not (rush and size < 2)":            "b c",
	} {
		s.publish("", s.q, messages...)
		equal(s, "browse "+condition, payloads(s.browse(s.q, "limit=9"+selecting(condition)).Messages), want)
		equal(s, "query "+condition, payloads(s.query(s.q, "maxEntries=9"+selecting(condition)).Messages), want)
		ch := s.nodes[1].Channel()
		s.expect(ch.Subscribe(s.q, 0, amqp.Table{"x-filter-jms-selector": condition, "x-filter-no-consume": true}), want)
		s.must(s.expect(ch.Subscribe(s.q, 0, amqp.Table{"x-filter-jms-selector": condition}), want).Ack(true))
		s.must(ch.Close())
		left, err := s.ch.QueuePurge(s.q, false)
		s.must(err)
		equal(s, "left by "+condition, left, len(messages)-len(strings.Fields(want)))
	}
}

func place(d amqp.Delivery) string {
	return fmt.Sprint(d.Headers["x-browse-start"], d.Headers["x-browse-end"], d.Headers["x-browse-offset"])
}

func browseOverAMQP(s *scene) {
	s.fill(nil, "a b c d")
	s.query(s.q, "consumable=true")
	ch := s.nodes[1].Channel()
	// A prefetch of 1 does not hold a browser back.
	browser := ch.Subscribe(s.q, 1, amqp.Table{"x-filter-no-consume": true, "x-browse-start": 0, "x-browse-end": "4", "x-browse-offset": 2.0})
	c := s.expect(browser, "c")
	equal(s, "place", place(c), "1 4 1")
	s.must(c.Ack(false))
	s.must(s.expect(browser, "d").Reject(false))
	s.ch.Send(s.q, "e")
	equal(s, "place", place(s.expect(browser, "e")), "1 5 3")
	s.settled(ch)
	s.holds(s.q, "b c d e")
	equal(s, "redelivered", s.get(s.q).Redelivered, false)

	// More than one grant of credit, and no ack.
	all := numbers(0, 9000)
	s.ch.Send(s.q, all...)
	s.expect(browser, strings.Join(all, " "))
}

func browserAutoCloses(s *scene) {
	for _, words := range []string{"", "a b"} {
		s.fill(nil, words)
		ch := s.nodes[2].Channel()
		cancelled := ch.NotifyCancel(make(chan string, 1))
		browser := ch.Subscribe(s.q, 0, amqp.Table{"x-filter-no-consume": true, "x-filter-auto-close": true})
		s.expect(browser, words)
		rig.Receive(s, cancelled)
		_, more := <-browser
		equal(s, "a delivery after the cancel", more, false)
		s.holds(s.q, words)
	}
}

func browserBadArguments(s *scene) {
	s.fill(nil, "a")
	for key, arguments := range map[string]amqp.Table{
		"x-browse-offset":       {"x-filter-no-consume": true, "x-browse-offset": -1},
		"x-browse-start":        {"x-browse-start": 1},
		"x-filter-no-consume":   {"x-filter-no-consume": "perhaps"},
		"x-filter-noconsume":    {"x-filter-noconsume": true},
		"x-filter-jms-selector": {"x-filter-jms-selector": "a = = 1"},
	} {
		_, err := s.nodes[0].Channel().Consume(s.q, "", true, false, false, false, arguments)
		s.refusal(err, amqp.PreconditionFailed, key)
	}
	s.holds(s.q, "a")
}
