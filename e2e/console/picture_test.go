package console

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

var pictures = flag.String("pictures", "", "`directory` in which TestPagesFit saves screenshots, after half a minute of traffic")

// TestPagesFit looks at each page in light, in dark and on a phone.
func TestPagesFit(t *testing.T) {
	n := rig.Start(t, 1).Nodes[0]
	b, ch := newTab(t, n).enter(), n.Channel()
	backlog := 100
	if *pictures != "" {
		backlog = 60_000
	}
	ch.Declare("orders", amqp.Table{"qpid.max_count": 100_000, "qpid.auto_delete_timeout": 900})
	ch.Declare("a-long-name."+fmt.Sprintf("%0200d", 0), nil)
	publishOrders(ch, "orders", 0, backlog)
	b.open(fmt.Sprint("queue?name=orders&selector=region+%3D+'eu'&at=", backlog*6/10))
	b.sees(".body", "order")
	if *pictures != "" {
		consumer := n.Channel()
		deliveries := consumer.Subscribe("orders", 200, nil)
		for i := 0; i < 240; i++ {
			began, burst := time.Now(), 60+(i/9*37)%50
			publishOrders(ch, "orders", backlog, burst)
			backlog += burst
			for range 25 + i/6 {
				consumer.Must(rig.Receive(t, deliveries).Ack(false))
			}
			time.Sleep(125*time.Millisecond - time.Since(began))
		}
		consumer.Must(consumer.Conn.Close())
		b.sees("[data-stat=Auto-delete] .urgent", "m ")
	}
	for _, page := range [][2]string{{"queue", "order"}, {"cluster", "Leader"}, {"queues", "orders"}, {"exchanges", "amq.topic"}, {"connections", "guest"}, {"users", "No users"}} {
		if page[0] != "queue" {
			b.open(page[0])
		}
		b.sees("main", page[1])
		for _, look := range []struct {
			name, scheme  string
			width, height int64
		}{{"light", "light", 1440, 940}, {"dark", "dark", 1440, 940}, {"narrow", "light", 390, 1700}} {
			b.do(chromedp.EmulateViewport(look.width, look.height))
			media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}}}
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media)
			ch.Must(err)
			if width := evaluate[int64](b, `document.documentElement.scrollWidth`); width > look.width {
				t.Errorf("%s is %d wide on a screen of %d", page[0], width, look.width)
			}
			if *pictures != "" {
				picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
				ch.Must(err)
				ch.Must(os.WriteFile(filepath.Join(*pictures, page[0]+"-"+look.name+".png"), picture, 0o644))
			}
		}
	}
}
