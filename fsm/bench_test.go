package fsm

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

// The shape of a benchmark's traffic: one client publishes, and each queue has a consumer.
const (
	publishesPerEntry = 250
	publisherChannel  = 1
)

// A flow is messages on their way through a machine, which keeps no log.
type flow struct {
	*script
	b     *testing.B
	epoch uint64
	// acked holds, by consumer, the last tag that it has acknowledged.
	acked []uint64
	entry []byte
	// labelled gives each message an id and a group.
	labelled bool
}

func newFlow(b *testing.B) *flow {
	f := &flow{script: newScript(b), b: b}
	f.client(line{})
	f.epoch = f.replica.Member("n1").Epoch
	return f
}

func (f *flow) addQueue(name, arguments string) {
	f.runf("declare %s %s", name, arguments)
	f.runf("consume %s as=%s prefetch=1000", name, name)
	f.acked = append(f.acked, 0)
}

func (f *flow) applyBatch(commands []byte) *Output {
	f.leader.sequences[f.epoch]++
	f.entry = append(AppendEntryHeader(f.entry[:0], f.epoch, f.leader.sequences[f.epoch]), commands...)
	output, err := f.replica.Apply(f.leader.stamp(f.entry))
	if err != nil {
		f.b.Fatal(err)
	}
	return output
}

// measure publishes b.N messages, and acknowledges their copies in runs, as a node merges them.
func (f *flow) measure(exchange string, key func(i int) string) {
	var values queue.PropertyValues
	var properties queue.Properties
	var groups []field.Table
	for i := range 1000 {
		groups = append(groups, field.Table{}.Append("group", field.String(strconv.Itoa(i))))
	}
	p := Publish{Flags: Strict | Confirm, Vhost: "/", Body: make([]byte, 16)}
	head := queue.Head{Exchange: []byte(exchange)}
	var batch []byte
	f.b.ReportAllocs()
	f.b.ResetTimer()
	for sent := 0; sent < f.b.N; f.leader.now++ {
		count := min(publishesPerEntry, f.b.N-sent)
		for batch = batch[:0]; count > 0; count, sent = count-1, sent+1 {
			if f.labelled {
				values[queue.MessageID] = strconv.AppendInt(values[queue.MessageID][:0], int64(sent), 10)
				values[queue.Headers] = groups[sent%len(groups)]
			}
			properties = values.Append(properties[:0])
			head.RoutingKey, head.Properties = append(head.RoutingKey[:0], key(sent)...), properties
			p.Head = head.Append(p.Head[:0])
			batch = p.Append(batch, publisherChannel)
		}
		f.applyBatch(batch)
		batch = batch[:0]
		for i, acked := range f.acked {
			batch = (&Settlement{First: acked + 1, Last: uint64(sent)}).Append(batch, publisherChannel+1+uint64(i))
			f.acked[i] = uint64(sent)
		}
		f.applyBatch(batch)
	}
	if want := uint64(f.b.N * len(f.acked)); f.replica.Stats.Acked != want {
		f.b.Fatalf("%d of %d copies were acknowledged", f.replica.Stats.Acked, want)
	}
}

// BenchmarkApply gives the time for one publish with its deliveries and acknowledgements.
func BenchmarkApply(b *testing.B) {
	for _, kind := range [][2]string{{"plain"}, {"labelled"}, {"deduplication", "x-deduplication-window=60000"}, {"groups", "x-group-header=group"}} {
		b.Run(kind[0], func(b *testing.B) {
			f := newFlow(b)
			f.addQueue("q", kind[1])
			f.labelled = kind[0] != "plain"
			f.measure("", func(int) string { return "q" })
		})
	}
	b.Run("fanout", func(b *testing.B) {
		f := newFlow(b)
		for i := range 10 {
			f.addQueue(fmt.Sprint("q", i), "")
			f.runf("bind amq.fanout q%d", i)
		}
		f.measure("amq.fanout", func(int) string { return "" })
	})
	for _, bindings := range []int{10, 100_000} {
		b.Run(fmt.Sprint("topic/", bindings), func(b *testing.B) {
			f := newFlow(b)
			f.addQueue("q", "")
			var keys []string
			for i := range bindings {
				stem := fmt.Sprintf("region%d.device%d.", i%100, i)
				f.runf("bind amq.topic q key=%s%s", stem, []string{"heat", "*", "#"}[i%3])
			}
			for i := range bindings {
				i = i * 7919 % bindings
				keys = append(keys, fmt.Sprintf("region%d.device%d.heat", i%100, i))
			}
			f.measure("amq.topic", func(i int) string { return keys[i%len(keys)] })
		})
	}
}

// BenchmarkStall gives the longest that one command holds up the log in a vhost of 100,000 queues.
func BenchmarkStall(b *testing.B) {
	const queues = 100_000
	name := func(i int) string { return fmt.Sprintf("tenant%d.orders.%d", i%20, i) }
	for b.Loop() {
		s, longest := newScript(b), map[string]time.Duration{}
		timed := func(metric string, f func()) {
			began := time.Now()
			f()
			longest[metric] = max(longest[metric], time.Since(began))
		}
		put := func(metric, name, pattern, key string) {
			policy := Policy{Name: name, Pattern: pattern, ApplyTo: ToAll, Definition: field.Table{}.Append(key, field.Int(60_000))}
			timed(metric, func() { s.do(s.client(line{}), &PutPolicy{policy}) })
		}
		for i := range queues {
			s.runf("declare %s", name(i))
		}
		for i := range 20 {
			put("one-tenant-policy-ms", fmt.Sprint("tenant", i), fmt.Sprintf(`^tenant%d\.`, i), "max-length")
		}
		put("expiry-policy-ms", "all", `^(?!amq\.).*`, "expires")
		timed("delete-policy-ms", func() { s.do(s.client(line{}), &DeletePolicy{Name: "all"}) })
		s.runf("exchange ring x-consistent-hash")
		for i := range queues {
			timed("hash-bind-ms", func() { s.runf("bind ring %s key=1", name(i)) })
		}
		timed("hash-publish-ms", func() { s.runf("publish key a via=ring") })
		for i := range queues / 5 {
			timed("hash-unbind-ms", func() { s.runf("delete %s", name(i)) })
		}
		timed("hash-publish-ms", func() { s.runf("publish key a via=ring") })
		timed("delete-exchange-ms", func() { s.do(s.client(line{}), &DeleteExchange{Name: "ring"}) })
		s.runf("exchange prices headers")
		for i := range queues {
			binding := queue.Binding{Source: "prices", Destination: name(queues - 1), Arguments: field.Table{}.Append("symbol", field.Int(int64(i)))}
			timed("headers-bind-ms", func() { s.do(s.client(line{}), &Bind{binding}) })
		}
		if len(s.said) > 0 {
			b.Fatal(s.said)
		}
		for metric, d := range longest {
			b.ReportMetric(d.Seconds()*1000, metric)
		}
	}
}
