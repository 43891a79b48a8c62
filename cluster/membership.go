package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/cluster/peer"
)

const (
	membershipInterval = 100 * time.Millisecond
	// settledInterval is how often a member in good standing looks for strangers, and for nodes that have moved.
	settledInterval = 2 * time.Second
	// changeTimeout bounds the wait for Raft to take up a change of membership.
	changeTimeout = 5 * time.Second
)

var (
	errNoLeader = errors.New("there is no leader; a majority of the cluster must be up and able to reach each other")
	errRemoved  = errors.New("it has been removed from the cluster; to add it again, start it with an empty data directory")
)

// admittedKey is set in the stable store once the node has been a member. That
// is how a leader tells one that was removed from a new one.
var admittedKey = []byte("admitted")

// standing is the node's part in changes of membership.
type standing struct {
	began    time.Time
	founders atomic.Pointer[[]string]
	seeker   atomic.Pointer[seeker]
	rival    atomic.Pointer[rival]
	removed  atomic.Bool
	// amiss is why the node is not a voter in good standing.
	amiss atomic.Pointer[string]
	// changing lets the leader make one change at a time.
	changing    sync.Mutex
	handingOver atomic.Bool
}

func (n *Node) serveMembership() {
	n.standing.began = time.Now()
	n.network.Address, n.network.Sought = n.config.AdvertiseCluster, n.sought
	statusService.Handle(n.network, func(struct{}) (Status, error) { return n.Status(), nil })
	joinService.Handle(n.network, n.admit)
}

func (n *Node) admitted() bool {
	value, _ := n.store.Get(admittedKey)
	return value != nil
}

// Problem says what an operator should know of the node, or is empty.
func (n *Node) Problem() string {
	amiss, aside, latent := n.standing.amiss.Load(), n.repair.reason.Load(), n.repair.latent.Load()
	switch {
	case n.store.Stalled() > peer.MaxStall:
		return "its disk is not answering, or has no room left"
	case aside != nil && !n.admitted():
		return fmt.Sprintf("it has set its data aside (%s) and has no majority to copy from; if none will come, run sluice recover", *aside)
	case amiss != nil:
		return *amiss
	case latent != nil:
		return fmt.Sprintf("%v; it will repair itself when the cluster can spare it", latent)
	}
	return ""
}

// WhyNotReady explains a node that is not Ready.
func (n *Node) WhyNotReady() string {
	return cmp.Or(n.Problem(), "it is catching up, or cannot reach a majority of the cluster")
}

// runMembership works towards this node being a voter, under its present name
// and address, in the one cluster that the nodes around it have or will form.
func (n *Node) runMembership() {
	var complaint string
	var complainAt time.Time
	for {
		pause, err := settledInterval, n.reconcile()
		if err == nil {
			complaint, complainAt = "", time.Time{}
			n.standing.amiss.Store(nil)
		} else {
			n.standing.amiss.Store(new(err.Error()))
			if !errors.Is(err, errRemoved) {
				pause = membershipInterval
			}
			if complainAt.IsZero() {
				complainAt = time.Now().Add(foundingWait + time.Second) // most causes pass by themselves
			} else if problem := n.Problem(); problem != complaint && time.Now().After(complainAt) {
				complaint, complainAt = problem, time.Now().Add(settledInterval)
				n.log.Warn("this node is not serving as a voter", "reason", complaint)
			}
		}
		select {
		case <-time.After(pause):
		case <-n.membershipChanged:
		case <-n.lifetime.Done():
			return
		}
	}
}

// reconcile takes one step, and says what is still amiss.
func (n *Node) reconcile() error {
	configured, member := n.peer(n.id)
	// A node that has given up its vote to repair itself must not ask for it back.
	inOrder := (configured.Voter || member && n.repair.latent.Load() != nil) &&
		configured.raftAddress() == n.self().raftAddress() && n.Leader() != ""
	others := n.survey(inOrder)
	if n.stopping.Load() {
		return nil
	}
	n.yieldToElder(others)
	n.noteRival(others)
	if inOrder {
		n.standing.removed.Store(false)
		n.dropAside("the repair is complete")
		return n.store.Set(admittedKey, []byte{1})
	}
	if len(n.servers()) == 0 && !n.admitted() {
		if err := n.chooseCluster(others); err != nil {
			return err
		}
	}
	err := n.join(others)
	if err != nil && n.standing.removed.Load() {
		return errRemoved
	}
	return cmp.Or(err, errors.New("it is catching up"))
}

// leaderAmong returns the leader of this node's cluster, as far as it or the others know.
func (n *Node) leaderAmong(others []Status) peer.Target {
	leader := n.Locate(n.Leader())
	for _, other := range others {
		if leader.ID == "" && other.Cluster == n.ClusterID() {
			leader = other.Leader
		}
	}
	return leader
}

func (n *Node) join(others []Status) error {
	leader := n.leaderAmong(others)
	if leader.ID == "" {
		if rival := n.Rival(); rival != "" {
			return fmt.Errorf("it has no leader, and %s", rival)
		}
		return errNoLeader
	}
	ctx, cancel := context.WithTimeout(n.lifetime, 2*changeTimeout)
	defer cancel()
	status := n.Status()
	answer, err := joinService.Call(ctx, n.network, leader, status)
	if err != nil {
		return fmt.Errorf("joining: %w", err)
	}
	if n.standing.removed.Store(answer.Removed); answer.Removed {
		n.endSession(n.Session(), "this node has been removed from the cluster")
		return errRemoved
	}
	if status.DiskFree+status.DiskUsed < answer.Size+n.config.DiskFreeLimit {
		n.dropAside("the copy needs its room")
	}
	return n.store.Set(admittedKey, []byte{1})
}

// survey asks the other nodes that it knows of for their status, and notes where
// they are. A member in good standing asks only strangers, and members that
// seem to have moved.
func (n *Node) survey(inOrder bool) (statuses []Status) {
	if n.gossip == nil {
		return nil
	}
	targets := n.gossip.targets()
	for _, p := range n.Peers() {
		targets[n.Locate(p.ID)] = true
	}
	addresses := map[string]bool{}
	for target := range targets {
		_, member := n.peer(target.ID)
		if target.ID != n.id && (!inOrder || !member || target != n.Locate(target.ID)) {
			addresses[target.Address] = true
		}
	}
	if s := n.seeker(); s != nil {
		addresses[s.Address] = true
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for address := range addresses {
		asking.Go(func() {
			status, err := n.StatusOf(n.lifetime, peer.Target{Address: address})
			mu.Lock()
			defer mu.Unlock()
			known := func(s Status) bool { return s.Peer.ID == status.Peer.ID }
			if err == nil && status.Peer.ID != n.id && !slices.ContainsFunc(statuses, known) {
				n.directory.put(status.Peer.ID, status.Peer.Address)
				statuses = append(statuses, status)
			}
		})
	}
	asking.Wait()
	slices.SortFunc(statuses, func(a, b Status) int { return cmp.Compare(a.Peer.Name, b.Peer.Name) })
	return statuses
}
