package httpapi

import (
	"strconv"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

func (s *Server) nodeRoutes() {
	s.route("GET /api/nodes", monitoring, listNodes)
	s.route("GET /api/nodes/{name}", monitoring, getNode)
	s.route("GET /api/cluster-name", management, getClusterName)
	s.route("PUT /api/cluster-name", administrator, putClusterName)
}

// ProcessJSON is a node as RabbitMQ describes one. One that is not running has no figures.
type ProcessJSON struct {
	Name          string   `json:"name"`
	Type          string   `json:"type"`
	Running       bool     `json:"running"`
	OSPID         string   `json:"os_pid,omitempty"`
	UptimeMillis  int64    `json:"uptime"`
	Processors    int      `json:"processors"`
	ProcUsed      int      `json:"proc_used"`
	MemUsed       uint64   `json:"mem_used"`
	MemAlarm      bool     `json:"mem_alarm"`
	DiskFree      int64    `json:"disk_free"`
	DiskFreeAlarm bool     `json:"disk_free_alarm"`
	Partitions    []string `json:"partitions"`

	ProductVersion string `json:"product_version"`
	DiskUsed       int64  `json:"disk_used"`
}

func describeProcess(answer cluster.Answer[broker.NodeReport]) ProcessJSON {
	r := answer.Value
	body := ProcessJSON{
		Name: answer.Peer.Name, Type: "disc", Running: answer.Err == nil, UptimeMillis: r.Uptime.Milliseconds(), Processors: r.Processors,
		ProcUsed: r.Goroutines, MemUsed: r.Memory, DiskFree: r.Status.DiskFree, DiskFreeAlarm: r.Status.DiskLow, Partitions: []string{},
		ProductVersion: r.Version, DiskUsed: r.Status.DiskUsed,
	}
	if body.Running {
		body.OSPID = strconv.Itoa(r.PID)
	}
	return body
}

func listNodes(c *call) *queue.Error {
	var items []ProcessJSON
	for _, answer := range c.broker.Reports(c.r.Context()) {
		items = append(items, describeProcess(answer))
	}
	return respondList(c, items, func(item *ProcessJSON) string { return item.Name })
}

func getNode(c *call) *queue.Error {
	for _, answer := range c.broker.Reports(c.r.Context()) {
		if answer.Peer.Name == c.name("name") {
			return respond(c, describeProcess(answer))
		}
	}
	return queue.NotFound.Errorf("no node '%s'", c.name("name"))
}

type clusterNameJSON struct {
	Name string `json:"name"`
}

func getClusterName(c *call) *queue.Error {
	return respondRead(c, func(*fsm.Machine, int64) (clusterNameJSON, *queue.Error) {
		return clusterNameJSON{c.broker.ClusterName()}, nil
	})
}

func putClusterName(c *call) *queue.Error {
	var body clusterNameJSON
	if err := decode(c, maxBodyBytes, &body); err != nil {
		return err
	}
	return c.put(&fsm.NameCluster{Name: body.Name})
}
