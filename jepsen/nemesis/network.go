package nemesis

import (
	"maps"
	"time"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/jepsen/testbed"
)

type links = map[testbed.Link]testbed.Condition

func towards(from, to []*rig.Node, condition testbed.Condition) links {
	l := links{}
	for _, a := range from {
		for _, b := range without(to, a) {
			l[testbed.Link{From: a.Name, To: b.Name}] = condition
		}
	}
	return l
}

func apart(these, those []*rig.Node) links {
	l := towards(these, those, testbed.Cut)
	maps.Copy(l, towards(those, these, testbed.Cut))
	return l
}

// impair imposes conditions for as long as during runs.
func (i *injection) impair(l links, during func()) {
	i.Bed.Network.Set(l)
	during()
	i.Fired = i.Bed.Network.Set(nil) > 0 || i.Fired
}

// split parts the first nodes from the rest.
func (i *injection) split(nodes []*rig.Node, first int, during func()) {
	i.describe("%s | %s", list(nodes[:first]), list(nodes[first:]))
	i.impair(apart(nodes[:first], nodes[first:]), func() {
		i.outnumbered(nodes[:first], func() { i.outnumbered(nodes[first:], during) })
	})
}

func isolate(i *injection) { i.split(i.leaderFirst(), 1, i.hold) }

func halves(i *injection) {
	nodes := i.shuffled()
	i.split(nodes, len(nodes)/2, i.hold)
}

// bridge leaves one follower as the only node that both sides reach.
func bridge(i *injection) {
	nodes := i.leaderFirst()
	middle := len(nodes) / 2
	i.describe("%s < %s > %s", list(nodes[:middle]), nodes[middle].Name, list(nodes[middle+1:]))
	i.impair(apart(nodes[:middle], nodes[middle+1:]), i.hold)
}

// oneWay takes a node through each way of being half connected.
func oneWay(i *injection) {
	nodes, one := i.Bed.Members(), []*rig.Node{i.anyNode()}
	i.describe("%s", list(one))
	for _, l := range []links{towards(one, nodes, testbed.Mute), towards(one, nodes, testbed.Cut)} {
		i.impair(l, func() { rig.Sleep(i.ctx, i.between(500*time.Millisecond, 2*time.Second)) })
	}
	// A follower that can send and hears nothing sends again what is already committed.
	one = i.oneFollower()
	i.describe("%s", list(one))
	i.impair(towards(nodes, one, testbed.Cut), i.hold)
}

func flapping(i *injection) {
	for range 6 + i.Random.IntN(6) {
		nodes := i.shuffled()
		i.split(nodes, 1+i.Random.IntN(len(nodes)/2), func() { rig.Sleep(i.ctx, i.between(50*time.Millisecond, 700*time.Millisecond)) })
		rig.Sleep(i.ctx, i.between(0, 200*time.Millisecond))
	}
	i.split(i.shuffled(), 1, i.hold)
}

func degrade(condition testbed.Condition) func(*injection) {
	return func(i *injection) {
		i.describe("every link")
		i.impair(towards(i.Bed.Members(), i.Bed.Members(), condition), func() {
			rig.Sleep(i.ctx, time.Second)
			i.hold()
		})
	}
}
