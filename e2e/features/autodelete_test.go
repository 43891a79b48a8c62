package features

import (
	"errors"
	"net/http"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
)

func TestAutoDelete(t *testing.T) {
	play(t, map[string]func(*scene){
		"plain":     withoutADelayItIsPlainAMQP,
		"idle":      idleQueueGoesAfterItsDelay,
		"uses":      usesCancelOrRestartTheDelay,
		"last":      onlyTheLastDelayCounts,
		"exclusive": exclusiveQueueCanBeClaimedAgain,
		"x-expires": expiresCoversUnusedQueues,
	})
}

func delay(seconds int) amqp.Table { return amqp.Table{"qpid.auto_delete_timeout": seconds} }

// use has a consumer come and go, and returns a time before it went.
func (s *scene) use(queue string, arguments amqp.Table) time.Time {
	s.Helper()
	ch := s.nodes[len(s.nodes)-1].Channel()
	ch.Subscribe(queue, 0, arguments)
	before := time.Now()
	s.must(ch.Close())
	return before
}

func (s *scene) lasts(queue string, from time.Time, least time.Duration) {
	s.Helper()
	if lasted := s.awaitGone(queue).Sub(from); lasted < least {
		s.Fatalf("%s was deleted after %v, before its %v", queue, lasted, least)
	}
}

// outlast returns once the cluster's timer has fired for a delay that began after the call.
func (s *scene) outlast(seconds int) {
	s.Helper()
	clock := s.q + ".clock"
	s.ch.Declare(clock, delay(seconds))
	s.lasts(clock, s.use(clock, nil), time.Duration(seconds)*time.Second)
}

// deadline returns the earliest and latest time at which the queue's delay can end.
func (s *scene) deadline(queue string) (earliest, latest time.Time, pending bool) {
	s.Helper()
	before := time.Now()
	left := s.nodes[0].Queue(queue).DeleteInMillis
	if left == nil {
		return earliest, latest, false
	}
	remaining := time.Duration(*left) * time.Millisecond
	return before.Add(remaining), time.Now().Add(remaining), true
}

func (s *scene) pending(queue string) bool {
	s.Helper()
	return s.nodes[0].Queue(queue).DeleteInMillis != nil
}

func withoutADelayItIsPlainAMQP(s *scene) {
	s.must(second(s.ch.QueueDeclare(s.q, true, true, false, false, delay(0))))
	s.use(s.q, nil)
	equal(s, "an auto-delete queue outlives its consumer", s.exists(s.q), false)
	owner := s.nodes[1].Channel()
	s.must(second(owner.QueueDeclare(s.q, true, false, true, false, nil)))
	s.must(owner.Conn.Close())
	equal(s, "an exclusive queue outlives its connection", s.exists(s.q), false)
}

func idleQueueGoesAfterItsDelay(s *scene) {
	unused, dead := s.q+".unused", s.q+".dead"
	s.ch.Declare(unused, delay(1))
	s.ch.Declare(dead, nil)
	s.fill(deadLettering(dead, delay(1)), "a b")
	equal(s, "a delay implies auto-delete", s.nodes[0].Queue(s.q).AutoDelete, true)
	left := s.use(s.q, amqp.Table{"x-filter-no-consume": true})
	// Looking is not a use, however often.
	rig.Eventually(s, "the deletion", func() error {
		if s.nodes[0].Get(rig.QueuePath(s.q)+"/browse", nil) == nil || s.nodes[0].Do(http.MethodPost, rig.QueuePath(s.q)+"/query", nil, nil) == nil {
			return errors.New("it can still be read")
		}
		return nil
	})
	s.lasts(s.q, left, time.Second)
	s.comesToHold(dead, "a b")
	equal(s, "a queue never used exists", s.exists(unused), true)
}

