package operations

import (
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func remove(through *rig.Node, name string) error {
	return through.Do(http.MethodDelete, "/api/cluster/nodes/"+name, nil, nil)
}

func stepDown(through *rig.Node) error {
	return through.Do(http.MethodPost, "/api/cluster/step-down", nil, nil)
}

func TestGrowFromOneToFiveUnderLoad(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, 1)
	first, early := c.Nodes[0], bodies(0, 100, 1000)
	ch := first.Channel()
	ch.Declare("early", nil)
	ch.Send("early", early...)
	expectError(t, stepDown(first), "no other voter")
	expectError(t, remove(first, "n1"), "only voter")
	expectError(t, remove(first, "n9"), "HTTP 404")
	first.Stop()
	keyed(first)
	c.StartAll()

	f := startTraffic(t, first)
	c.Add()
	c.Add()
	c.StartAll()
	awaitVoters(t, first, "n1", "n2", "n3")
	f.advance(t)
	c.Add()
	last := c.Add()
	c.StartAll()
	awaitVoters(t, last, "n1", "n2", "n3", "n4", "n5")
	f.finishUndisturbed(t, last)
	c.Verify()
	first.Kill()
	c.Nodes[1].Kill()
	expectQueue(t, last, "early", early)
}

func TestStepDownIsOnlyAPause(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, 3)
	f := startTraffic(t, c.Nodes[0])
	for i := range 9 { // often enough for former leaders to lead again
		before := status(t, c.Leader())
		must(t, stepDown(c.Nodes[i%3]))
		f.advance(t)
		if after := status(t, c.Leader()); after.Nodes[0].Term <= before.Nodes[0].Term {
			t.Fatalf("there was no election between %+v and %+v", before, after)
		}
	}
	f.finishUndisturbed(t, c.Nodes[1])
}

func TestRemoveAndReplace(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, 3)
	leader := c.Leader()
	rest := c.Others(leader)
	f := startTraffic(t, rest[0])
	closed := leader.Dial().NotifyClose(make(chan *amqp.Error, 1))

	must(t, remove(leader, leader.Name))
	if err := rig.Receive(t, closed); err.Code != amqp.ConnectionForced {
		t.Fatalf("the removed node's client was closed with %v", err)
	}
	awaitUnready(t, leader, "removed from the cluster")
	leader.Stop()
	leader.Start()
	awaitUnready(t, leader, "removed from the cluster")
	leader.AwaitLog("empty data directory")
	awaitVoters(t, rest[0], rest[0].Name, rest[1].Name)

	wipe(t, leader)
	c.StartAll()
	awaitVoters(t, rest[0], "n1", "n2", "n3")

	rest[1].Kill()
	expectError(t, remove(rest[0], leader.Name), "too few voters")
	must(t, remove(rest[0], rest[1].Name))
	rest[1].Start() // it was down, so it has to be told
	awaitUnready(t, rest[1], "removed from the cluster")
	rest[1].Kill()
	added := c.Add()
	added.Start()
	added.AwaitReady()
	f.finishUndisturbed(t, added)
	c.Verify()
}

func TestAddressesChangeAndNodesRestartWithNoLoss(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, 3)
	f := startTraffic(t, c.Nodes...)
	for _, n := range c.Nodes {
		n.Stop()
		f.advance(t)
		c.StartAll()
	}
	moved := c.Leader()
	moved.Stop()
	moved.Cluster, moved.Gossip = moved.Spare[0], moved.Spare[1]
	c.StartAll()
	f.advance(t)

	c.KillAll()
	for _, n := range c.Nodes {
		n.Cluster, n.Gossip = n.Spare[2], n.Spare[3]
	}
	c.StartAll()
	rig.Eventually(t, "the new addresses to be recorded", func() error {
		for i, member := range status(t, c.Nodes[0]).Nodes {
			if member.Address != c.Nodes[i].Cluster {
				return &rig.StatusError{Body: member.Address}
			}
		}
		return nil
	})
	f.finish(t, moved)
	c.Verify()
}
