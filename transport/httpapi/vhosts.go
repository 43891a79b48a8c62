package httpapi

import (
	"cmp"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

func (s *Server) vhostRoutes() {
	s.route("GET /api/vhosts", management, listVhosts)
	s.route("GET /api/vhosts/{vhost}", management, getVhost)
	s.route("PUT /api/vhosts/{name}", administrator, putVhost)
	s.route("DELETE /api/vhosts/{name}", administrator, deleteVhost)
}

// VhostSettingsJSON is the body of a vhost's PUT.
type VhostSettingsJSON struct {
	Description string `json:"description"`
	Tags        Tags   `json:"tags"`
	// DefaultQueueType may be classic or quorum, which are the same.
	DefaultQueueType string `json:"default_queue_type,omitempty"`
	// Tracing and Protected cannot be turned on.
	Tracing   Flag `json:"tracing"`
	Protected Flag `json:"protected_from_deletion,omitzero"`
}

// unsupported says which setting cannot be honoured, if one cannot.
func (s *VhostSettingsJSON) unsupported(name string) *queue.Error {
	var setting string
	switch kind := s.DefaultQueueType; {
	case kind != "" && kind != "undefined" && kind != "classic" && kind != "quorum":
		setting = "default_queue_type " + kind
	case bool(s.Tracing):
		setting = "tracing"
	case bool(s.Protected):
		setting = "protected_from_deletion"
	default:
		return nil
	}
	return queue.PreconditionFailed.Errorf("vhost '%s' has %s, which is not supported", name, setting)
}

// VhostJSON is a virtual host, with the totals of the queues that the user sees.
type VhostJSON struct {
	Name string `json:"name"`
	VhostSettingsJSON
	QueueTotalsJSON
	MessageStats MessageStatsJSON  `json:"message_stats"`
	ClusterState map[string]string `json:"cluster_state"`
}

func (c *call) describeVhosts() (items []VhostJSON, _ *queue.Error) {
	sums, err := c.sumQueues()
	if err != nil {
		return nil, err
	}
	running := map[string]string{}
	c.broker.Node().View(func(m *fsm.Machine, _ int64) {
		for member := range m.Members() {
			if running[member.Name] = "stopped"; m.Serving(member) {
				running[member.Name] = "running"
			}
		}
		for v := range c.vhosts(m) {
			sum, settings := sums[v.Name], VhostSettingsJSON{Description: v.Description, Tags: v.Tags, DefaultQueueType: queueType}
			items = append(items, VhostJSON{v.Name, settings, sum.QueueTotalsJSON, describeTraffic(sum.counts, sum.rates), running})
		}
	})
	return items, nil
}

func listVhosts(c *call) *queue.Error {
	items, err := c.describeVhosts()
	if err != nil {
		return err
	}
	return respondList(c, items, func(v *VhostJSON) string { return v.Name })
}

func getVhost(c *call) *queue.Error {
	items, err := c.describeVhosts()
	if len(items) == 0 {
		return cmp.Or(err, queue.NotFound.Errorf("no vhost '%s'", c.name("vhost")))
	}
	return respond(c, items[0])
}

func putVhost(c *call) *queue.Error {
	var body VhostSettingsJSON
	if err := cmp.Or(decode(c, maxBodyBytes, &body), body.unsupported(c.name("name"))); err != nil {
		return err
	}
	return c.put(&fsm.PutVhost{VhostState: fsm.VhostState{Name: c.name("name"), Description: body.Description, Tags: body.Tags}})
}

func deleteVhost(c *call) *queue.Error { return c.changeAccess(&fsm.DeleteVhost{Name: c.name("name")}) }
