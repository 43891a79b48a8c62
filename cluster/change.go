package cluster

import (
	"cmp"
	"context"
	"errors"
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

const (
	// changePatience is how long a change is tried, through any elections.
	changePatience = 15 * time.Second
	// handOverTimeout bounds one attempt to hand over, during which nothing commits.
	handOverTimeout = 2 * time.Second
	handOverPoll    = 2 * time.Millisecond
)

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
	for !heard() && sleep(ctx, handOverPoll) == nil {
	}
}

// A census counts the members other than one.
type census struct {
	voters, alive, nonVoters int
	// sound is a voter that is up and knows of no damage, or "".
	sound string
}

func (n *Node) without(id string) (c census) {
	for _, answer := range n.Statuses(n.lifetime) {
		switch {
		case answer.Peer.ID == id:
		case !answer.Peer.Voter:
			c.nonVoters++
		case answer.Err != nil:
			c.voters++
		default:
			if c.voters, c.alive = c.voters+1, c.alive+1; answer.Value.Problem == "" {
				c.sound = answer.Peer.ID
			}
		}
	}
	return c
}

func (n *Node) remove(p Peer) (refusal string, err error) {
	switch rest := n.without(p.ID); {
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
	switch rest := n.without(p.ID); {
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

// passOn hands over, and returns an error that has the caller ask the next leader.
func (n *Node) passOn(to string) error {
	ctx, cancel := context.WithTimeout(n.lifetime, handOverTimeout)
	defer cancel()
	return cmp.Or(n.handOver(ctx, to), raft.ErrNotLeader)
}

// handOver stops taking proposals, which their origins send again, and tells a
// voter to stand for election once it has the whole log: the one named, or else
// the first. Raft's own transfer does the same, but can
// leave this node unable to lead ever again (hashicorp/raft #696).
func (n *Node) handOver(ctx context.Context, to string) error {
	if n.voters() < 2 {
		return errors.New("there is no other voter")
	}
	n.standing.handingOver.Store(true)
	defer n.standing.handingOver.Store(false)
	began, told := time.Now(), false
	for n.raft().State() == raft.Leader {
		if sleep(ctx, handOverPoll) != nil {
			return errors.New("no other voter took over in time")
		}
		last, _ := n.store.LastIndex()
		for _, p := range n.Peers() {
			if progress := n.transport.Progress(p.ID); !told && p.Voter && cmp.Or(to, p.ID) == p.ID &&
				progress.Needs > last && progress.Heard.After(began) {
				request := raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(n.id)}}
				told = n.transport.TimeoutNow(raft.ServerID(p.ID), "", &request, &raft.TimeoutNowResponse{}) == nil
			}
		}
	}
	return nil
}
