package metrics

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestMetricsFollowMessagesAndFailures(t *testing.T) {
	c := rig.Start(t, 3)
	leader := c.Leader()
	witness, other := c.Others(leader)[0], c.Others(leader)[1]
	ch := witness.Channel()
	ch.Declare("jobs", amqp.Table{"qpid.max_count": 4})
	began := time.Now()
	ch.Send("jobs", "a", "bb", "ccc", "dddd")
	confirmed := time.Now()
	if ch.Offer("", "jobs", amqp.Publishing{}) {
		t.Fatal("a full queue took a message")
	}
	ch.Offer("", "nowhere", amqp.Publishing{})
	deliveries := ch.Subscribe("jobs", 1, nil)
	ch.Must(rig.Receive(t, deliveries).Ack(false))
	ch.Must(rig.Receive(t, deliveries).Reject(false))
	ch.Must(rig.Receive(t, deliveries).Reject(true))
	rig.Receive(t, deliveries)

	const jobs = `queue="jobs",vhost="/"}`
	replicated := samples{
		"sluice_messages_published_total": 4, "sluice_messages_delivered_total": 4, "sluice_messages_redelivered_total": 1,
		"sluice_messages_acked_total": 1, "sluice_messages_refused_total": 1, "sluice_message_bytes": 7, "sluice_consumers": 1,
		`sluice_messages_dropped_total{reason="rejected"}`: 1, `sluice_messages_dropped_total{reason="unroutable"}`: 1,
		`sluice_messages_dropped_total{reason="expired"}`: 0, `sluice_messages{state="ready"}`: 1, `sluice_messages{state="unacked"}`: 1,
		"sluice_queue_messages_refused_total{" + jobs: 1, "sluice_queue_fullness_ratio{" + jobs: 0.5,
		`sluice_queue_messages_dropped_total{queue="jobs",reason="rejected",vhost="/"}`: 1,
		`sluice_queue_messages{queue="jobs",state="ready",vhost="/"}`:                   1,
	}
	for _, n := range c.Nodes {
		await(t, n, replicated)
	}
	least := time.Since(confirmed)
	before := await(t, witness, samples{"sluice_ready": 1, "sluice_connections": 1, "sluice_channels": 1, `sluice_member_lag_entries{member="n1"}`: 0})
	// A second each way allows for the clock of a leader that has just changed.
	if age := before["sluice_queue_oldest_message_age_seconds{"+jobs]; age <= 0 || age < least.Seconds()-1 || age > time.Since(began).Seconds()+1 {
		t.Errorf("the oldest message is %v s old, but was published between %v and %v ago", age, least, time.Since(began))
	}
	for _, series := range []string{"commit_duration_seconds_count", "commit_duration_seconds_sum", "fsync_duration_seconds_count", "disk_used_bytes", "disk_free_bytes"} {
		if before["sluice_"+series] <= 0 {
			t.Errorf("%s is %v", series, before["sluice_"+series])
		}
	}

	leader.Kill()
	c.Leader()
	rig.Eventually(t, "an election to be counted", func() error {
		if now := scrape(t, witness)["sluice_elections_total"]; now <= before["sluice_elections_total"] && before["sluice_is_leader"] == 0 {
			return fmt.Errorf("there have been %v", now)
		}
		return nil
	})
	await(t, witness, samples{fmt.Sprintf("sluice_member_up{member=%q}", leader.Name): 0, "sluice_has_leader": 1})

	other.Kill()
	await(t, witness, samples{"sluice_has_leader": 0, "sluice_ready": 0, "sluice_messages_published_total": 4})

	// Started without a majority, it cannot check a password, and so tells no more than /readyz does.
	witness.Kill()
	witness.Start()
	rig.Eventually(t, "the node to listen", func() error { return witness.Get("/healthz", nil) })
	if got := await(t, witness, samples{"sluice_has_leader": 0, "sluice_ready": 0}); len(got) != 2 {
		t.Errorf("a node that has checked no password shows %v", got)
	}
}

