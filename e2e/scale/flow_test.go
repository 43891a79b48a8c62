// Package scale holds benchmarks of three real nodes at sizes too large for a
// test. Run them with -benchtime=1x: each reports its own metrics.
package scale

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/amqp091"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	bodySize = 1024
	window   = 1000
)

var noProperties = []byte{0, 0}

var must = rig.Must

func dial(b *testing.B, n *rig.Node) *amqp091.Client { return n.For(b).QuickClient() }

// publish keeps a window of messages unconfirmed for as long as more says. It
// returns how many it sent, and the longest wait for a confirm.
func publish(b *testing.B, n *rig.Node, queue string, more func(sent uint64) bool) (sent uint64, pause time.Duration) {
	client, body := dial(b, n), make([]byte, bodySize)
	must(b, client.DeclareQueue(queue, amqp091.Durable, nil))
	must(b, client.SelectConfirms())
	for confirmed, last := uint64(0), time.Now(); ; {
		for ; sent-confirmed < window && more(sent); sent++ {
			client.Publish("", queue, noProperties, body)
		}
		if confirmed == sent {
			return sent, pause
		}
		must(b, client.Flush())
		event, err := client.Next()
		if must(b, err); event.Kind != amqp091.Acked {
			b.Fatalf("a publish got %+v", event)
		}
		confirmed, pause, last = event.Tag, max(pause, time.Since(last)), time.Now()
	}
}

// consume counts messages as it acknowledges them, until its client ends or it has had the most.
func consume(client *amqp091.Client, queue string, count *atomic.Uint64, most uint64) error {
	acked := uint64(0)
	client.BeforeWait = func() error {
		if tag := count.Load(); tag > acked {
			acked = tag
			client.Ack(tag, true)
		}
		return client.Flush()
	}
	err := client.Consume(queue, window, nil)
	for err == nil && count.Load() < most {
		if _, err = client.Next(); err == nil {
			count.Add(1)
		}
	}
	return err
}

// sample calls look five times a second until the returned function is called.
func sample(look func()) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			look()
			select {
			case <-stopping:
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

func reportMiB(b *testing.B, bytes int64, unit string) { b.ReportMetric(float64(bytes)/(1<<20), unit) }
