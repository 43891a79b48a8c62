package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/fsm"
)

var digestService = peer.Service[uint64, string]("digest")

const (
	// keptDigests bounds the digests that wait to be asked for. Older ones are forgotten.
	keptDigests = 16
	// digestArrival is how long a node may take to reach the entry that asks for a digest.
	digestArrival = 10 * time.Second
)

type digest struct {
	index uint64
	done  chan struct{}
	value string
	err   error
}

type digests struct {
	mu     sync.Mutex
	recent []*digest
	// hashing lets only one be computed at a time.
	hashing sync.Mutex
}

// digest hashes an image in the background. It is called with the machine locked.
func (n *Node) digest(index uint64, image *fsm.Image) {
	d, release := &digest{index: index, done: make(chan struct{})}, n.store.Hold()
	n.digests.mu.Lock()
	n.digests.recent = append(n.digests.recent[max(0, len(n.digests.recent)+1-keptDigests):], d)
	n.digests.mu.Unlock()
	n.running.Go(func() {
		defer close(d.done)
		defer release()
		n.digests.hashing.Lock()
		defer n.digests.hashing.Unlock()
		d.value, d.err = image.Digest(n.store.NewReader())
	})
}

func (ds *digests) find(index uint64) *digest {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	for _, d := range ds.recent {
		if d.index == index {
			return d
		}
	}
	return nil
}

// awaitDigest gives up when the node stops, whose Close waits for it.
func (n *Node) awaitDigest(index uint64) (string, error) {
	ctx, cancel := context.WithTimeout(n.lifetime, digestArrival)
	defer cancel()
	var d *digest
	if poll(ctx, func() bool { d = n.digests.find(index); return d != nil }) != nil {
		return "", fmt.Errorf("the node has not applied entry %d", index)
	}
	<-d.done
	return d.value, d.err
}

// Digests collects each node's hash of its state at the entry that held an fsm.Digest.
func (n *Node) Digests(ctx context.Context, index uint64) []Answer[string] {
	return AskAll(ctx, n, digestService, index)
}
