package compare

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// A ledger checks that each of a trial's messages arrives once, at its full size.
type ledger struct {
	size     int
	seen     []atomic.Bool
	arrived  atomic.Int64
	complete chan struct{}
}

func (t trial) ledger(size int) *ledger {
	t.SetBytes(int64(size))
	return &ledger{size: size, seen: make([]atomic.Bool, t.N), complete: make(chan struct{})}
}

// stamp makes a body that of the nth message.
func stamp(body []byte, n int) []byte {
	binary.BigEndian.PutUint64(body, uint64(n))
	return body
}

func (l *ledger) record(body []byte) error {
	if len(body) != l.size {
		return fmt.Errorf("a body has %d bytes, not %d", len(body), l.size)
	}
	if n := binary.BigEndian.Uint64(body); n >= uint64(len(l.seen)) || l.seen[n].Swap(true) {
		return fmt.Errorf("message %d is a duplicate, or was never sent", n)
	}
	if l.arrived.Add(1) == int64(len(l.seen)) {
		close(l.complete)
	}
	return nil
}

func (l *ledger) await() error {
	select {
	case <-l.complete:
		return nil
	case <-time.After(rig.Patience):
		return fmt.Errorf("%d of %d messages arrived", l.arrived.Load(), len(l.seen))
	}
}
