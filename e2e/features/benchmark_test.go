package features

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
)

// The benchmarks have sizes of their own: run them with -benchtime 1x.

type bench struct {
	*scene
	cluster *rig.Cluster
}

func newBench(b *testing.B) bench {
	cluster := rig.Start(b, 3)
	leader := cluster.Leader()
	return bench{newScene(b, append([]*rig.Node{leader}, cluster.Others(leader)...)...), cluster}
}

// A cost is what some messages took. The client shares the machine, and can be
// the bottleneck, so the brokers' own time is measured too.
type cost struct {
	messages     int
	elapsed, cpu time.Duration
}

func (s bench) measure(c *cost, messages int, work func()) {
	began, cpu := time.Now(), s.cluster.Usage().CPU
	work()
	c.messages, c.elapsed, c.cpu = c.messages+messages, c.elapsed+time.Since(began), c.cpu+s.cluster.Usage().CPU-cpu
}

func (c *cost) report(b *testing.B, name string) {
	b.ReportMetric(float64(c.messages)/c.elapsed.Seconds(), name+"-msg/s")
	b.ReportMetric(float64(c.cpu)/float64(c.messages), name+"-cpu-ns/msg")
	b.ReportMetric(0, "ns/op")
}

// flood publishes with a window of confirms.
func (s bench) flood(exchange, key string, count int, message amqp.Publishing) {
	const window = 1000
	var previous *amqp.DeferredConfirmation
	for i := 1; i <= count; i++ {
		confirmation, err := s.ch.PublishWithDeferredConfirm(exchange, key, false, false, message)
		if err != nil {
			s.Fatal(err)
		}
		if i%window == 0 || i == count {
			equal(s, "confirmed", (previous == nil || previous.Wait()) && (i < count || confirmation.Wait()), true)
			previous = confirmation
		}
	}
}

// stock fills the scene's queue. It publishes a hundredth, to a hundred
// queues, and moves that over, because the client is slow.
func (s bench) stock(count, size int) {
	const copies = 100
	s.ch.Declare(s.q, nil)
	for _, name := range numbers(0, copies) {
		s.ch.Declare(name, nil)
		s.must(s.ch.QueueBind(name, "", "amq.fanout", false, nil))
	}
	s.flood("amq.fanout", "", count/copies, amqp.Publishing{Body: bytes.Repeat([]byte("x"), size), DeliveryMode: 2})
	for _, name := range numbers(0, copies) {
		s.move(name, `{"destination":"`+s.q+`"}`)
	}
	equal(s, "stock", s.nodes[0].Queue(s.q).Messages, int64(count))
}

// fetch reads a page of a browse, and does not decode it.
func (s bench) fetch(n *rig.Node, offset, limit int) {
	response, err := http.Get(fmt.Sprintf("http://%s:%s@%s%s/browse?offset=%d&limit=%d", n.User, n.Password, n.HTTP, rig.QueuePath(s.q), offset, limit))
	s.must(err)
	defer func() { _ = response.Body.Close() }()
	size, err := io.Copy(io.Discard, response.Body)
	s.must(err)
	equal(s, "a full page", response.StatusCode == http.StatusOK && size > int64(100*limit), true)
}

func BenchmarkBrowsePage(b *testing.B) {
	const count, pages = 5_000_000, 200
	s := newBench(b)
	var stocking cost
	s.measure(&stocking, count, func() { s.stock(count, 100) })
	stocking.report(b, "move")
	for name, offset := range map[string]int{"head": 0, "middle": count / 2, "tail": count - 1000*pages} {
		var times []time.Duration
		for i := range pages { // each a new place, so that no page of the index is warm
			began := time.Now()
			s.fetch(s.nodes[i%3], offset+1000*i+900, 100)
			times = append(times, time.Since(began))
		}
		slices.Sort(times)
		b.ReportMetric(times[pages/2].Seconds()*1000, name+"-p50-ms")
		b.ReportMetric(times[pages*99/100].Seconds()*1000, name+"-p99-ms")
	}
}

// drain acknowledges deliveries in runs.
func drain(deliveries <-chan amqp.Delivery, count int, acknowledge bool) {
	for i := 1; i <= count; i++ {
		if d := <-deliveries; acknowledge && (i%200 == 0 || i == count) {
			_ = d.Ack(true)
		}
	}
}

func BenchmarkFullBrowse(b *testing.B) {
	for _, size := range []int{100, 1024} {
		b.Run(fmt.Sprint(size, "B"), func(b *testing.B) {
			const count, page = 300_000, 1000
			s := newBench(b)
			s.stock(count, size)
			var overHTTP, decoded, overAMQP, draining cost
			s.measure(&overHTTP, count, func() {
				for offset := 0; offset < count; offset += page {
					s.fetch(s.nodes[0], offset, page)
				}
			})
			s.measure(&decoded, count/10, func() {
				for offset := 0; offset < count/10; offset += page {
					s.browse(s.q, fmt.Sprint("limit=", page, "&offset=", offset))
				}
			})
			s.measure(&overAMQP, count, func() {
				drain(s.nodes[0].Channel().Subscribe(s.q, 0, amqp.Table{"x-filter-no-consume": true}), count, false)
			})
			s.measure(&draining, count, func() { drain(s.nodes[0].Channel().Subscribe(s.q, 2000, nil), count, true) })
			overHTTP.report(b, "http")
			decoded.report(b, "http-decoded")
			overAMQP.report(b, "browser")
			draining.report(b, "drain")
		})
	}
}

