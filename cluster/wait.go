package cluster

import (
	"context"
	"time"
)

// pollInterval is how often a rare wait looks at something that gives no signal.
const pollInterval = 2 * time.Millisecond

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// poll returns once done does, or with the context's error.
func poll(ctx context.Context, done func() bool) error {
	for !done() {
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
	return nil
}
