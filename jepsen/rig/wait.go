package rig

import (
	"context"
	"time"
)

// Eventually waits until check returns nil, and fails with its last error if it never does.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

// Receive returns the next value of a channel, which must not be closed.
func Receive[V any](t T, values <-chan V) V {
	t.Helper()
	timeout := time.NewTimer(Patience)
	defer timeout.Stop()
	var value V
	select {
	case next, open := <-values:
		if value = next; !open {
			t.Fatalf("the channel of %T closed", value)
		}
	case <-timeout.C:
		t.Fatalf("no %T arrived", value)
	}
	return value
}

// Sleep returns after a time, or when ctx ends. It is for pacing a load or a fault; a test waits with Eventually.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
