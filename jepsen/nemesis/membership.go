package nemesis

import (
	"fmt"
	"net/http"
	"time"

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
		if rig.StatusOf(err) == http.StatusNotFound {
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
	rig.Sleep(i.ctx, i.between(0, 150*time.Millisecond))
	victims := pick(i.Random, [][]*rig.Node{{leader}, {n}, i.Bed.Members()})
	i.describe("%s killed", list(victims))
	i.kill(victims...)
	start(victims...)
}
