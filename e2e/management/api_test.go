package management

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
)

func testLists(t *testing.T, root caller, nodes []*rig.Node) {
	for _, name := range []string{"b", "amq", "Ab", "c%2F..", "d"} {
		root.want(201, "PUT queues/lists/"+name, "")
	}
	for _, key := range []string{"d", "d", "amq"} {
		root.publish(200, "lists", "amq.default", key)
	}
	other := root.on(nodes[2])
	for query, want := range map[string]string{
		"": "Ab amq b c/.. d", "name=B": "Ab b", "name=^(?!amq)a&use_regex=true": "Ab", "name=.": "c/..",
		"sort=messages&sort_reverse=true": "d amq c/.. b Ab", "sort=message_stats.publish": "Ab b c/.. amq d",
	} {
		equal(t, other.names("queues/lists/?"+query), want)
	}
	page := get[httpapi.PageJSON[httpapi.QueueJSON]](other, "queues/lists?page=2&page_size=2&name=[abd]&use_regex=true")
	equal(t, page.PageCounts, httpapi.PageCounts{TotalCount: 5, FilteredCount: 4, ItemCount: 2, Page: 2, PageSize: 2, PageCount: 2})
	equal(t, page.Items[1].Messages, 2)
	other.want(200, "GET queues/lists?page=1&name=none", "", `"items":[]`)
	equal(t, other.want(200, "GET queues/lists?name=d&columns=name,message_stats.publish", ""), `[{"message_stats":{"publish":2},"name":"d"}]`+"\n")
	for query, reason := range map[string]string{
		"page=9": "page_out_of_range", "page=0": "page must", "page=1&page_size=501": "page_size", "sort=nothing": "nothing",
		"sort=arguments": "arguments", "name=(&use_regex=true": "regular expression",
		"use_regex=true&name=" + strings.Repeat("a", 4097): "at most 4096 bytes",
	} {
		other.want(400, "GET queues/lists?"+query, "", reason)
	}
	other.want(404, "GET queues/nowhere", "", "nowhere")
	other.want(400, "DELETE queues/lists/d?if-empty=1", "", "not empty")
	other.want(204, "DELETE queues/lists/c%2F..", "")
	other.want(404, "DELETE queues/lists/c%2F..", "")
	other.want(200, "GET vhosts/lists", "", `"messages":3`)
}

func testMessages(t *testing.T, root caller, _ []*rig.Node) {
	const q, publish = "queues/messages/q", "POST exchanges/messages/amq.default/publish"
	root.want(201, "PUT "+q, `{"durable":"true","arguments":{"x-max-length":2,"x-overflow":"reject-publish"}}`)
	root.want(200, publish, `{"routing_key":"q","payload":"/wA=","payload_encoding":"base64","properties":{"headers":{"n":1}}}`, `"routed":true`)
	root.publish(200, "messages", "amq.default", "q")
	root.publish(429, "messages", "amq.default", "q", "x-max-length")
	root.publish(200, "messages", "amq.topic", "q", `"routed":false`)
	root.publish(404, "messages", "none", "q", "none")
	root.want(400, publish, `{"payload":"!","payload_encoding":"base64"}`, "payload")
	root.want(400, publish, `{"payload":"","payload_encoding":"string","properties":{"colour":1}}`, "colour")
	root.want(400, "POST "+q+"/get", `{"count":1}`, "ackmode")
	root.want(400, "PUT "+q, "{\n\"arguments\": }", "line 2")
	root.want(413, "PUT "+q, strings.Repeat(" ", 1<<20+1))

	got := root.want(200, "POST "+q+"/get", `{"count":"1","ackmode":"ack_requeue_true","encoding":"auto"}`, `"payload":"/wA="`, `"message_count":1`, `"headers":{"n":1}`)
	equal(t, strings.Contains(got, `"redelivered":false`), true)
	root.want(200, "POST "+q+"/get", `{"count":9,"ackmode":"ack_requeue_false","encoding":"base64","truncate":1}`,
		`"payload":"/w=="`, `"payload_bytes":2`, `"redelivered":true`, `"payload":"bQ=="`)
	equal(t, get[httpapi.QueueJSON](root, q).Messages, 0)
}

func testRates(t *testing.T, root caller, nodes []*rig.Node) {
	root.want(201, "PUT queues/rates/busy", "")
	root.want(201, "PUT queues/rates/idle", "")
	ch, _ := root.channel("rates")
	check(ch.Confirm(false))
	sent, other := uint64(0), root.on(nodes[1])
	rig.Eventually(t, "a rate", func() error {
		must(ch.PublishWithDeferredConfirm("", "busy", false, false, amqp.Publishing{})).Wait()
		sent++
		stats := get[httpapi.QueueJSON](other, "queues/rates/busy").MessageStats
		if equal(t, stats.Publish, sent); stats.PublishDetails.Rate == 0 {
			return fmt.Errorf("%+v", stats)
		}
		// No interval is shorter than five seconds.
		equal(t, stats.PublishDetails.Rate <= float64(sent)/5+0.05 && stats.AckDetails.Rate == 0, true)
		return nil
	})
	equal(t, get[httpapi.QueueJSON](other, "queues/rates/idle").MessageStats, httpapi.MessageStatsJSON{})
	rig.Eventually(t, "the rate to end", func() error {
		if stats := get[httpapi.QueueJSON](other, "queues/rates/busy").MessageStats; stats.PublishDetails.Rate != 0 {
			return fmt.Errorf("%+v", stats)
		}
		return nil
	})
}
