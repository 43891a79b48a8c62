package metrics

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/transport/broker"
)

var (
	ready     = describe("ready", "Whether this node is a caught-up voter that can commit, as /readyz says.")
	hasLeader = describe("has_leader", "Whether this node knows of a leader.")

	info         = describe("info", "The node's name, its cluster's identity and its version.", "node", "cluster_id", "version")
	isLeader     = describe("is_leader", "Whether this node is the leader.")
	elections    = describe("elections_total", "Times that this node has learnt of a leader.")
	term         = describe("raft_term", "The current Raft term.")
	appliedIndex = describe("raft_applied_index", "The last log entry that this node has applied.")
	lastIndex    = describe("raft_last_index", "The last entry in this node's log.")
	commitTime   = describe("commit_duration_seconds", "Time from sending a batch of this node's commands to applying it.")
	fsyncTime    = describe("fsync_duration_seconds", "Time that a sync of the log takes.")
	diskUsed     = describe("disk_used_bytes", "Size of the files that hold the log and the messages.")
	diskFree     = describe("disk_free_bytes", "Free space where the data directory is.")
	diskLow      = describe("disk_low", "Whether this node's free space is below disk-free-limit.")
	blocked      = describe("publishers_blocked", "Whether publishers are blocked because some voter's disk is low.")
	connections  = describe("connections", "Client connections to this node.")
	channels     = describe("channels", "Open channels on this node's connections.")

	memberUp    = describe("member_up", "Whether a member answered this node during the scrape.", "member")
	memberVoter = describe("member_voter", "Whether a member votes.", "member")
	memberLag   = describe("member_lag_entries", "Log entries by which a member trails the one that has applied most.", "member")
)

func (s scrape) readiness(n *cluster.Node) {
	s.flag(ready, n.Ready())
	s.flag(hasLeader, n.Leader() != "")
}

func (s scrape) node(b *broker.Broker) {
	n := b.Node()
	status, stats := n.Status(), n.Stats()
	s.gauge(info, 1, n.Name(), status.Cluster, b.Version)
	s.flag(isLeader, n.Leader() == n.ID())
	s.counter(elections, stats.Elections.Load())
	s.gauge(term, float64(status.Term))
	s.gauge(appliedIndex, float64(status.AppliedIndex))
	s.gauge(lastIndex, float64(status.LastIndex))
	s.histogram(commitTime, &stats.Commit)
	s.histogram(fsyncTime, &stats.Fsync)
	s.gauge(diskUsed, float64(status.DiskUsed))
	s.gauge(diskFree, float64(status.DiskFree))
	s.flag(diskLow, status.DiskLow)
	s.flag(blocked, b.Blocked() != "")

	open, opened := b.Connections(), 0
	for _, c := range open {
		opened += len(c.Channels())
	}
	s.gauge(connections, float64(len(open)))
	s.gauge(channels, float64(opened))
}

// members asks all at once. Comparing the indexes of separate scrapes would
// show the time between those as lag.
func (s scrape) members(n *cluster.Node) {
	answers := n.Statuses(context.Background())
	var furthest uint64
	for _, answer := range answers {
		furthest = max(furthest, answer.Value.AppliedIndex)
	}
	for _, answer := range answers {
		name := answer.Peer.Name
		s.flag(memberUp, answer.Err == nil, name)
		s.flag(memberVoter, answer.Peer.Voter, name)
		if answer.Err == nil {
			s.gauge(memberLag, float64(furthest-answer.Value.AppliedIndex), name)
		}
	}
}

func (s scrape) histogram(d *prometheus.Desc, h *cluster.Histogram) {
	var count uint64
	buckets := map[float64]uint64{}
	for i := range h.Buckets {
		if count += h.Buckets[i].Load(); i < len(h.Buckets)-1 {
			buckets[(cluster.HistogramBase << i).Seconds()] = count
		}
	}
	s <- prometheus.MustNewConstHistogram(d, count, float64(h.Sum.Load())/1e9, buckets)
}
