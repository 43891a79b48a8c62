package broker

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

const home = "192.0.2.1:1000"

// holdHashing stands for another client whose password is being checked.
func (b bench) holdHashing() (release func()) {
	t := b.passwords.hashing.join("node")
	t.taken <- struct{}{}
	return func() {
		<-t.taken
		b.passwords.hashing.leave("node", t)
	}
}

// awaitCallers returns once the turns that are held or awaited number count.
func (b bench) awaitCallers(count int) {
	b.t.Helper()
	ts := &b.passwords.hashing
	b.await(fmt.Sprint(count, " callers"), func() bool {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		found := 0
		for _, t := range ts.byKey {
			found += t.callers
		}
		return found == count
	})
}

func TestALoginThatRunsOutOfTimeIsNotCalledWrong(t *testing.T) {
	b := startBench(t)
	release := b.holdHashing()
	late, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := b.Login(late, home, "joe", "secret"); err == nil || err.Code != queue.ConnectionForced {
		t.Fatalf("with no time to check it: %v", err)
	}
	release()
	if _, err := b.Login(t.Context(), home, "joe", "secret"); err == nil || err.Code != queue.AccessRefused {
		t.Fatalf("with time to check it: %v", err)
	}
}

func TestAWrongPasswordIsHashedOnce(t *testing.T) {
	b := startBench(t)
	b.administer(&fsm.PutUser{Name: "joe", PasswordHash: HashPassword("old"), HashingAlgorithm: HashingAlgorithm})
	if _, err := b.Login(t.Context(), home, "joe", "new"); err != errLogin {
		t.Fatalf("the first time: %v", err)
	}
	release := b.holdHashing()
	if _, err := b.Login(t.Context(), "192.0.2.2:1000", "joe", "new"); err != errLogin {
		t.Fatalf("the second time: %v", err)
	}
	release()
	b.administer(&fsm.PutUser{Name: "joe", PasswordHash: HashPassword("new"), HashingAlgorithm: HashingAlgorithm})
	_, err := b.Login(t.Context(), home, "joe", "new")
	b.check(err)
}

func TestWrongPasswordsHoldUpOnlyTheirSender(t *testing.T) {
	const flood = 50
	for title, c := range map[string]struct {
		guess func(i int) credentials
		// callers is how many turns the flood holds or awaits, and joe's adds to them.
		callers, joes int
	}{
		"many names from another host": {func(i int) credentials { return credentials{fmt.Sprint("192.0.2.2:", i), fmt.Sprint(i), "guess"} }, 2*flood + 1, 3},
		"joe's name from another host": {func(i int) credentials { return credentials{"192.0.2.2:1", "joe", fmt.Sprint(i)} }, flood + 2, 3},
		"another name from joe's host": {func(i int) credentials { return credentials{home, "ann", fmt.Sprint(i)} }, flood + 2, 2},
	} {
		t.Run(title, func(t *testing.T) {
			b := startBench(t)
			b.administer(&fsm.PutUser{Name: "joe", PasswordHash: HashPassword("secret"), HashingAlgorithm: HashingAlgorithm})
			release := b.holdHashing()
			ctx, stop := context.WithCancel(t.Context())
			var logins sync.WaitGroup
			var checked atomic.Int64
			for i := range flood {
				logins.Go(func() {
					guess := c.guess(i)
					if _, err := b.Login(ctx, guess.remote, guess.name, guess.password); err == errLogin {
						checked.Add(1)
					}
				})
			}
			b.awaitCallers(1 + c.callers)
			logins.Go(func() {
				defer stop()
				if _, err := b.Login(ctx, home, "joe", "secret"); err != nil || checked.Load() > flood/10 {
					t.Errorf("joe got %v after %d wrong passwords", err, checked.Load())
				}
			})
			b.awaitCallers(1 + c.callers + c.joes)
			release()
			logins.Wait()
			b.awaitCallers(0)
		})
	}
}
