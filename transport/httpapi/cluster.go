package httpapi

import (
	"cmp"
	"context"
	"time"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

func (s *Server) clusterRoutes() {
	s.route("GET /api/cluster", management, getCluster)
	s.route("GET /api/cluster/verify", administrator, verifyCluster)
	s.route("DELETE /api/cluster/nodes/{id}", administrator, removeNode)
	s.route("POST /api/cluster/step-down", administrator, stepDown)
	s.route("GET /api/backup", administrator, getBackup)
}

// ClusterJSON is the body of GET /api/cluster.
type ClusterJSON struct {
	ID string `json:"id"`
	// Leader is empty while there is none.
	Leader string     `json:"leader"`
	Nodes  []NodeJSON `json:"nodes"`
}

// NodeJSON is one node of a cluster. One that is not alive has no figures.
type NodeJSON struct {
	ID           string `json:"id"`
	Address      string `json:"address"`
	Voter        bool   `json:"voter"`
	Alive        bool   `json:"alive"`
	AppliedIndex uint64 `json:"applied_index"`
	Term         uint64 `json:"term"`
	DiskFree     int64  `json:"disk_free"`
	DiskUsed     int64  `json:"disk_used"`
	DiskLow      bool   `json:"disk_low"`
	// Problem says why it does not serve, what damage awaits repair, or that it sees another cluster.
	Problem string `json:"problem,omitempty"`
}

// getCluster needs no majority: it is what an operator asks when there is none.
func getCluster(c *call) *queue.Error {
	node := c.broker.Node()
	body := ClusterJSON{ID: node.ClusterID(), Nodes: []NodeJSON{}}
	for _, answer := range node.Statuses(c.r.Context()) {
		p, status := answer.Peer, answer.Value
		if p.ID == node.Leader() {
			body.Leader = p.Name
		}
		body.Nodes = append(body.Nodes, NodeJSON{
			ID: p.Name, Address: p.Address, Voter: p.Voter, Alive: answer.Err == nil, AppliedIndex: status.AppliedIndex,
			Term: status.Term, DiskFree: status.DiskFree, DiskUsed: status.DiskUsed, DiskLow: status.DiskLow,
			Problem: cmp.Or(status.Problem, status.Rival),
		})
	}
	return respond(c, body)
}

func removeNode(c *call) *queue.Error {
	return c.noContent(c.broker.Node().Remove(c.r.Context(), c.name("id")))
}

func stepDown(c *call) *queue.Error { return c.noContent(c.broker.Node().StepDown(c.r.Context())) }

// VerifyJSON is the body of GET /api/cluster/verify. It is consistent only if
// every node has answered, and all alike.
type VerifyJSON struct {
	Index      uint64            `json:"index"`
	Consistent bool              `json:"consistent"`
	Digests    map[string]string `json:"digests"`
	Errors     map[string]string `json:"errors,omitempty"`
}

// verifyTimeout bounds hashing, which reads every queue's index.
const verifyTimeout = 2 * time.Minute

func verifyCluster(c *call) *queue.Error {
	reply, err := c.do(&fsm.Digest{})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), verifyTimeout)
	defer cancel()
	body := VerifyJSON{Index: reply.ID, Consistent: true, Digests: map[string]string{}, Errors: map[string]string{}}
	answers := c.broker.Node().Digests(ctx, reply.ID)
	for _, answer := range answers {
		if answer.Err != nil {
			body.Errors[answer.Peer.Name] = answer.Err.Error()
		} else {
			body.Digests[answer.Peer.Name] = answer.Value
		}
		body.Consistent = body.Consistent && answer.Err == nil && answer.Value == answers[0].Value
	}
	return respond(c, body)
}
