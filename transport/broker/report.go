package broker

import (
	"context"
	"os"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/cluster/peer"
)

// A Listener is an address on which a node serves clients.
type Listener struct {
	// Protocol is RabbitMQ's name for it, such as "amqp", "amqp/ssl" or "https".
	Protocol, Address string
	TLS               bool
}

// A NodeReport is what a node says of its process.
type NodeReport struct {
	Version         string
	Listeners       []Listener
	Uptime          time.Duration
	PID, Processors int
	Goroutines      int
	// Memory is what the process has from the operating system and has not given back.
	Memory  uint64
	Status  cluster.Status
	Clients []ClientCount
}

// A ClientCount counts what one user has open in one vhost.
type ClientCount struct {
	User, Vhost           string
	Connections, Channels int
}

var (
	reportService = peer.Service[struct{}, NodeReport]("broker.report")
	started       = time.Now()
)

// reportTimeout is how long a node may take to answer before it is left out.
const reportTimeout = 2 * time.Second

// Reports asks every node for its own.
func (b *Broker) Reports(ctx context.Context) []cluster.Answer[NodeReport] {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	return cluster.AskAll(ctx, b.node, reportService, struct{}{})
}

func (b *Broker) servePeers() {
	reportService.Handle(b.node.Network(), b.report)
	clientService.Handle(b.node.Network(), b.reportClients)
	accessService.Handle(b.node.Network(), b.awaitAccess)
}

func (b *Broker) report(struct{}) (NodeReport, error) {
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(memory)
	report := NodeReport{
		Version: b.Version, Listeners: b.Listeners, Uptime: time.Since(started), PID: os.Getpid(), Processors: runtime.GOMAXPROCS(0),
		Goroutines: runtime.NumGoroutine(), Memory: memory[0].Value.Uint64() - memory[1].Value.Uint64(), Status: b.node.Status(),
	}
	places := map[ClientCount]int{}
	for _, c := range b.Connections() {
		key := ClientCount{User: c.Identity.Name, Vhost: c.Vhost()}
		if _, seen := places[key]; !seen {
			places[key], report.Clients = len(report.Clients), append(report.Clients, key)
		}
		count := &report.Clients[places[key]]
		count.Connections++
		count.Channels += len(c.Channels())
	}
	return report, nil
}
