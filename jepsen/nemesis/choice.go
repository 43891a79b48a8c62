package nemesis

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/jepsen/testbed"
)

// A choice picks the nodes for a fault.
type choice func(*injection) []*rig.Node

func names(nodes []*rig.Node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return names
}

func list(nodes []*rig.Node) string { return strings.Join(names(nodes), " ") }

func without(nodes []*rig.Node, these ...*rig.Node) []*rig.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *rig.Node) bool { return slices.Contains(these, n) })
}

func (i *injection) everyNode() []*rig.Node { return i.Bed.Members() }

func (i *injection) shuffled() []*rig.Node {
	nodes := i.Bed.Members()
	i.Random.Shuffle(len(nodes), func(a, b int) { nodes[a], nodes[b] = nodes[b], nodes[a] })
	return nodes
}

func (i *injection) someNodes() []*rig.Node {
	nodes := i.shuffled()
	return nodes[:1+i.Random.IntN(len(nodes)-1)]
}

// leaderFirst returns the members, the followers in a random order. Under a
// partition there may be no leader, and any node then stands in.
func (i *injection) leaderFirst() []*rig.Node {
	nodes := i.shuffled()
	_ = await(i.ctx, 2*time.Second, func() error {
		for _, asked := range nodes {
			status, _ := testbed.Status(i.ctx, asked)
			if at := slices.Index(names(nodes), status.Leader); at >= 0 {
				nodes[0], nodes[at] = nodes[at], nodes[0]
				return nil
			}
		}
		return errors.New("no leader")
	})
	return nodes
}

func (i *injection) theLeader() []*rig.Node   { return i.leaderFirst()[:1] }
func (i *injection) oneFollower() []*rig.Node { return i.leaderFirst()[1:2] }

// anyNode is the leader half of the time.
func (i *injection) anyNode() *rig.Node { return i.leaderFirst()[i.Random.IntN(2)] }
