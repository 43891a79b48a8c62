package messaging

import (
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/transport/amqp091"
)

// window is how many messages may be unconfirmed, and how many unacked on each consumer.
const window = 1000

// A stream is confirmed publishes through the first node, acknowledged through the other two.
// It uses the buffered client, because amqp091-go would cost more than the brokers do.
type stream struct {
	exchange string
	size     int
	// message returns message i's routing key, and may set its properties.
	message func(i int, p *queue.PropertyValues) string
}

func open(b *testing.B, n *rig.Node) *amqp091.Client {
	client := n.For(b).QuickClient()
	client.BeforeWait = client.Flush
	return client
}

func (s stream) publish(client *amqp091.Client, count int) error {
	err, body := client.SelectConfirms(), make([]byte, s.size)
	_, _ = rand.Read(body)
	var values queue.PropertyValues
	var properties queue.Properties
	for sent, confirmed := 0, 0; err == nil && confirmed < count; {
		for ; sent < min(count, confirmed+window); sent++ {
			key := s.message(sent, &values)
			properties = values.Append(properties[:0])
			client.Publish(s.exchange, key, properties, body)
		}
		var e *amqp091.Event
		if e, err = client.Next(); err == nil && e.Kind != amqp091.Acked {
			err = fmt.Errorf("a publish was answered with %+v", e)
		} else if err == nil {
			confirmed = int(e.Tag)
		}
	}
	return err
}

// measure sends b.N messages through a queue.
func (s stream) measure(b *testing.B, c *rig.Cluster, name string) {
	publisher, failed := open(b, c.Nodes[0]), make(chan error, len(c.Nodes))
	for _, n := range c.Nodes[1:] {
		consumer := open(b, n)
		if err := consumer.Consume(name, window, nil); err != nil {
			b.Fatal(err)
		}
		go func() {
			for {
				e, err := consumer.Next()
				if err != nil {
					failed <- err
					return
				}
				consumer.Ack(e.Tag, false)
			}
		}()
	}
	before, end := c.Usage().CPU, c.Nodes[0].Queue(name).End+uint64(b.N)
	b.ResetTimer()
	if err := s.publish(publisher, b.N); err != nil {
		b.Fatal(err)
	}
	for q := c.Nodes[0].Queue(name); q.Start != end; q = c.Nodes[0].Queue(name) {
		if q.End != end || len(failed) > 0 {
			b.Fatalf("%d consumers have failed, and the queue is %+v", len(failed), q)
		}
		time.Sleep(2 * time.Millisecond)
	}
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
	b.ReportMetric((c.Usage().CPU-before).Seconds()*1e6/float64(b.N), "broker-µs/msg")
}

// residentMiB counts the program's own pages too, which rig.Usage leaves out.
func residentMiB(b *testing.B, n *rig.Node) float64 {
	const name = "process_resident_memory_bytes"
	_, text, err := n.Request(b.Context(), "GET", "/metrics", nil)
	match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(text)
	if match == nil {
		b.Fatalf("no %s: %v", name, err)
	}
	value, _ := strconv.ParseFloat(string(match[1]), 64)
	return value / (1 << 20)
}

// BenchmarkQueue sends the same messages, each with an id, a priority and a
// group, through queues that make use of one of these, and through a plain one.
func BenchmarkQueue(b *testing.B) {
	c := rig.Start(b, 3)
	ch := c.Nodes[0].Channel()
	var groups []field.Table
	for i := range 1000 {
		groups = append(groups, field.Table{}.Append("group", field.String(strconv.Itoa(i))))
	}
	for _, size := range []int{16, 1024} {
		for _, kind := range []struct {
			name      string
			arguments amqp.Table
		}{
			{"plain", nil},
			{"ttl", amqp.Table{"x-message-ttl": 60_000}},
			{"priorities", amqp.Table{"x-max-priority": 9}},
			{"deduplication", amqp.Table{"x-deduplication-window": 60_000}},
			{"groups", amqp.Table{"x-group-header": "group"}},
		} {
			b.Run(fmt.Sprintf("%dB/%s", size, kind.name), func(b *testing.B) {
				ch.Declare("q", kind.arguments)
				stream{size: size, message: func(i int, p *queue.PropertyValues) string {
					p[queue.MessageID] = strconv.AppendInt(p[queue.MessageID][:0], int64(i), 10)
					p[queue.Priority], p[queue.Headers] = append(p[queue.Priority][:0], byte(i%10)), groups[i%len(groups)]
					return "q"
				}}.measure(b, c, "q")
				_, err := ch.QueueDelete("q", false, false, false)
				ch.Must(err)
			})
		}
	}
}

// BenchmarkTopic spreads its messages over all the bindings, of which each matches one.
func BenchmarkTopic(b *testing.B) {
	c := rig.Start(b, 3)
	ch := c.Nodes[0].Channel()
	ch.Declare("q", nil)
	var keys []string
	for _, bindings := range []int{10, 100_000} {
		for i := len(keys); i < bindings; i++ {
			stem := fmt.Sprintf("region%d.device%d.", i%100, i)
			keys = append(keys, stem+"heat")
			ch.Must(ch.QueueBind("q", stem+[]string{"heat", "*", "#"}[i%3], "amq.topic", true, nil))
		}
		ch.Declare("q", nil) // its reply follows the bindings
		for _, size := range []int{16, 1024} {
			b.Run(fmt.Sprintf("%dB/%d", size, bindings), func(b *testing.B) {
				stream{"amq.topic", size, func(i int, _ *queue.PropertyValues) string { return keys[i*7919%len(keys)] }}.measure(b, c, "q")
			})
		}
	}
}

// BenchmarkMillionDelayed reports the resident memory of the largest node: the
// most while the messages arrive, and what it holds once they have.
func BenchmarkMillionDelayed(b *testing.B) {
	const count = 1_000_000
	for b.Loop() {
		c := rig.Start(b, 3)
		c.Nodes[0].Channel().Declare("q", nil)
		published, client := make(chan error, 1), open(b, c.Nodes[0])
		go func() {
			published <- stream{size: 256, message: func(i int, p *queue.PropertyValues) string {
				p[queue.Headers] = field.Table(p[queue.Headers][:0]).Append("x-delay", field.Int(int64(3_600_000+i*7919%count)))
				return "q"
			}}.publish(client, count)
		}()
		var peak, last float64
		for done := false; !done; time.Sleep(100 * time.Millisecond) {
			done, last = len(published) > 0, 0
			for _, n := range c.Nodes {
				last = max(last, residentMiB(b, n))
			}
			peak = max(peak, last)
		}
		if err, q := <-published, c.Nodes[0].Queue("q"); err != nil || q.MessagesDelayed != count {
			b.Fatal(errors.Join(err, fmt.Errorf("the queue is %+v", q)))
		}
		b.ReportMetric(peak, "peak-MiB")
		b.ReportMetric(last, "MiB")
		c.KillAll()
	}
}
