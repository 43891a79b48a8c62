package nemesis

import (
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluicemq/sluice/cluster/disk"
	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/jepsen/testbed"
)

// leaveBehind keeps a follower down until the log has gone on without it. It
// returns the follower, and then the other nodes.
func (i *injection) leaveBehind() []*rig.Node {
	nodes := i.leaderFirst()
	slices.Reverse(nodes)
	i.describe("%s", nodes[0].Name)
	i.kill(nodes[0])
	rig.Sleep(i.ctx, 4500*time.Millisecond) // the leader keeps more log for a node that was heard lately
	const segments = 24
	i.must(await(i.ctx, i.Deadline, func() error { return publish(i.ctx, nodes[1], segments*i.SegmentSize/fillerSize, fillerSize) }))
	return nodes
}

const installed = "installed a snapshot"

// untilInstalled repeats a way of bringing a node back until it has needed a snapshot.
func (i *injection) untilInstalled(bringBack func(nodes []*rig.Node)) {
	for range 3 {
		nodes := i.leaveBehind()
		hasInstalled := watchLog(nodes[0], installed)
		bringBack(nodes)
		if i.Recover(i.ctx) != nil {
			return
		}
		if i.Fired = hasInstalled() == nil; i.Fired {
			return
		}
	}
}

func catchUp(i *injection) { i.untilInstalled(func(nodes []*rig.Node) { nodes[0].Start() }) }

// killInstalling slows the snapshot down, and cuts the power of its receiver or its sender as it passes.
func killInstalling(i *injection) {
	i.untilInstalled(func(nodes []*rig.Node) {
		victim := pick(i.Random, []*rig.Node{nodes[0], nodes[len(nodes)-1]})
		i.impair(towards(nodes[1:], nodes[:1], testbed.Slow), func() {
			receiving := watchFiles(nodes[0])
			nodes[0].Start()
			_ = await(i.ctx, 3*time.Second, receiving)
			rig.Sleep(i.ctx, i.between(0, 200*time.Millisecond))
			i.describe("%s loses power: %s", victim.Name, i.Bed.Disks.CutPower([]*rig.Node{victim}, i.Random.Uint64()))
		})
		victim.Start()
	})
}

// watchFiles returns a check of whether a node has made files beyond the segment and the spare that it starts with.
func watchFiles(n *rig.Node) func() error {
	files := func() []string {
		names, _ := disk.OS(filepath.Join(n.DataDir, "log")).List()
		return names
	}
	before := files()
	return func() error {
		if len(slices.DeleteFunc(files(), func(name string) bool { return slices.Contains(before, name) })) <= 2 {
			return errors.New("nothing has arrived")
		}
		return nil
	}
}
