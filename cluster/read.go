package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/fsm"
)

// A standstill claims that the log ends at Index, and that the time Due, at
// which the state there has work to do, has not come.
type standstill struct {
	Index uint64
	Due   int64
}

var standstillService = peer.Service[standstill, bool]("standstill")

// bearsOut reports whether this node knows of nothing against the claim. An
// empty log, as after a snapshot, does not say where it ends.
func (n *Node) bearsOut(claim standstill) (bool, error) {
	last, err := n.store.LastIndex()
	return last != 0 && last <= claim.Index && (claim.Due == 0 || claim.Due > n.clock.now()), err
}

// Read makes a linearizable read of a quiet cluster, with no entry in the log
// and no trust in a clock. It runs read as View does, and returns true if that
// did and the state had all that was committed before the call. After false,
// what was read counts for nothing, and the caller must go through the log.
//
// The entry after the last one applied here can only have been committed by a
// majority of that state's voters, or of a set that differs from them by one.
// Either shares a node with every majority of those voters. So if such a
// majority lacks the entry, it has not been committed.
func (s *Session) Read(read func(m *fsm.Machine) bool) (current bool) {
	n := s.node
	// Reads that overlap do better to share an entry.
	if last, _ := n.store.LastIndex(); last != n.applied.Load() || !n.reading.TryLock() {
		return false
	}
	defer n.reading.Unlock()
	var claim standstill
	var configuration raft.Configuration
	n.View(func(m *fsm.Machine, _ int64) {
		claim, configuration = standstill{n.applied.Load(), m.Due()}, n.configuration
		current = n.Session() == s && read(m)
	})
	witness, enough := n.witness(configuration)
	ctx, cancel := context.WithTimeout(n.lifetime, n.config.ElectionTimeout)
	defer cancel()
	if own, _ := n.bearsOut(claim); !current || !enough || !own || witness == "" {
		return current && enough && own
	}
	agreed, err := standstillService.Call(ctx, n.network, n.Locate(witness), claim)
	return agreed && err == nil
}

// witness returns the voter that makes a majority with this node, or "" if it
// is one by itself. One of the two is the leader, whose clock says what is due.
// In a cluster of more than three voters, two are not enough.
func (n *Node) witness(configuration raft.Configuration) (id string, enough bool) {
	var voters []string
	for _, server := range configuration.Servers {
		if server.Suffrage == raft.Voter {
			voters = append(voters, string(server.ID))
		}
	}
	if id = n.Leader(); len(voters) > 3 || !slices.Contains(voters, n.id) || !slices.Contains(voters, id) {
		return "", false
	}
	if id != n.id {
		return id, true
	}
	id = ""
	var latest time.Time
	for _, voter := range voters {
		if heard := n.transport.Progress(voter).Heard; voter != n.id && !heard.Before(latest) {
			id, latest = voter, heard
		}
	}
	return id, true
}