func TestQueueSeriesAreBounded(t *testing.T) {
	n := rig.Start(t, 1, rig.Flags("--metrics-queue-limit", "3")).Nodes[0]
	ch := n.Channel()
	ch.DeclareMany(1200)
	const awkward = "a \"b\"\\ {c} <d>"
	ch.Declare(awkward, nil)
	ch.Send(awkward, "1", "2", "3")
	ch.Send("q-000700", "1", "2")
	ch.Send("q-000007", "1")
	got := await(t, n, samples{"sluice_queues": 1201, "sluice_queues_omitted": 1198, `sluice_messages{state="ready"}`: 6})
	var shown []string
	for series := range got {
		if labels, ok := strings.CutPrefix(series, "sluice_queue_consumers{queue="); ok {
			shown = append(shown, strings.TrimSuffix(labels, `,vhost="/"}`))
		}
	}
	slices.Sort(shown)
	if want := []string{fmt.Sprintf("%q", awkward), `"q-000007"`, `"q-000700"`}; !slices.Equal(shown, want) {
		t.Errorf("the queues with series are %v, want %v", shown, want)
	}
}

func TestMetricsNeedAUserWhoMayMonitor(t *testing.T) {
	n := rig.Start(t, 1, rig.Admin("root", "root's password")).Nodes[0]
	for _, tag := range []string{"management", "monitoring"} {
		if err := n.Do(http.MethodPut, "/api/users/"+tag, fmt.Appendf(nil, `{"password": "secret", "tags": %q}`, tag), nil); err != nil {
			t.Fatal(err)
		}
	}
	for _, try := range []struct {
		user, password string
		want           int
	}{{"", "", 401}, {"guest", "guest", 401}, {"monitoring", "wrong", 401}, {"management", "secret", 401}, {"monitoring", "secret", 200}} {
		n.User, n.Password = try.user, try.password
		if status, _, err := n.Request(context.Background(), http.MethodGet, "/metrics", nil); status != try.want {
			t.Errorf("%q with %q got %d (%v), want %d", try.user, try.password, status, err, try.want)
		}
	}
}

func TestLogIsStructuredAndQuiet(t *testing.T) {
	n := rig.Start(t, 1, rig.Flags("--log-format", "json", "--election-timeout", "1s")).Nodes[0]
	n.AwaitLog(`"started"`)
	n.AwaitLog("serving clients")
	atStart := n.Log()
	for range 5 {
		ch := n.Channel()
		ch.Declare("jobs", nil)
		ch.Send("jobs", "work")
		ch.Must(rig.Receive(t, ch.Subscribe("jobs", 1, nil)).Ack(false))
		ch.Must(ch.Conn.Close())
		n.Queue("jobs")
		scrape(t, n)
	}
	if more := strings.TrimPrefix(n.Log(), atStart); more != "" {
		t.Errorf("ordinary work was logged:\n%s", more)
	}
	n.Stop()
	for line := range strings.Lines(n.Log()) {
		var record struct {
			Time       time.Time
			Level, Msg string
		}
		if err := json.Unmarshal([]byte(line), &record); err != nil || record.Time.IsZero() || record.Msg == "" || record.Level != "INFO" {
			t.Errorf("a run in which nothing went wrong logged %s(%v)", line, err)
		}
	}
}

// BenchmarkScrape scrapes a node with 100,000 queues, while a publisher
// measures the longest that a confirm takes.
func BenchmarkScrape(b *testing.B) {
	n := rig.Start(b, 1).Nodes[0]
	ch := n.Channel()
	ch.DeclareMany(100_000)
	ctx, stop := context.WithCancel(b.Context())
	longest := make(chan time.Duration)
	go func() {
		var most time.Duration
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			began := time.Now()
			if confirm, err := ch.PublishWithDeferredConfirm("", "q-000000", false, false, amqp.Publishing{}); err == nil && confirm.Wait() {
				most = max(most, time.Since(began))
			}
		}
		longest <- most
	}()
	size := 0
	for b.Loop() {
		size = len(scrapeText(b, n))
	}
	stop()
	b.ReportMetric(float64((<-longest).Microseconds())/1000, "longest-confirm-ms")
	b.ReportMetric(float64(size), "bytes")
}
