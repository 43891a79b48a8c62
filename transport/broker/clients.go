package broker

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/queue"
)

// Name is what operators call the connection. It is RabbitMQ's form.
func (c *Client) Name() string { return c.Remote + " -> " + c.Local }

// A ClientReport describes a connection, which may be another node's.
type ClientReport struct {
	Client
	Node, User, Vhost string
	Epoch             uint64
	OpenedMillis      int64
	ChannelCount      int
	Channels          []ChannelReport
}

// A ChannelReport describes a channel.
type ChannelReport struct {
	ID                          uint64
	Number, Prefetch, Consumers int
	Confirming, Transactional   bool
}

// A ClientQuery chooses connections. Each field that is set narrows it.
type ClientQuery struct {
	Name, User, Vhost string
	// Channels asks for the channels, and Modes for their settings too, which can
	// take as long as a channel's commands wait.
	Channels, Modes bool
	// Close closes the connections, for this reason.
	Close string
	// IDs means something only to one node.
	IDs map[uint64]bool
}

var clientService = peer.Service[ClientQuery, []ClientReport]("broker.clients")

// Clients returns the chosen connections of all nodes, by node and age, and the
// names of the nodes that did not answer.
func (b *Broker) Clients(ctx context.Context, query ClientQuery) (clients []ClientReport, silent []string) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	for _, answer := range cluster.AskAll(ctx, b.node, clientService, query) {
		if clients = append(clients, answer.Value...); answer.Err != nil {
			silent = append(silent, answer.Peer.Name)
		}
	}
	return clients, silent
}

// detailTimeout bounds the wait for details that an answer can do without.
const detailTimeout = time.Second

// ClientsWithIDs returns connections with their channels, asking only the
// members that have them. Those of a silent member are left out.
func (b *Broker) ClientsWithIDs(ctx context.Context, byMember map[string]map[uint64]bool) (clients []ClientReport) {
	ctx, cancel := context.WithTimeout(ctx, detailTimeout)
	defer cancel()
	var asking sync.WaitGroup
	var mu sync.Mutex
	for member, ids := range byMember {
		asking.Go(func() {
			found, _ := clientService.Call(ctx, b.node.Network(), b.node.Locate(member), ClientQuery{Channels: true, IDs: ids})
			mu.Lock()
			defer mu.Unlock()
			clients = append(clients, found...)
		})
	}
	asking.Wait()
	return clients
}

func (q *ClientQuery) chooses(c *Connection) bool {
	return (q.IDs == nil || q.IDs[c.ID]) && (q.User == "" || q.User == c.Identity.Name) &&
		(q.Vhost == "" || q.Vhost == c.Vhost()) && (q.Name == "" || q.Name == c.Client.Name())
}

func (b *Broker) reportClients(query ClientQuery) (reports []ClientReport, _ error) {
	connections := slices.DeleteFunc(b.Connections(), func(c *Connection) bool { return !query.chooses(c) })
	slices.SortFunc(connections, func(a, b *Connection) int { return cmp.Compare(a.ID, b.ID) })
	for _, c := range connections {
		channels := c.Channels()
		report := ClientReport{c.Client, b.node.Name(), c.Identity.Name, c.Vhost(), c.session.Epoch, c.Opened.UnixMilli(), len(channels), nil}
		for i := 0; i < len(channels) && query.Channels; i++ {
			ch := channels[i]
			described := ChannelReport{ID: ch.ID, Number: ch.Number, Consumers: len(ch.Consumers())}
			if query.Modes {
				described.Confirming, described.Transactional, described.Prefetch = ch.Mode()
			}
			report.Channels = append(report.Channels, described)
		}
		slices.SortFunc(report.Channels, func(a, b ChannelReport) int { return a.Number - b.Number })
		if reports = append(reports, report); query.Close != "" {
			c.Abort(queue.ConnectionForced.Errorf("%s", query.Close))
		}
	}
	return reports, nil
}
