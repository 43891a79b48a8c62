package console

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/messagejson"
)

// publishOrders publishes JSON messages whose header "order" counts up from first.
func publishOrders(ch *rig.Channel, queue string, first, count int) {
	for i := first; i < first+count; i++ {
		region := []string{"eu", "us", "apac"}[i%3]
		confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{
			Headers: amqp.Table{"order": i, "region": region}, ContentType: "application/json",
			Body: fmt.Appendf(nil, `{"order":%d,"customer":%q,"total":%d.%02d,"express":%t,"items":[{"sku":"K-%04d","quantity":%d}]}`,
				i, []string{"acme", "globex", "initech", "northwind", "contoso"}[i*7%5], 20+i*37%400, i*13%100, i%4 == 0, i*91%10000, 1+i%5),
		})
		if ch.Must(err); (i%5000 == 0 || i == first+count-1) && !confirm.Wait() {
			ch.Must(fmt.Errorf("order %d was not confirmed", i))
		}
	}
}

func take(t testing.TB, ch *rig.Channel, queue string) amqp.Delivery {
	d, ok, err := ch.Get(queue, false)
	if !ok {
		t.Fatalf("nothing to get from %s: %v", queue, err)
	}
	return d
}

func TestQueuePage(t *testing.T) {
	n := rig.Start(t, 1).Nodes[0]
	b, ch := newTab(t, n).enter(), n.Channel()

	b.run(t, "browse", func(t *testing.T) {
		ch.Declare("orders", amqp.Table{"qpid.max_count": 2000})
		publishOrders(ch, "orders", 0, 1000)
		b.openQueue("orders")
		b.shows("0", "24")
		b.sees("[data-stat=Full]", "50%rejects past 2,000 messages")
		b.press("]")
		b.shows("25", "49")
		b.press("jj")
		b.reads(".detail h2", "Position 27")
		b.sees(".body", "{\n  \"order\": 27,\n")
		b.press("g700" + enter)
		b.shows("700", "724")
		b.press("[")
		b.shows("675", "699")
		b.do(chromedp.Reload())
		b.shows("675", "699")
		b.filter("order < 300 OR order = 990")
		b.shows("0", "24")
		b.press("}")
		b.shows("276", "990")
		b.filter("order = = 1")
		b.sees("#messages [role=alert]", "selector")
		b.filter("order = -1")
		b.sees(".rows", "No message matches")
		b.filter("order = 777")
		b.shows("777", "777")
		b.click(".detail", "Filter by region")
		b.shows("0", "72")
		if q := n.Queue("orders"); q.MessagesReady != 1000 || q.MessageStats.DeliverGet != 0 {
			t.Errorf("browsing touched the queue: %+v", q)
		}
	})

	b.run(t, "consumers overtake the reader", func(t *testing.T) {
		ch.Declare("moving", nil)
		publishOrders(ch, "moving", 0, 100)
		b.openQueue("moving")
		b.shows("0", "24")
		for range 40 {
			ch.Must(take(t, ch, "moving").Ack(false))
		}
		publishOrders(ch, "moving", 100, 5)
		b.reads("[data-counter]", "start 40+40|end 105+5")
		b.sees(".row.gone .position", "23|24")
		b.press("]")
		b.shows("40", "64")
		b.sees(".gap", "15 positions missed")
		take(t, ch, "moving")
		b.press("u")
		b.reads(".row .badge", "unacked")
		b.press("f")
		b.shows("80", "104")
		publishOrders(ch, "moving", 105, 3)
		b.shows("83", "107")
	})

	b.run(t, "publish, redrive, move, purge", func(t *testing.T) {
		ch.Declare("dead", nil)
		ch.Declare("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead", "qpid.max_count": 3})
		b.openQueue("work")
		b.sees(".rows", "The queue is empty")
		b.click(".heading", "Publish")
		b.submit("Publish", "payload", `{"id":12345678901234567890,"id":{}}`, "headers", "{nope")
		b.sees("dialog [role=alert]", "Headers:")
		b.submit("Publish", "headers", `{"big": 9007199254740993}`)
		b.reads(".body", "{\n  \"id\": 12345678901234567890,\n  \"id\": {}\n}")
		b.sees(".detail .fields", "9007199254740993")
		publishOrders(ch, "work", 1, 2)
		b.click(".heading", "Publish")
		b.submit("Publish")
		b.sees("dialog [role=alert]", "qpid.max_count")
		b.click("dialog", "Cancel")
		for range 3 {
			ch.Must(take(t, ch, "work").Reject(false))
		}

		b.openQueue("dead")
		b.reads(".row .badge", "dead letter|dead letter|dead letter")
		b.click(".heading", "Move")
		b.submit("Move", "destination", "orders", "selector", "order = 2")
		b.sees("#toasts", "Moved 1 message.")
		b.click(".heading", "Redrive")
		b.submit("Redrive")
		b.sees("#toasts", "Redrove 2 messages.")

		b.openQueue("work")
		b.click(".heading", "Purge")
		b.press(enter) // lands on Cancel
		b.reads("dialog", "")
		if ready := n.Queue("work").MessagesReady; ready != 2 {
			t.Fatalf("after a redrive and a cancelled purge there are %d messages", ready)
		}
		b.click(".heading", "Purge")
		b.submit("Purge")
		b.sees(".rows", "The queue is empty")
	})

	b.run(t, "large and binary bodies", func(t *testing.T) {
		ch.Declare("bodies", nil)
		large := `["` + strings.Repeat("€", 2000) + `"` + strings.Repeat(`,{"k":1}`, 1<<20) + "]"
		ch.Send("bodies", large, string(bytes.Repeat([]byte{0xff, 'A'}, 100_000)), strings.Repeat("[", 2000)+strings.Repeat("]", 2000), "")
		var reply messagejson.BrowseReply
		ch.Must(n.Get(rig.QueuePath("bodies")+"/browse?truncate=7", &reply))
		if m := reply.Messages[0]; m.Payload.Payload != `["€` || !m.Truncated || m.PayloadBytes != int64(len(large)) {
			t.Errorf("a body cut within a character came as %+v", m)
		}
		b.openQueue("bodies")
		b.click(".detail", "Load all 8 MiB")
		b.sees(".body.json", `"k": 1`)
		if shown := len(b.text(".body")); shown > 100_000 {
			t.Errorf("%d bytes are laid out at once", shown)
		}
		b.press("j")
		b.sees(".body.hex", "001000  ff 41")
		b.press("j")
		b.sees(".body.json", "[\n  [\n    [")
		b.press("j")
		b.sees(".detail", "The body is empty")
	})

	b.run(t, "hostile text stays text", func(t *testing.T) {
		const markup = `<img src=x onerror="window.owned=1"></pre><script>window.owned=1</script>`
		name := markup + "/../%2F?a=b#c& é"
		ch.Declare(name, amqp.Table{markup: markup})
		ch.Offer("", name, amqp.Publishing{Body: []byte(markup), ContentType: "text/html", Headers: amqp.Table{markup: markup + "'"}})
		b.open("queues")
		b.click("table", name)
		b.reads("h1", name)
		b.reads(".body", markup)
		b.click(".detail", "Filter by "+markup)
		b.sees(".rows", markup)
		b.click(".heading", "Delete")
		b.sees("dialog h2", name)
		if evaluate[bool](b, `'owned' in window || document.querySelector('main img, main script, dialog img') !== null`) {
			t.Error("a message or a name became markup")
		}
		b.submit("Delete")
		b.reads("h1", "Queues")
		// Purging "." would be sent as the deletion of a queue called "contents".
		b.openQueue(".")
		b.sees("main", "A browser cannot put the name")
	})

	b.run(t, "countdown to auto-delete", func(t *testing.T) {
		user := n.Channel()
		user.Declare("brief", amqp.Table{"qpid.auto_delete_timeout": 5400})
		user.Subscribe("brief", 1, nil)
		b.openQueue("brief")
		b.sees("[data-stat=Auto-delete]", "not while it is in use")
		user.Must(user.Conn.Close())
		b.sees("[data-stat=Auto-delete] .urgent", "1h ")
		_, err := ch.QueueDelete("brief", false, false, false)
		ch.Must(err)
		b.sees("main .empty", "There is no such queue")
	})
}