func BenchmarkFeatureThroughput(b *testing.B) {
	const count, rounds = 40_000, 4
	s := newBench(b)
	message := coloured(strings.Repeat("x", 100), "red")
	kinds := []struct {
		name                      string
		queue, exchange, consumer amqp.Table
		cost
	}{
		{name: "plain"},
		{name: "limited", queue: amqp.Table{"qpid.max_count": count, "qpid.max_size": 1 << 30}},
		{name: "topic", exchange: consumable(nil)},
		{name: "selector", consumer: amqp.Table{"x-filter-jms-selector": "colour IN ('red', 'green') AND JMSPriority < 9"}},
	}
	for range rounds { // in turn, so that drift falls on all alike
		for i := range kinds {
			k := &kinds[i]
			s.must(s.ch.ExchangeDeclare(k.name, "direct", true, false, false, false, k.exchange))
			s.ch.Declare(k.name, k.queue)
			s.must(s.ch.QueueBind(k.name, "key", k.name, false, nil))
			consumer := s.nodes[1].Channel()
			deliveries := consumer.Subscribe(k.name, 2000, k.consumer)
			s.measure(&k.cost, count, func() {
				var draining sync.WaitGroup
				draining.Go(func() { drain(deliveries, count, true) })
				s.flood(k.name, "key", count, message)
				draining.Wait()
			})
			s.must(consumer.Close())
		}
	}
	for _, k := range kinds {
		k.report(b, k.name)
	}
}

// idle reports the share of one core that the three brokers use while nothing happens.
func (s bench) idle(b *testing.B, name string) {
	time.Sleep(2 * time.Second) // for snapshots and garbage collection to end
	var c cost
	s.measure(&c, 0, func() { time.Sleep(3 * time.Second) })
	b.ReportMetric(100*c.cpu.Seconds()/c.elapsed.Seconds(), name+"-idle-cpu-%")
}

func BenchmarkPendingTimers(b *testing.B) {
	const timers = 100_000
	s := newBench(b)
	s.idle(b, "empty")
	owner := s.nodes[0].Channel()
	for _, name := range numbers(0, timers) {
		s.must(second(owner.QueueDeclare(name, true, false, true, true, delay(3600))))
	}
	s.settled(owner)
	s.must(owner.Conn.Close())
	s.await(fmt.Sprint(timers-1), func(q httpapi.QueueJSON) bool { return q.DeleteInMillis != nil })
	time.Sleep(8 * time.Second) // message rates are sampled for a while after a queue changes
	s.idle(b, "timers")
	b.ReportMetric(0, "ns/op")
}

// The figure is an upper bound: it includes closing the owner, and seeing the last queue gone.
func BenchmarkAutoDeleteLateness(b *testing.B) {
	s := newBench(b)
	for _, count := range []int{1, 10_000} {
		owner, names := s.nodes[1].Channel(), numbers(0, count)
		for _, name := range names {
			s.must(second(owner.QueueDeclare(name, true, false, true, true, delay(1))))
		}
		s.settled(owner)
		due := time.Now().Add(time.Second)
		s.must(owner.Conn.Close())
		b.ReportMetric(s.awaitGone(names[count-1]).Sub(due).Seconds()*1000, fmt.Sprint(count, "-queues-late-ms"))
	}
	b.ReportMetric(0, "ns/op")
}

func BenchmarkWaitingQueries(b *testing.B) {
	const waiters, count = 5000, 40_000
	s := newBench(b)
	s.fill(nil, "")
	s.idle(b, "empty")
	publish := func(name string) {
		var c cost
		s.measure(&c, count, func() {
			for range count / 5000 {
				s.flood("", s.q, 5000, text("x"))
				s.must(second(s.ch.QueuePurge(s.q, false)))
			}
		})
		c.report(b, name)
	}
	publish("alone")
	for _, kind := range []struct{ name, parameters string }{
		{"unmet", "maxEntries=9000"}, {"unmatched", selecting("colour = 'red'")}, {"served", ""},
	} {
		ctx, cancel := context.WithCancel(b.Context())
		var waiting sync.WaitGroup
		for i := range waiters {
			reply := s.startQuery(ctx, s.q, "consumable=true&waitingDelay=-1&"+kind.parameters)
			waiting.Go(func() { <-reply })
			if i%500 == 499 {
				s.letWait(s.q)
			}
		}
		if kind.name == "served" {
			s.idle(b, "waiting")
			var c cost
			s.measure(&c, waiters, func() {
				s.flood("", s.q, waiters, text("x"))
				waiting.Wait()
			})
			c.report(b, kind.name)
			equal(s, "messages left", s.nodes[0].Queue(s.q).Messages, 0)
		} else {
			publish(kind.name)
		}
		cancel()
		waiting.Wait()
		s.letWait(s.q)
	}
}
