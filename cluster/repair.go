package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/cluster/store"
)

const (
	// scrubRate is how many bytes a second the scrub reads.
	scrubRate = 8 << 20
	// scrubPause is the rest between one pass and the next.
	scrubPause = 6 * time.Hour
)

// A node repairs damage by starting afresh. It never cuts its log instead: a
// node that forgets entries and then votes can erase confirmed messages.
type repair struct {
	// reason is set while the node holds data that it has set aside.
	reason atomic.Pointer[string]
	// latent is damage that the scrub has found, and that nothing has yet relied on.
	latent atomic.Pointer[store.Damage]
}

// openOrSetAside opens the node's data, or an empty store in place of damaged data.
func (n *Node) openOrSetAside() error {
	path := n.config.DataDir
	err := n.openStore()
	if damage, found := errors.AsType[*store.Damage](err); found {
		if err := n.condemn(damage); !errors.Is(err, ErrRestart) {
			return err
		}
		err = n.openStore()
	}
	if reason, found := store.Aside(path); found && err == nil {
		n.repair.reason.Store(&reason)
		n.log.Error("this node has set its data aside, and will copy the cluster's once a majority is reachable", "damage", reason)
	}
	return err
}

func (n *Node) openStore() (err error) {
	if err := store.Settle(n.config.DataDir); err != nil {
		return err
	}
	n.store, err = store.Open(store.Options{
		Path: n.config.DataDir, WrapDir: n.config.WrapDir, SegmentSize: n.config.SegmentSize,
		Failed: n.fatal, Synced: n.stats.Fsync.Observe, Install: n.install,
		Full: func() { peer.Signal(n.diskFilled) }, Stopping: n.lifetime.Done(),
	})
	if err != nil {
		return err
	}
	if err := cmp.Or(n.load(), n.undoHalfBootstrap()); err != nil {
		return errors.Join(err, n.store.Close())
	}
	return nil
}

// condemn has the node's data set aside when it is next opened, and returns the error that asks for a restart.
func (n *Node) condemn(damage *store.Damage) error {
	if err := store.Condemn(n.config.DataDir, damage); err != nil {
		return fmt.Errorf("%w, and the data cannot be set aside: %w", damage, err)
	}
	return fmt.Errorf("%w: %w", ErrRestart, damage)
}

// dropAside is for a node that a leader has admitted, which shows that a
// majority has all that the set-aside data was trusted with.
func (n *Node) dropAside(because string) {
	if n.repair.reason.Load() == nil {
		return
	}
	kept, err := store.DropAside(n.config.DataDir, n.ClusterID())
	if err != nil {
		n.log.Warn("could not delete the set-aside data", "error", err)
		return
	}
	n.repair.reason.Store(nil)
	if kept != "" {
		n.log.Warn("the set-aside data may belong to another cluster; delete it when it is no longer wanted", "directory", kept)
	} else {
		n.log.Info("deleted the set-aside data", "reason", because)
	}
}

// runScrub looks for damage that no read has met, while the other copies are still good.
func (n *Node) runScrub() {
	pace := func(bytes int) error { return sleep(n.lifetime, time.Duration(bytes)*time.Second/scrubRate) }
	for pause := time.Second; sleep(n.lifetime, pause) == nil; pause = scrubPause {
		err := n.store.Scrub(pace)
		if damage, found := errors.AsType[*store.Damage](err); found {
			n.awaitRepair(damage)
		} else if err != nil && n.lifetime.Err() == nil {
			n.log.Warn("could not check the stored data", "error", err)
		}
	}
}

// awaitRepair goes on serving until the cluster can spare this node. To leave
// at once could cost the majority, above all if two nodes found damage together.
func (n *Node) awaitRepair(damage *store.Damage) {
	n.repair.latent.Store(damage)
	for said := ""; ; {
		refusal := n.change(n.lifetime, withdrawService, n.id)
		if refusal == nil {
			n.fatal(damage)
		}
		if refusal.Text != said && n.lifetime.Err() == nil {
			said = refusal.Text
			n.log.Error("stored data is damaged, and cannot be repaired yet", "damage", damage, "reason", said)
		}
		if sleep(n.lifetime, settledInterval) != nil {
			return
		}
	}
}
