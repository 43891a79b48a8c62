package fsm

import (
	"fmt"
	"testing"
)

func newScript(t *testing.T) *script {
	return &script{t: t, replica: newReplica(t), leader: newLeader(), clients: map[string]*client{}}
}

func (s *script) runf(format string, args ...any) { s.run(parseLine(fmt.Sprintf(format, args...))) }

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