func usesCancelOrRestartTheDelay(s *scene) {
	s.fill(delay(3600), "a")
	equal(s, "pending before any use", s.pending(s.q), false)
	for _, arguments := range []amqp.Table{nil, {"x-filter-no-consume": true}} {
		s.use(s.q, nil)
		equal(s, "pending when idle", s.pending(s.q), true)
		ch := s.nodes[1].Channel()
		ch.Subscribe(s.q, 0, arguments)
		s.use(s.q, nil)
		equal(s, "pending while one is left", s.pending(s.q), false)
		s.must(ch.Conn.Close())
	}
	s.outlast(1)
	declared := time.Now()
	s.ch.Declare(s.q, delay(3600))
	_, latest, _ := s.deadline(s.q)
	// The slack is for a follower's reading of the leader's clock.
	equal(s, "declaring restarts it", latest.After(declared.Add(time.Hour-500*time.Millisecond)), true)
}

func onlyTheLastDelayCounts(s *scene) {
	const seconds = 3
	reborn := s.q + ".reborn"
	s.ch.Declare(reborn, delay(seconds))
	s.use(reborn, nil)
	s.must(second(s.ch.QueueDelete(reborn, false, false, false)))
	s.ch.Declare(reborn, delay(seconds))

	s.fill(delay(seconds), "a")
	ch := s.nodes[1].Channel()
	s.use(s.q, nil)
	ch.Subscribe(s.q, 0, nil)
	s.outlast(1)
	left := time.Now()
	s.must(ch.Close())
	s.lasts(s.q, left, seconds*time.Second)
	equal(s, "a later queue of the name exists", s.exists(reborn), true)
}

func exclusiveQueueCanBeClaimedAgain(s *scene) {
	claim := func(n *rig.Node) (*rig.Channel, error) {
		ch := n.Channel()
		return ch, second(ch.QueueDeclare(s.q, true, false, true, false, delay(3600)))
	}
	owner, err := claim(s.nodes[1])
	s.must(err)
	s.must(owner.QueueBind(s.q, s.q, "amq.direct", false, nil))
	s.publish("amq.direct", s.q, text("a"))
	s.refusal(second(claim(s.nodes[2])), amqp.ResourceLocked)
	equal(s, "pending while owned", s.pending(s.q), false)
	s.must(owner.Conn.Close())
	s.await(s.q, func(q httpapi.QueueJSON) bool { return q.DeleteInMillis != nil })
	s.publish("amq.direct", s.q, text("b"))
	s.refusal(second(claim(s.addUser("mallory", ".*").nodes[2])), amqp.ResourceLocked)
	owner, err = claim(s.nodes[2])
	s.must(err)
	equal(s, "pending once claimed", s.pending(s.q), false)
	s.expect(owner.Subscribe(s.q, 0, nil), "a b")
}

func expiresCoversUnusedQueues(s *scene) {
	brief, consumed := s.q+".brief", s.q+".consumed"
	s.ch.Declare(consumed, amqp.Table{"x-expires": 3000})
	s.ch.Subscribe(consumed, 0, nil)
	declared := time.Now()
	s.ch.Declare(brief, amqp.Table{"x-expires": 3000})
	hour := amqp.Table{"x-expires": 3_600_000}
	renewals := map[string]func(string){
		".declare":  func(name string) { s.ch.Declare(name, hour) },
		".get":      func(name string) { _, _, _ = s.ch.Get(name, true) },
		".query":    func(name string) { s.query(name, "consumable=true") },
		".selector": func(name string) { s.query(name, "consumable=true"+selecting("a = 1")) },
		".look":     func(name string) { s.query(name, ""); s.browse(name, "") },
	}
	for suffix := range renewals {
		s.ch.Declare(s.q+suffix, hour)
	}
	allDeclared := time.Now()
	s.lasts(brief, declared, 3*time.Second)
	s.outlast(1)
	equal(s, "a queue with a consumer exists", s.exists(consumed), true)
	for suffix, renew := range renewals {
		renew(s.q + suffix)
		earliest, latest, _ := s.deadline(s.q + suffix)
		if threshold := allDeclared.Add(time.Hour + 750*time.Millisecond); suffix == ".look" {
			equal(s, "looking renews", earliest.After(threshold), false)
		} else {
			equal(s, suffix+" renews", latest.After(threshold), true)
		}
	}
}
