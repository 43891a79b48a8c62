package operations

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/cluster/store"
	"github.com/sluicemq/sluice/jepsen/rig"
)

// How far a founder had got when it stopped.
const (
	nothingStored = iota
	clusterStored
	termStored
)

// stopWhileFounding leaves the data directories as a crash would, and returns the cluster's identity.
func stopWhileFounding(t *testing.T, c *rig.Cluster, steps []int) string {
	var stores []*store.Store
	var founders []string
	for _, n := range c.Nodes {
		must(t, os.MkdirAll(n.DataDir, 0o700))
		s, err := store.Open(store.Options{Path: n.DataDir})
		must(t, err)
		stores, founders = append(stores, s), append(founders, s.Identity().ID)
	}
	slices.Sort(founders)
	id := fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(founders, " "))))
	for i, s := range stores {
		if steps[i] >= clusterStored {
			must(t, s.SetCluster(id))
		}
		if steps[i] >= termStored {
			must(t, s.SetUint64([]byte("CurrentTerm"), 1))
		}
		must(t, s.Close())
	}
	return id
}

func TestFoundingGoesOnAfterACrash(t *testing.T) {
	t.Parallel()
	for _, steps := range [][]int{
		{clusterStored}, {termStored}, {clusterStored, nothingStored, nothingStored}, {termStored, termStored, termStored},
	} {
		t.Run(fmt.Sprint(steps), func(t *testing.T) {
			c := rig.New(t, len(steps))
			id := stopWhileFounding(t, c, steps)
			c.StartAll()
			fill(c.Nodes[0], "q", bodies(0, 1, 10))
			c.Verify()
			if got := status(t, c.Nodes[0]).ID; got != id {
				t.Fatalf("the cluster is %s, not %s", got, id)
			}
		})
	}
}

func TestNoClusterIsFoundedBesideAMemberThatCannotBeAsked(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, 1, keyed)
	member := c.Nodes[0]
	id := status(t, member).ID
	member.Kill()
	member.Flags = []string{"--advertise-cluster-addr", member.Spare[0]}
	c.StartAll()
	for range 2 {
		c.Add().Expect = 2
	}
	for _, n := range c.Others(member) {
		n.Start()
	}
	for _, n := range c.Others(member) {
		awaitUnready(t, n, member.Spare[0]+" has not answered")
	}
	member.Kill()
	member.Flags = nil
	c.StartAll()
	if got := status(t, c.Nodes[2]).ID; got != id {
		t.Fatalf("they founded the cluster %s beside %s", got, id)
	}
}

func TestASecondClusterIsReportedAndKeptApart(t *testing.T) {
	t.Parallel()
	c, early, late := rig.Start(t, 2), bodies(0, 20, 100), bodies(20, 20, 100)
	wiped, survivor := c.Nodes[:2], c.Add()
	c.StartAll()
	fill(survivor, "q", early)
	c.Verify()
	c.KillAll()
	for _, n := range wiped {
		wipe(t, n)
		n.Start()
	}
	for _, n := range wiped {
		n.AwaitReady()
	}
	fill(wiped[0], "q", late)

	survivor.Start()
	awaitUnready(t, survivor, "is in another cluster")
	for _, n := range c.Nodes {
		n.AwaitLog("there are two clusters")
	}
	awaitProblems := func(reported bool) {
		rig.Eventually(t, "the nodes' problems", func() error {
			for _, n := range status(t, wiped[0]).Nodes {
				if strings.Contains(n.Problem, `"n3" is in another cluster`) != reported {
					return errors.New(n.ID + " says: " + n.Problem)
				}
			}
			return nil
		})
	}
	awaitProblems(true)
	if output, _ := sluice(t, "cluster", "status", "--url", "http://"+wiped[0].HTTP); !strings.Contains(output, `"n3" is in another cluster`) {
		t.Errorf("the command line does not show the problem:\n%s", output)
	}
	awaitVoters(t, wiped[0], "n1", "n2")
	expectQueue(t, wiped[1], "q", late)
	survivor.Kill()
	awaitProblems(false)

	c.KillAll()
	recoverNode(t, survivor, "20 messages in 1 queues")
	for _, n := range wiped {
		wipe(t, n)
	}
	survivor.Start()
	survivor.AwaitReady()
	c.StartAll()
	expectQueue(t, wiped[0], "q", early)
}

func TestAWipedFounderRejoins(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, 1, keyed)
	founder, sent := c.Nodes[0], bodies(0, 50, 100)
	c.Add()
	c.Add()
	c.StartAll()
	id := status(t, founder).ID
	ch := founder.Channel()
	ch.Declare("q", nil)
	ch.Send("q", sent...)
	startAlone := func() { // with no join address but its own, as on its first day
		all := c.Nodes
		c.Nodes = all[:1]
		founder.Start()
		c.Nodes = all
		founder.AwaitReady()
	}

	wipe(t, founder)
	startAlone()
	if got := status(t, founder).ID; got != id {
		t.Fatalf("it founded the cluster %s beside %s", got, id)
	}

	// With all the others down nothing tells it better, until they are back.
	awaitVoters(t, c.Nodes[1], "n1", "n2", "n3")
	c.KillAll()
	wipe(t, founder)
	startAlone()
	c.StartAll()
	awaitVoters(t, c.Nodes[1], "n1", "n2", "n3")
	founder.AwaitReady()
	expectQueue(t, founder, "q", sent)

	// What it has confirmed alone it keeps, even if it meets them before it has replayed its log.
	c.KillAll()
	wipe(t, founder)
	startAlone()
	fill(founder, "its own", sent)
	founder.Kill()
	for _, n := range c.Others(founder) {
		n.Start()
	}
	c.Nodes[1].AwaitReady()
	founder.Start()
	founder.AwaitLog("to keep this one, stop the other nodes")
	c.KillAll()
	startAlone()
	expectQueue(t, founder, "its own", sent)
}
