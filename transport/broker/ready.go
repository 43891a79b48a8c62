package broker

import (
	"context"
	"time"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/queue"
)

// Prepare runs work as an administrator, once the node can commit. If
// Options.Unprepared is set, clients can log in only after that has succeeded.
// Work is repeated while its outcome is unknown.
func (b *Broker) Prepare(ctx context.Context, work func(*Request) *queue.Error) *queue.Error {
	for {
		r, err := b.Begin(ctx, Identity{broker: b, internal: true}, "")
		if err == nil {
			err = work(r)
			r.End()
		}
		if b.prepared.Store(err == nil); err == nil || err.Code != queue.ConnectionForced || ctx.Err() != nil {
			return err
		}
	}
}

// isPrepared reports whether clients need not wait for Prepare.
func (b *Broker) isPrepared() bool { return !b.Unprepared || b.prepared.Load() }

// WhyNotReady says why the node is not one to send clients to, or is empty.
func (b *Broker) WhyNotReady() string {
	if !b.node.Ready() {
		return b.node.WhyNotReady()
	} else if !b.isPrepared() {
		return "it is importing its definitions"
	}
	return ""
}

// readyWait is how long a new client waits for the node to be able to serve it.
const readyWait = 5 * time.Second

func (b *Broker) awaitReady(ctx context.Context, ready func() bool) *queue.Error {
	for deadline := time.Now().Add(readyWait); !ready(); time.Sleep(5 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return queue.ConnectionForced.Errorf("node %s is not ready: %s", b.node.Name(), b.WhyNotReady())
		}
	}
	return nil
}

func (b *Broker) awaitSession(ctx context.Context) (s *cluster.Session, err *queue.Error) {
	err = b.awaitReady(ctx, func() bool {
		s = b.node.Session()
		return s != nil
	})
	return s, err
}
