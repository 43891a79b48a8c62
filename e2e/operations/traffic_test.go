package operations

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// bodies returns messages of one size that each start with their own number.
func bodies(first, count, size int) (all []string) {
	for n := first; n < first+count; n++ {
		label := fmt.Sprintf("message %08d;", n)
		all = append(all, strings.Repeat(label, size/len(label)+1)[:max(size, len(label))])
	}
	return all
}

// expectQueue consumes a queue, which must hold exactly these messages.
func expectQueue(t *testing.T, n *rig.Node, queue string, want []string) {
	t.Helper()
	if got := n.Queue(queue).Messages; got != int64(len(want)) {
		t.Fatalf("%s has %d messages, not %d", queue, got, len(want))
	}
	ch := n.Channel()
	deliveries := ch.Subscribe(queue, 200, nil)
	for i, body := range want {
		d := rig.Receive(t, deliveries)
		if string(d.Body) != body {
			t.Fatalf("message %d of %s is %.40q, not %.40q", i, queue, d.Body, body)
		}
		must(t, d.Ack(false))
	}
	must(t, ch.Close())
}

const trafficQueue = "traffic"

// traffic publishes numbers until it is finished, through whichever of its nodes is up.
type traffic struct {
	count, reconnects atomic.Int64
	stopping          atomic.Bool
	running           sync.WaitGroup
	sent              int
	confirmed         []int
}

func startTraffic(t *testing.T, nodes ...*rig.Node) *traffic {
	t.Helper()
	nodes[0].Channel().Declare(trafficQueue, nil)
	f := &traffic{}
	f.running.Go(func() {
		for i := 0; !f.stopping.Load(); i++ {
			if f.publish(nodes[i%len(nodes)].URL()) != nil {
				f.reconnects.Add(1)
				time.Sleep(20 * time.Millisecond)
			}
		}
	})
	t.Cleanup(func() { f.stopping.Store(true) })
	f.advance(t)
	return f
}

func (f *traffic) publish(url string) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	ch, err := conn.Channel()
	if err == nil {
		err = ch.Confirm(false)
	}
	for pace := time.Tick(5 * time.Millisecond); err == nil && !f.stopping.Load(); <-pace {
		var window []*amqp.DeferredConfirmation
		first := f.sent
		for ; len(window) < 10 && err == nil; f.sent++ {
			var confirmation *amqp.DeferredConfirmation
			if confirmation, err = ch.PublishWithDeferredConfirm("", trafficQueue, false, false, amqp.Publishing{Body: []byte(strconv.Itoa(f.sent))}); err == nil {
				window = append(window, confirmation)
			}
		}
		for i, confirmation := range window {
			if confirmation.Wait() {
				f.confirmed = append(f.confirmed, first+i)
				f.count.Add(1)
			}
		}
	}
	return err
}

// advance waits for more confirms.
func (f *traffic) advance(t *testing.T) {
	t.Helper()
	goal := f.count.Load() + 100
	rig.Eventually(t, "more confirms", func() error {
		if got := f.count.Load(); got < goal {
			return fmt.Errorf("%d of %d", got, goal)
		}
		return nil
	})
}

// finish stops publishing, and fails unless the node delivers each confirmed number, and none twice.
func (f *traffic) finish(t *testing.T, n *rig.Node) {
	t.Helper()
	f.advance(t)
	f.stopping.Store(true)
	f.running.Wait()
	seen, count := map[int]bool{}, n.Queue(trafficQueue).Messages
	deliveries := n.Channel().Subscribe(trafficQueue, 0, nil)
	for range count {
		number, err := strconv.Atoi(string(rig.Receive(t, deliveries).Body))
		if err != nil || seen[number] {
			t.Fatalf("message %d is a repeat, or was altered: %v", number, err)
		}
		seen[number] = true
	}
	for _, number := range f.confirmed {
		if !seen[number] {
			t.Fatalf("the confirmed message %d is lost", number)
		}
	}
}

// finishUndisturbed is finish for a publisher that must have noticed nothing.
func (f *traffic) finishUndisturbed(t *testing.T, n *rig.Node) {
	t.Helper()
	f.finish(t, n)
	if f.reconnects.Load() > 0 || len(f.confirmed) != f.sent {
		t.Fatalf("the publisher reconnected %d times, and %d of %d were confirmed", f.reconnects.Load(), len(f.confirmed), f.sent)
	}
}
