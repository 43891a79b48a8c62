package scale

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
)

var sustain = flag.Duration("sustain", 10*time.Minute, "how long BenchmarkSustainedLoad runs")

// BenchmarkBacklog fills one queue, kills and restarts every node, and drains it.
func BenchmarkBacklog(b *testing.B) {
	for _, count := range []uint64{1e6, 1e7} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			c := rig.Start(b, 3)
			n := c.Leader()
			var peak int64
			stop := sample(func() { peak = max(peak, c.Usage().Memory) })
			began := time.Now()
			_, pause := publish(b, n, "q", func(sent uint64) bool { return sent < count })
			b.ReportMetric(float64(count)/time.Since(began).Seconds(), "fill-msg/s")
			b.ReportMetric(float64(pause.Milliseconds()), "longest-pause-ms")
			stop()
			reportMiB(b, peak, "peak-MiB/node")

			c.KillAll()
			began = time.Now()
			c.StartAll()
			b.ReportMetric(time.Since(began).Seconds(), "restart-s")

			began = time.Now()
			must(b, consume(dial(b, n), "q", new(atomic.Uint64), count))
			b.ReportMetric(float64(count)/time.Since(began).Seconds(), "drain-msg/s")
			began = time.Now()
			rig.Eventually(b, "the disk to be given back", func() error {
				if used := n.DiskUse(); used > 350<<20 {
					return fmt.Errorf("%d MiB are in use", used>>20)
				}
				return nil
			})
			b.ReportMetric(time.Since(began).Seconds(), "disk-back-s")
		})
	}
}

// reportIdle lets the cluster settle, and then measures it doing nothing.
func reportIdle(b *testing.B, c *rig.Cluster) {
	const settle, period = 6 * time.Second, 10 * time.Second
	time.Sleep(settle)
	leader := c.Leader()
	leaderBefore, before := leader.Usage(), c.Usage()
	time.Sleep(period)
	b.ReportMetric(100*(leader.Usage().CPU-leaderBefore.CPU).Seconds()/period.Seconds(), "leader-%core")
	b.ReportMetric(float64(c.Usage().Written-before.Written), "written-bytes")
	reportMiB(b, c.Usage().Memory, "MiB/node")
}

func BenchmarkIdleCluster(b *testing.B) { reportIdle(b, rig.Start(b, 3)) }

const manyQueues = 100_000

func BenchmarkIdleQueues(b *testing.B) {
	c := rig.Start(b, 3)
	c.Leader().Channel().DeclareMany(manyQueues)
	reportIdle(b, c)
}

func BenchmarkIdleConnections(b *testing.B) {
	c := rig.Start(b, 3)
	leader := c.Leader()
	for range 10_000 {
		dial(b, leader)
	}
	reportIdle(b, c)
}

// BenchmarkSustainedLoad runs by itself, and beside what makes snapshots and collection slow.
func BenchmarkSustainedLoad(b *testing.B) {
	b.Run("alone", func(b *testing.B) { sustainLoad(b, rig.Start(b, 3)) })
	b.Run("beside many queues", func(b *testing.B) {
		c := rig.Start(b, 3)
		c.Leader().Channel().DeclareMany(manyQueues)
		sustainLoad(b, c)
	})
	b.Run("beside many queues that hold a message", func(b *testing.B) {
		c := rig.Start(b, 3)
		ch := c.Leader().Channel()
		ch.DeclareMany(manyQueues)
		for i := range manyQueues {
			ch.Must(ch.Publish("", fmt.Sprintf("q-%06d", i), false, false, amqp.Publishing{}))
		}
		ch.Declare("q", nil) // which waits for them
		sustainLoad(b, c)
	})
	b.Run("beside a backlog", func(b *testing.B) {
		c := rig.Start(b, 3)
		publish(b, c.Leader(), "deep", func(sent uint64) bool { return sent < 3e6 })
		sustainLoad(b, c)
	})
}

// sustainLoad publishes on the leader as fast as a consumer on a
// follower takes the messages, and compares the peaks of the run's second fifth
// with those of its last. A pause of either shows as a wait for a confirm.
func sustainLoad(b *testing.B, c *rig.Cluster) {
	const mostBacklog = 5 * window
	n := c.Leader()
	term := func() uint64 {
		var status httpapi.ClusterJSON
		must(b, n.Get("/api/cluster", &status))
		return status.Nodes[0].Term
	}
	firstTerm := term()
	n.Channel().Declare("q", nil)
	consumer := dial(b, c.Others(n)[0])
	var consumed atomic.Uint64
	go func() { _ = consume(consumer, "q", &consumed, math.MaxUint64) }() // it ends with its client
	var memory, disk []int64
	stop := sample(func() { memory, disk = append(memory, c.Usage().Memory), append(disk, n.DiskUse()) })
	var over atomic.Bool
	time.AfterFunc(*sustain, func() { over.Store(true) })
	_, pause := publish(b, n, "q", func(sent uint64) bool {
		for sent-consumed.Load() > mostBacklog && !over.Load() {
			time.Sleep(time.Millisecond)
		}
		return !over.Load()
	})
	stop()
	b.ReportMetric(float64(consumed.Load())/sustain.Seconds(), "msg/s")
	b.ReportMetric(float64(pause.Milliseconds()), "longest-pause-ms")
	b.ReportMetric(float64(term()-firstTerm), "elections")
	for unit, samples := range map[string][]int64{"memory-MiB": memory, "disk-MiB": disk} {
		fifth := len(samples) / 5
		reportMiB(b, slices.Max(samples[fifth:2*fifth]), "early-"+unit)
		reportMiB(b, slices.Max(samples[4*fifth:]), "late-"+unit)
	}
}
