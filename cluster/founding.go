package cluster

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/cluster/store"
	"github.com/sluicemq/sluice/fsm"
)

// foundingWait is how long a node must go without being taken for a member
// before it founds a cluster alone. A cluster calls on a missing member many
// times a second, which is how a wiped node that has no join addresses finds it.
const foundingWait = 2 * time.Second

// A seeker is a node that has looked for another at this one's address.
type seeker struct {
	peer.Target
	at time.Time
}

func (n *Node) sought(by peer.Target) {
	if last := n.standing.seeker.Swap(&seeker{by, time.Now()}); last == nil {
		peer.Signal(n.membershipChanged)
	}
}

// seeker returns the node that has lately looked for another here, or nil.
func (n *Node) seeker() *seeker {
	if s := n.standing.seeker.Load(); s != nil && time.Since(s.at) < 2*settledInterval {
		return s
	}
	return nil
}

func clusterID(founders []string) string {
	sum := sha256.Sum256([]byte(strings.Join(founders, " ")))
	return hex.EncodeToString(sum[:8])
}

// chooseCluster is for a node with no log. It takes up the cluster that another
// node has, and prefers one with a leader: the one that it met first may since
// have been recovered under a new identity.
func (n *Node) chooseCluster(others []Status) error {
	own, chosen := n.ClusterID(), n.ClusterID()
	for _, other := range others {
		if own != "" && other.Cluster == own && other.Leader.ID != "" {
			return nil
		} else if chosen == "" || other.Leader.ID != "" {
			chosen = other.Cluster
		}
	}
	switch {
	case chosen != own:
		return n.store.SetCluster(chosen)
	case own == "":
		return n.meetFounders(others)
	case own == clusterID([]string{n.id}):
		return n.found([]Peer{n.self()}) // it stopped halfway through founding
	}
	return nil
}

// meetFounders founds a cluster with exactly the expected number of fresh nodes,
// once each of them has named the same founders.
func (n *Node) meetFounders(others []Status) error {
	expect, peers := n.config.BootstrapExpect, []Peer{n.self()}
	founders, names := []string{n.id}, map[string]bool{n.config.Name: true}
	n.standing.founders.Store(nil)
	if n.repair.reason.Load() != nil {
		return errors.New("it has found no cluster to copy from")
	}
	for _, other := range others {
		switch {
		case other.Repairing:
			return fmt.Errorf("node %q holds a cluster's damaged data, so no new cluster is formed; run sluice recover there", other.Peer.Name)
		case other.Expect == 0:
			continue
		case other.Expect != expect && expect != 0:
			return fmt.Errorf("node %q has bootstrap-expect %d, and this one has %d", other.Peer.Name, other.Expect, expect)
		case names[other.Peer.Name]:
			return fmt.Errorf("two nodes have the node-id %q; give each its own", other.Peer.Name)
		}
		peers, founders, names[other.Peer.Name] = append(peers, other.Peer), append(founders, other.Peer.ID), true
	}
	switch {
	case expect == 0:
		return errors.New("it has found no cluster to join; to form a new one, set bootstrap-expect")
	case n.seeker() != nil:
		return errors.New("a cluster is looking for one of its members at this node's address")
	case expect == 1 && n.gossip != nil && time.Since(n.standing.began) < foundingWait:
		return errors.New("it is listening for a cluster that it may belong to")
	case len(founders) != expect || n.gossip != nil && !n.gossip.seeded.Load():
		return fmt.Errorf("%d fresh nodes have met, and bootstrap-expect is %d", len(founders), expect)
	}
	slices.Sort(founders)
	for _, other := range others {
		if other.Expect != 0 && !slices.Equal(other.Founders, founders) {
			n.standing.founders.Store(&founders)
			return fmt.Errorf("node %q has not yet met the same nodes", other.Peer.Name)
		}
	}
	n.standing.founders.Store(&founders)
	if err := n.store.SetCluster(clusterID(founders)); err != nil {
		return err
	}
	return n.found(peers)
}

func (n *Node) found(founders []Peer) error {
	slices.SortFunc(founders, func(a, b Peer) int { return strings.Compare(a.ID, b.ID) })
	var configuration raft.Configuration
	for _, p := range founders {
		configuration.Servers = append(configuration.Servers, raft.Server{ID: raft.ServerID(p.ID), Address: p.raftAddress()})
	}
	// Another founder may have been quicker, and have reached this node already.
	if err := n.raft().BootstrapCluster(configuration).Error(); err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
		return err
	}
	n.log.Info("formed a cluster", "cluster", n.ClusterID(), "nodes", len(founders))
	return nil
}

// yieldToElder is for a node that was wiped and then founded a cluster alone,
// because all the rest of its own were down. Now that they are back, it must not
// go on as a second cluster.
func (n *Node) yieldToElder(others []Status) {
	if len(n.servers()) > 1 || n.ClusterID() != clusterID([]string{n.id}) {
		return
	}
	for _, other := range others {
		if other.Cluster == n.ClusterID() || !slices.Contains(other.Members, n.config.Name) {
			continue
		}
		// After a start, its queues may be only in the log until it has elected itself.
		for n.applied.Load() < n.replayed {
			if sleep(n.lifetime, handOverPoll) != nil {
				return
			}
		}
		text := fmt.Sprintf("this node founded a cluster of its own, but node %q has it as a member of cluster %s", other.Peer.Name, other.Cluster)
		// It stops within the view, so that nothing is confirmed after it has looked.
		n.View(func(m *fsm.Machine, _ int64) {
			for v := range m.Vhosts() {
				for range v.Queues() {
					n.fatal(fmt.Errorf("%s; to join that, move this node's data directory away, and to keep this one, stop the other nodes", text))
				}
			}
			n.fatal(&store.Damage{Text: text})
		})
	}
}
