package cluster

import (
	"math/rand/v2"
	"time"

	"github.com/sluicemq/sluice/fsm"
)

const (
	superviseInterval = 250 * time.Millisecond
	// resendAfter is how long a proposal may go unapplied before it is sent again.
	resendAfter = time.Second
	// giveUpAfter is how long a node keeps its clients without a leader, or
	// without any batch being applied.
	giveUpAfter = 12 * time.Second
	// silenceLimit is how long the leader lets a node go unheard before it ends
	// that node's epoch, which requeues what its clients held.
	silenceLimit = 4 * time.Second
)

// runEpochs begins an epoch whenever the node has none, and starts a session
// once that has been applied here.
func (n *Node) runEpochs() {
	var asked *fsm.BeginEpoch
	var askedAt time.Time
	var askedOf *leadership
	n.every(superviseInterval, n.epochChanged, func() {
		leader := n.leader.Load()
		if _, member := n.peer(n.id); !member || n.Session() != nil || n.stopping.Load() || leader.id == "" || n.standing.removed.Load() {
			return
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		member := n.machine.Member(n.id)
		if _, running := n.machine.Sequence(member.Epoch); running && asked != nil && member.Nonce == asked.Nonce {
			n.machine.Observe(member.Epoch)
			s := newSession(n, member.Epoch)
			n.listener.Applied(n.machine, s, &fsm.Output{})
			n.session.Store(s)
			n.log.Info("serving clients", "index", n.machine.Index)
			asked = nil
			return
		}
		if asked == nil || asked.Replaces != member.Epoch {
			asked = &fsm.BeginEpoch{
				Profile: fsm.Profile{ID: n.id, Name: n.config.Name, Format: fsm.FormatVersion, Development: n.config.Development},
				Nonce:   rand.Uint64(), Replaces: member.Epoch, DiskLow: n.diskLow.Load(), Administrator: n.config.Administrator,
			}
		} else if askedOf == leader && time.Since(askedAt) < resendAfter {
			return
		}
		askedAt, askedOf = time.Now(), leader
		n.propose(fsm.ClusterEntry(asked))
	})
}

func (n *Node) supervise() {
	silent := map[string]bool{}
	n.every(superviseInterval, n.diskFilled, func() {
		leader := n.leader.Load()
		if s := n.Session(); s != nil {
			switch waiting, sinceSent := s.stalled(); {
			case waiting > giveUpAfter || leader.id == "" && time.Since(leader.since) > giveUpAfter:
				n.endSession(s, "this node has lost contact with the majority of the cluster")
			case sinceSent > resendAfter:
				s.resend()
			}
		}
		n.checkDisk()
		if leader.term != 0 {
			n.endSilentEpochs(leader, silent)
		}
	})
}

// endSilentEpochs is the leader's watch over the members.
func (n *Node) endSilentEpochs(leader *leadership, silent map[string]bool) {
	var commands []fsm.Command
	n.View(func(m *fsm.Machine, _ int64) {
		if m.Term != leader.term {
			return // still catching up
		}
		for member := range m.Members() {
			_, running := m.Sequence(member.Epoch)
			quiet := member.ID != n.id && min(time.Since(leader.since), time.Since(n.transport.Progress(member.ID).Heard)) > silenceLimit
			if _, configured := n.peer(member.ID); !configured {
				commands = append(commands, &fsm.ForgetMember{ID: member.ID})
			} else if quiet && running {
				commands = append(commands, &fsm.EndEpoch{Epoch: member.Epoch})
			}
			if quiet && !silent[member.ID] {
				n.log.Warn("a node is not answering; what its clients held is requeued", "node", member.Name)
			}
			silent[member.ID] = quiet
		}
	})
	if len(commands) > 0 {
		n.propose(fsm.ClusterEntry(commands...))
	}
}

// checkDisk keeps the cluster told whether this node's disk is low.
func (n *Node) checkDisk() {
	free, err := n.store.Free()
	if err != nil {
		return
	}
	limit := n.config.DiskFreeLimit
	if n.diskLow.Load() {
		limit += limit / 8 // so that it does not flap at the edge
	}
	low := free < max(limit, 1)
	if n.diskLow.Swap(low) != low {
		n.log.Warn("the disk alarm has changed; publishers are blocked while it is on", "on", low, "free_bytes", free, "limit_bytes", n.config.DiskFreeLimit)
	}
	s, reported := n.Session(), false
	n.View(func(m *fsm.Machine, _ int64) { reported = m.Member(n.id).DiskLow })
	if s != nil && reported != low {
		// Not from this goroutine, which must go on to resend if Append blocks.
		go func() {
			s.Append(fsm.MaxFraming, func(batch []byte) []byte { return fsm.AppendCommand(batch, 0, fsm.Caller{}, &fsm.ReportDisk{Low: low}) })
			s.Flush()
		}()
	}
}
