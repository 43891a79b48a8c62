package httpapi

import (
	"net/netip"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

func (s *Server) overviewRoutes() {
	s.route("GET /api/overview", management, getOverview)
	s.route("GET /api/whoami", anyUser, getWhoami)
}

const productName = "Sluice"

// followedVersion is the RabbitMQ whose API this one follows. Tools choose features by it.
const followedVersion = "4.2.0"

// OverviewJSON is the body of GET /api/overview. Its totals cover what the user sees.
type OverviewJSON struct {
	ProductName       string `json:"product_name"`
	ProductVersion    string `json:"product_version"`
	RabbitMQVersion   string `json:"rabbitmq_version"`
	ManagementVersion string `json:"management_version"`
	ClusterName       string `json:"cluster_name"`
	// Node is the one that answers.
	Node             string             `json:"node"`
	RatesMode        string             `json:"rates_mode"`
	DefaultQueueType string             `json:"default_queue_type"`
	ExchangeTypes    []ExchangeTypeJSON `json:"exchange_types"`
	MessageStats     MessageStatsJSON   `json:"message_stats"`
	QueueTotals      QueueTotalsJSON    `json:"queue_totals"`
	ObjectTotals     ObjectTotalsJSON   `json:"object_totals"`
	Listeners        []ListenerJSON     `json:"listeners"`
	// Blocked says why publishers must wait, if they must.
	Blocked string `json:"blocked,omitempty"`
}

// ExchangeTypeJSON is a type of exchange.
type ExchangeTypeJSON struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Enabled     bool   `json:"enabled"`
}

var exchangeTypes = []ExchangeTypeJSON{
	{queue.Direct, "Routes by equal routing key", true},
	{queue.Fanout, "Routes to every binding", true},
	{queue.HeadersType, "Routes by headers", true},
	{queue.Topic, "Routes by routing key pattern", true},
	{queue.ConsistentHash, "Spreads messages over its bindings by hash", true},
	{queue.DelayedMessage, "Routes as its x-delayed-type says", true},
}

// ObjectTotalsJSON counts things.
type ObjectTotalsJSON struct {
	Connections int `json:"connections"`
	Channels    int `json:"channels"`
	Exchanges   int `json:"exchanges"`
	Queues      int `json:"queues"`
	Consumers   int `json:"consumers"`
}

// ListenerJSON is an address on which a node serves clients. Its protocol is
// amqp, amqp/ssl, http, https, console or console/ssl.
type ListenerJSON struct {
	Node      string `json:"node"`
	Protocol  string `json:"protocol"`
	IPAddress string `json:"ip_address"`
	Port      int    `json:"port"`
	TLS       bool   `json:"tls"`
}

func splitAddress(address string) (host string, port int) {
	parsed, _ := netip.ParseAddrPort(address) // it is a socket's
	return parsed.Addr().String(), int(parsed.Port())
}

func describeListeners(node string, listeners []broker.Listener) (described []ListenerJSON) {
	for _, l := range listeners {
		host, port := splitAddress(l.Address)
		described = append(described, ListenerJSON{node, l.Protocol, host, port, l.TLS})
	}
	return described
}

// seesClient reports whether the user may look at a connection.
func (c *call) seesClient(user string) bool { return user == c.user.Name || monitoring.heldBy(c.user) }

func getOverview(c *call) *queue.Error {
	b := c.broker
	body := OverviewJSON{
		ProductName: productName, ProductVersion: b.Version, RabbitMQVersion: followedVersion, ManagementVersion: followedVersion,
		ClusterName: b.ClusterName(), Node: b.Node().Name(), RatesMode: "basic", DefaultQueueType: queueType,
		ExchangeTypes: exchangeTypes, Blocked: b.Blocked(), Listeners: []ListenerJSON{},
	}
	byVhost, err := c.sumQueues()
	if err != nil {
		return err
	}
	var sum totals
	for _, one := range byVhost {
		sum.add(&one)
	}
	b.Node().View(func(m *fsm.Machine, _ int64) {
		for v := range c.vhosts(m) {
			body.ObjectTotals.Exchanges += v.ExchangeCount()
		}
		if monitoring.heldBy(c.user) { // these include the queues that have gone
			sum.counts, sum.rates = broker.TrafficOf(&m.Stats), b.Rates()[broker.AllQueues]
		}
	})
	body.QueueTotals, body.MessageStats = sum.QueueTotalsJSON, describeTraffic(sum.counts, sum.rates)
	body.ObjectTotals.Queues, body.ObjectTotals.Consumers = sum.queues, sum.consumers
	for _, answer := range b.Reports(c.r.Context()) {
		body.Listeners = append(body.Listeners, describeListeners(answer.Peer.Name, answer.Value.Listeners)...)
		for _, count := range answer.Value.Clients {
			if c.seesClient(count.User) {
				body.ObjectTotals.Connections += count.Connections
				body.ObjectTotals.Channels += count.Channels
			}
		}
	}
	return respond(c, body)
}

// WhoamiJSON is the body of GET /api/whoami.
type WhoamiJSON struct {
	Name string `json:"name"`
	Tags Tags   `json:"tags"`
}

func getWhoami(c *call) *queue.Error { return respond(c, WhoamiJSON{c.user.Name, c.user.Tags()}) }
