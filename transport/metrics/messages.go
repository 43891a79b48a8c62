package metrics

import (
	"cmp"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// A family is the metrics that the whole cluster and a single queue both have.
type family struct {
	messages, bytes, consumers                                 *prometheus.Desc
	published, delivered, redelivered, acked, refused, dropped *prometheus.Desc
}

func newFamily(prefix string, labels ...string) *family {
	d := func(name, help string, more ...string) *prometheus.Desc {
		return describe(prefix+name, help, slices.Concat(labels, more)...)
	}
	return &family{
		messages:    d("messages", "Messages not yet settled, by state.", "state"),
		bytes:       d("message_bytes", "Size of the bodies of the messages not yet settled."),
		consumers:   d("consumers", "Consumers, without browsers."),
		published:   d("messages_published_total", "Messages enqueued. One that is routed to several queues counts in each."),
		delivered:   d("messages_delivered_total", "Deliveries, including redeliveries."),
		redelivered: d("messages_redelivered_total", "Deliveries of messages that had been requeued."),
		acked:       d("messages_acked_total", "Messages acknowledged."),
		refused:     d("messages_refused_total", "Publishes rejected by a full queue."),
		dropped:     d("messages_dropped_total", "Messages that left without an acknowledgement, dead-lettered or not, by reason.", "reason"),
	}
}

var (
	ofCluster = newFamily("")
	ofQueue   = newFamily("queue_", "vhost", "queue")

	queueCount    = describe("queues", "Queues in all virtual hosts.")
	queuesOmitted = describe("queues_omitted", "Queues that have no series of their own, because of metrics-queue-limit or because they are private.")
	oldestAge     = describe("queue_oldest_message_age_seconds", "Time that the oldest message not yet settled has been in the queue, or 0.", "vhost", "queue")
	fullness      = describe("queue_fullness_ratio", "Share of its nearer limit that a bounded queue uses.", "vhost", "queue")
	paused        = describe("queue_paused", "Whether delivery to the queue's consumers is paused.", "vhost", "queue")
)

// figures are what a family shows.
type figures struct {
	live, ready, unacked, bytes int64
	consumers                   int
	stats                       fsm.Stats
}

func (f *figures) add(q *fsm.Queue) {
	f.live += q.Live.Count
	f.ready += q.Ready.Count
	f.unacked += q.Unacked.Count
	f.bytes += q.Live.BodyBytes
	f.consumers += len(q.Consumers())
}

// messages shows the replicated state, which is the same on every caught-up node.
func (s scrape) messages(n *cluster.Node, queueLimit int, named func(queue string) bool) {
	var total figures
	count, chosen := 0, ranking{limit: queueLimit}
	n.WalkQueues(func(q *fsm.Queue) {
		count++
		total.add(q)
		if named(q.Name) {
			chosen.offer(candidate{q.Live.Count, q.Stats.Published, q.ID, q.Vhost().Name, q.Name})
		}
	})
	n.View(func(m *fsm.Machine, _ int64) { total.stats = m.Stats })
	chosen.cut()
	s.gauge(queueCount, float64(count))
	s.gauge(queuesOmitted, float64(count-len(chosen.best)))
	s.family(ofCluster, &total)
	for _, c := range chosen.best {
		s.queue(n, c)
	}
}

func (s scrape) family(d *family, f *figures, labels ...string) {
	with := func(last string) []string { return append(slices.Clip(labels), last) }
	s.gauge(d.messages, float64(f.ready), with(queue.Ready.String())...)
	s.gauge(d.messages, float64(f.unacked), with(queue.Unacked.String())...)
	s.gauge(d.messages, float64(f.live-f.ready-f.unacked), with(queue.Delayed.String())...)
	s.gauge(d.bytes, float64(f.bytes), labels...)
	s.gauge(d.consumers, float64(f.consumers), labels...)
	s.counter(d.published, f.stats.Published, labels...)
	s.counter(d.delivered, f.stats.Delivered, labels...)
	s.counter(d.redelivered, f.stats.Redelivered, labels...)
	s.counter(d.acked, f.stats.Acked, labels...)
	s.counter(d.refused, f.stats.Refused, labels...)
	for reason, count := range f.stats.Dropped {
		// The cluster's start at 0, so that an alert sees the first drop. A queue's would double its series.
		if count > 0 || d == ofCluster {
			s.counter(d.dropped, count, with(queue.Reason(reason).String())...)
		}
	}
}

// queue takes the lock for one queue alone, because finding its oldest message may read the disk.
func (s scrape) queue(n *cluster.Node, c candidate) {
	var (
		f                figures
		found, isPaused  bool
		ageMillis        int64
		share, isBounded = 0.0, false
	)
	n.View(func(m *fsm.Machine, now int64) {
		q, err := m.Queue(c.vhost, c.name)
		if found = err == nil && q.ID == c.id; !found {
			return
		}
		f.add(q)
		f.stats, isPaused = q.Stats, q.Paused
		share, isBounded = q.Options().Limit.Fullness(&q.Totals)
		if q.Live.Count > 0 {
			var oldest queue.Message
			q.Get(q.Start(), &oldest)
			ageMillis = now - oldest.Enqueued
		}
	})
	if !found {
		return
	}
	labels := []string{label(c.vhost), label(c.name)}
	s.family(ofQueue, &f, labels...)
	s.gauge(oldestAge, float64(ageMillis)/1000, labels...)
	s.flag(paused, isPaused, labels...)
	if isBounded {
		s.gauge(fullness, share, labels...)
	}
}

// label quotes a name that is not UTF-8, as a label must be.
func label(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}

// A candidate is a queue that may get series of its own.
type candidate struct {
	depth         int64
	published, id uint64
	vhost, name   string
}

// compare puts the deepest first. Among equals the busiest, and then the oldest,
// keep their series from one scrape to the next.
func (c candidate) compare(other candidate) int {
	return cmp.Or(cmp.Compare(other.depth, c.depth), cmp.Compare(other.published, c.published), cmp.Compare(c.id, other.id))
}

// A ranking keeps the first limit of the candidates offered, in memory for twice as many.
type ranking struct {
	limit int
	best  []candidate
	// bar is the best of those that were cut.
	bar *candidate
}

func (r *ranking) offer(c candidate) {
	if r.bar != nil && c.compare(*r.bar) > 0 {
		return
	}
	if r.best = append(r.best, c); len(r.best) > 2*r.limit {
		r.cut()
	}
}

func (r *ranking) cut() {
	if len(r.best) > r.limit {
		slices.SortFunc(r.best, candidate.compare)
		r.bar, r.best = new(r.best[r.limit]), r.best[:r.limit]
	}
}
