// Package beat times a node's periodic work so that it falls together. Waking
// is most of what an idle node costs, and this way it wakes once for all of it.
package beat

import "time"

var origin = time.Now()

// Until returns the time to the next multiple of interval since the process began.
func Until(interval time.Duration) time.Duration { return interval - time.Since(origin)%interval }

// Every runs step on each beat of interval, and on each token from wake, until done is closed.
func Every(interval time.Duration, wake, done <-chan struct{}, step func()) {
	timer := time.NewTimer(Until(interval))
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
		case <-wake:
		case <-done:
			return
		}
		step()
		timer.Reset(Until(interval))
	}
}
