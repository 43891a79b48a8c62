package broker

import (
	"context"
	"testing"

	"github.com/sluicemq/sluice/queue"
)

func TestALoginThatRunsOutOfTimeIsNotCalledWrong(t *testing.T) {
	b := startBench(t)
	b.await("the node to be prepared", b.Prepared)
	b.passwords.hashing <- struct{}{} // another client's password is being checked
	late, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := b.Login(late, "joe", "secret"); err == nil || err.Code != queue.ConnectionForced {
		t.Fatalf("with no time to check it: %v", err)
	}
	<-b.passwords.hashing
	if _, err := b.Login(t.Context(), "joe", "secret"); err == nil || err.Code != queue.AccessRefused {
		t.Fatalf("with time to check it: %v", err)
	}
}
