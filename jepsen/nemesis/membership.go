package nemesis

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluicemq/sluice/cluster/disk"
	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/jepsen/testbed"
)

// The cluster's size stays within these.
const leastNodes, mostNodes = 3, 5

func (i *injection) join() *rig.Node {
	n := i.Bed.Add()
	i.describe("%s joins", n.Name)
	n.Start()
	i.Fired = true
	return n
}

// remove asks again until the other nodes no longer list the node.
func (i *injection) remove(n *rig.Node) {
	i.describe("%s is removed", n.Name)
	others := without(i.Bed.Members(), n)
	i.must(await(i.ctx, i.Deadline, func() error {
		err := testbed.Ask(i.ctx, pick(i.Random, others), http.MethodDelete, "/api/cluster/nodes/"+n.Name, nil)
		if status := new(rig.StatusError); errors.As(err, &status) && status.Status == http.StatusNotFound {
			return nil
		}
		return err
	}))
	i.Bed.Forget(n)
	i.Fired = true
}

// resize adds or removes a node if the cluster has the size given, and reports whether it is well.
func (i *injection) resize(ifSize int) bool {
	switch size := len(i.Bed.Members()); {
	case size != ifSize:
		return true
	case size == leastNodes:
		i.join()
	default:
		i.remove(i.anyNode())
	}
	return i.Recover(i.ctx) == nil
}

func addNode(i *injection) {
	if i.resize(mostNodes) {
		i.join()
	}
}

func removeNode(i *injection) {
	if i.resize(leastNodes) {
		i.remove(i.anyNode())
	}
}

func replaceNode(i *injection) {
	n := i.anyNode()
	i.kill(n)
	i.remove(n)
	i.join()
}

// killJoining kills the leader, the newcomer or all, while a node is being admitted.
func killJoining(i *injection) {
	if !i.resize(mostNodes) {
		return
	}
	leader := i.theLeader()[0]
	n := i.join()
	i.must(await(i.ctx, i.Deadline, func() error {
		status, err := testbed.Status(i.ctx, leader)
		if err == nil && len(status.Nodes) < len(i.Bed.Members()) {
			err = fmt.Errorf("%s has not been admitted", n.Name)
		}
		return err
	}))
	sleep(i.ctx, i.between(0, 150*time.Millisecond))
	victims := pick(i.Random, [][]*rig.Node{{leader}, {n}, i.Bed.Members()})
	i.describe("%s killed", list(victims))
	i.kill(victims...)
	start(victims...)
}

// leaveBehind keeps a follower down until the log has gone on without it. It
// returns the follower, and then the other nodes.
func (i *injection) leaveBehind() []*rig.Node {
	nodes := i.leaderFirst()
	slices.Reverse(nodes)
	i.describe("%s", nodes[0].Name)
	i.kill(nodes[0])
	sleep(i.ctx, 4500*time.Millisecond) // the leader keeps more log for a node that was heard lately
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
			sleep(i.ctx, i.between(0, 200*time.Millisecond))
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
