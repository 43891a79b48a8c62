package fsm

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestQueuesThatDeadLetterToOneAnotherHoldUpNoEntry(t *testing.T) {
	const queues = 9
	for _, cause := range []string{"x-max-length=0", "x-message-ttl=0"} {
		s := newScript(t)
		s.runf("exchange all fanout")
		for i := range queues {
			s.runf("declare q%d %s x-dead-letter-exchange=all", i, cause)
			s.runf("bind all q%d", i)
		}
		s.runf("publish key a via=all")
		if rows := s.replica.Rows; rows > 2*scanBudget {
			t.Fatalf("with %s, one entry made %d copies", cause, rows)
		}
		for i := range queues {
			s.runf("delete q%d", i)
		}
		if s.replica.Due() != 0 {
			t.Fatalf("with %s, work is left after the queues have gone", cause)
		}
	}
}

// By the stamps, with 5 ms for each of the timer's entries.
func TestManyIdleQueuesGoWithinASecondOfTheirDelay(t *testing.T) {
	const queues = 3 * scanBudget
	s := newScript(t)
	var declarations []Command
	for i := range queues {
		definition := Definition{Name: fmt.Sprint(i), Exclusive: true, Arguments: parseLine("declare qpid.auto_delete_timeout=1").arguments}
		declarations = append(declarations, &DeclareQueue{Definition: definition})
	}
	s.do(s.client(line{}), declarations...)
	s.runf("disconnect someone")
	due := s.leader.now + 1000
	s.runf("wait 1000")
	if s.apply(s.leader.stamp(ClusterEntry())); len(s.replica.queues) != queues {
		t.Fatal("a queue went early")
	}
	for len(s.replica.queues) > 0 {
		if s.leader.now = max(s.leader.now+5, s.replica.Due()); s.replica.Due() == 0 || s.leader.now > due+1000 {
			t.Fatalf("%d queues are late", len(s.replica.queues))
		}
		s.apply(s.leader.stamp(ClusterEntry()))
	}
}

func TestTakesPassAnExpiredBacklogOnce(t *testing.T) {
	const expired = 10 * scanBudget
	s := newScript(t)
	s.runf("declare q")
	s.runf("publish q first")
	s.runf("take q")
	s.runf("publish q ttl=10 %s", strings.Repeat("old ", expired))
	s.runf("publish q a b")
	s.leader.now += 10
	s.runf("take q")
	q, _ := s.replica.Queue("/", "q")
	if q.Ready.Count < expired/2 {
		t.Fatal("the sweep is not behind")
	}
	var next uint64
	s.replica.Step(q, &Scan{}, s.replica.Now, 1, func(d *Delivery) bool {
		next = d.Position
		return false
	})
	if next != q.End-1 {
		t.Fatal("a scan looks at the expired messages again")
	}
	s.runf("requeue first")
	s.runf("take q most=2")
	want := []string{"take first to=someone", "take a to=someone", "take first to=someone redelivered", "take b to=someone"}
	if !slices.Equal(s.said, want) {
		t.Fatalf("got %q", s.said)
	}
}
