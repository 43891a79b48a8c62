package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/queue"
)

// A changeService asks the leader to do something about the member with a Raft
// identity. The answer is its refusal, or "". After an error, ask again.
type changeService = peer.Service[string, string]

const (
	removeService   changeService = "remove"
	stepDownService changeService = "step-down"
	// withdrawService takes the vote of a node that is about to repair itself.
	withdrawService changeService = "withdraw"
)

// changePatience is how long a change is tried, through any elections.
const changePatience = 15 * time.Second

func (n *Node) serveChanges() {
	for service, serve := range map[changeService]func(Peer) (string, error){
		removeService: n.remove, stepDownService: n.stepDown, withdrawService: n.withdraw,
	} {
		service.Handle(n.network, func(id string) (string, error) {
			n.standing.changing.Lock()
			defer n.standing.changing.Unlock()
			if err := n.raft().VerifyLeader().Error(); err != nil {
				return "", err
			}
			p, member := n.peer(id)
			if !member {
				return "", nil
			}
			return serve(p)
		})
	}
}

// change has the leader, whoever that is, make a change.
func (n *Node) change(ctx context.Context, service changeService, id string) *queue.Error {
	ctx, cancel := context.WithTimeout(ctx, changePatience)
	defer cancel()
	for {
		refusal, err := "", errNoLeader
		if leader := n.findLeader(); leader.ID != "" {
			refusal, err = service.Call(ctx, n.network, leader, id)
		}
		switch {
		case err == nil && refusal == "":
			return nil
		case err == nil:
			return queue.PreconditionFailed.Errorf("%s", refusal)
		case sleep(ctx, membershipInterval/4) != nil:
			return queue.ConnectionForced.Errorf("the change may not have been made: %v", err)
		}
	}
}

// findLeader asks around if need be: no leader calls on a node that it has removed.
func (n *Node) findLeader() peer.Target {
	if id := n.Leader(); id != "" {
		return n.Locate(id)
	}
	return n.leaderAmong(n.survey(false))
}

// Remove takes the node with a name out of the cluster. It can come back only
// with an empty data directory.
func (n *Node) Remove(ctx context.Context, name string) *queue.Error {
	peers := n.Peers()
	i := slices.IndexFunc(peers, func(p Peer) bool { return p.Name == name })
	if i < 0 {
		return queue.NotFound.Errorf("the cluster has no node '%s'", name)
	}
	if refusal := n.change(ctx, removeService, peers[i].ID); refusal != nil {
		return refusal
	}
	n.awaitNews(ctx, func() bool {
		_, member := n.peer(peers[i].ID)
		return !member || peers[i].ID == n.id
	})
	return nil
}

// StepDown has the leader hand over to another voter.
func (n *Node) StepDown(ctx context.Context) *queue.Error {
	n.awaitNews(ctx, func() bool { return n.Leader() != "" })
	old := n.Leader()
	if old == "" {
		return queue.ConnectionForced.Errorf("%v", errNoLeader)
	}
	if refusal := n.change(ctx, stepDownService, old); refusal != nil {
		return refusal
	}
	n.awaitNews(ctx, func() bool { return n.Leader() != old && n.Leader() != "" })
	return nil
}

// awaitNews gives this node a moment to hear of a change, so that the caller's next look shows it.
func (n *Node) awaitNews(ctx context.Context, heard func() bool) {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	_ = poll(ctx, heard)
}

// A census counts the members other than one.
type census struct {
	voters, alive, nonVoters int
	// sound is a voter that is up and knows of no damage, or "".
	sound string
}

func (n *Node) censusWithout(id string) (c census) {
	for _, answer := range n.Statuses(n.lifetime) {
		switch {
		case answer.Peer.ID == id:
		case !answer.Peer.Voter:
			c.nonVoters++
		case answer.Err != nil:
			c.voters++
		default:
			c.voters++
			c.alive++
			if answer.Value.Problem == "" {
				c.sound = answer.Peer.ID
			}
		}
	}
	return c
}

func (n *Node) remove(p Peer) (refusal string, err error) {
	switch rest := n.censusWithout(p.ID); {
	case rest.voters == 0:
		return "the cluster's only voter cannot be removed", nil
	case rest.alive <= rest.voters/2:
		return "without this node too few voters would be up to form a majority; remove those that are down first", nil
	case p.ID == n.id:
		return "", n.passOn("")
	}
	if err := n.raft().RemoveServer(raft.ServerID(p.ID), 0, changeTimeout).Error(); err != nil {
		return "", err
	}
	n.log.Info("removed a node", "node", p.Name)
	return "", nil
}

func (n *Node) withdraw(p Peer) (refusal string, err error) {
	switch rest := n.censusWithout(p.ID); {
	case !p.Voter:
		return "", nil
	case rest.voters == 0:
		return "there is no other node to copy from; stop this one and run sluice recover", nil
	case rest.sound == "":
		return "no other node is up and undamaged", nil
	case n.repair.latent.Load() != nil:
		// The leader's files are the ones that are copied, and it would meet its damage halfway.
		return "", n.passOn(rest.sound)
	case rest.alive < rest.voters && rest.alive <= (rest.voters+1)/2:
		return "too few of the other nodes are up", nil
	case rest.nonVoters > 0:
		return "another node has yet to catch up", nil
	}
	return "", n.raft().DemoteVoter(raft.ServerID(p.ID), 0, changeTimeout).Error()
}

func (n *Node) stepDown(leader Peer) (refusal string, err error) {
	switch {
	case leader.ID != n.id:
		return "", nil
	case n.voters() < 2:
		return "there is no other voter to hand over to", nil
	}
	return "", n.passOn("") // asking the next leader shows that there is one
}
