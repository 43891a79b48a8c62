package cluster

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/cluster/store"
	"github.com/sluicemq/sluice/fsm"
)

// Wiped nodes cannot know of a cluster whose other members are all down, and may
// found a second. The two exchange no entries and no votes, because each
// connection names its cluster. This file is how they notice each other.

// rivalReminder is how often a node logs that there are two clusters.
const rivalReminder = time.Minute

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

// A rival is another cluster that has this one's key, and is within its reach.
type rival struct {
	text   string
	logged time.Time
}

// Rival describes the other cluster that this node can see, or is empty.
func (n *Node) Rival() string {
	if r := n.standing.rival.Load(); r != nil {
		return r.text
	}
	return ""
}

// noteRival only reports. Which of two clusters matters is for a person to say:
// the elder may be a stale disk that someone has switched on.
func (n *Node) noteRival(others []Status) {
	own := n.ClusterID()
	i := slices.IndexFunc(others, func(other Status) bool { return other.Cluster != own && len(other.Members) > 0 })
	if i < 0 || len(n.servers()) == 0 {
		n.standing.rival.Store(nil)
		return
	}
	r := &rival{text: fmt.Sprintf("node %q is in another cluster, %s, which will never merge with this node's, %s; "+
		"choose one to keep, and stop the other's nodes", others[i].Peer.Name, others[i].Cluster, own)}
	if last := n.standing.rival.Load(); last != nil {
		r.logged = last.logged
	}
	if time.Since(r.logged) > rivalReminder {
		r.logged = time.Now()
		n.log.Error("there are two clusters", "reason", r.text)
	}
	n.standing.rival.Store(r)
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
		if poll(n.lifetime, func() bool { return n.applied.Load() >= n.replayed }) != nil {
			return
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
