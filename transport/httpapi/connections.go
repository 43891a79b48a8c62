package httpapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/transport/broker"
)

func (s *Server) connectionRoutes() {
	s.route("GET /api/connections", management, listConnections)
	s.route("GET /api/vhosts/{vhost}/connections", management, listConnections)
	s.route("GET /api/connections/{connection}", management, getConnection)
	s.route("DELETE /api/connections/{connection}", management, closeConnections)
	s.route("GET /api/connections/username/{user}", management, listConnections)
	s.route("DELETE /api/connections/username/{user}", management, closeConnections)
	// ServeMux cannot tell {connection}/channels from username/{user}.
	s.route("GET /api/connections/{connection}/{part}", management, listChannels)
	s.route("GET /api/channels", management, listChannels)
	s.route("GET /api/vhosts/{vhost}/channels", management, listChannels)
	s.route("GET /api/channels/{channel}", management, getChannel)
}

// ConnectionJSON is a client's connection to any node.
type ConnectionJSON struct {
	Name             string      `json:"name"`
	Node             string      `json:"node"`
	Vhost            string      `json:"vhost"`
	User             string      `json:"user"`
	Type             string      `json:"type"`
	State            string      `json:"state"`
	Protocol         string      `json:"protocol"`
	AuthMechanism    string      `json:"auth_mechanism"`
	Host             string      `json:"host"`
	Port             int         `json:"port"`
	PeerHost         string      `json:"peer_host"`
	PeerPort         int         `json:"peer_port"`
	SSL              bool        `json:"ssl"`
	Channels         int         `json:"channels"`
	ChannelMax       int         `json:"channel_max"`
	FrameMax         int         `json:"frame_max"`
	Timeout          int         `json:"timeout"`
	ConnectedAt      int64       `json:"connected_at"`
	UserProvidedName string      `json:"user_provided_name,omitempty"`
	ClientProperties field.Table `json:"client_properties"`
}

func (c *call) describeConnection(r *broker.ClientReport) ConnectionJSON {
	body := ConnectionJSON{
		Name: r.Name(), Node: r.Node, Vhost: r.Vhost, User: r.User, Type: "network", State: "running", Protocol: r.Protocol,
		AuthMechanism: r.Mechanism, SSL: r.TLS, Channels: r.ChannelCount, ChannelMax: r.MaxChannels, FrameMax: r.FrameMax,
		Timeout: int(r.Heartbeat.Seconds()), ConnectedAt: r.OpenedMillis, ClientProperties: r.Properties,
	}
	body.Host, body.Port = splitAddress(r.Local)
	body.PeerHost, body.PeerPort = splitAddress(r.Remote)
	body.UserProvidedName, _ = r.Properties.Get("connection_name").Text()
	if c.broker.Blocked() != "" {
		body.State = "blocking"
	}
	return body
}

// clients narrows the query by the path, and to the user's own connections
// unless the user has the role, and returns what it finds.
func (c *call) clients(query broker.ClientQuery, all role) (clients []broker.ClientReport, silent []string, err *queue.Error) {
	query.Name, query.User, query.Vhost = cmp.Or(query.Name, c.name("connection")), c.name("user"), c.name("vhost")
	if !all.heldBy(c.user) {
		if query.User = cmp.Or(query.User, c.user.Name); query.User != c.user.Name {
			return nil, nil, all.refusal(c.user)
		}
	}
	if query.Vhost != "" {
		if err := c.catchUp(); err != nil {
			return nil, nil, err
		}
	}
	clients, silent = c.broker.Clients(c.r.Context(), query)
	if query.Name != "" && len(clients) == 0 {
		err = queue.NotFound.Errorf("no connection '%s'", query.Name)
	}
	return clients, silent, err
}

func listConnections(c *call) *queue.Error {
	clients, _, err := c.clients(broker.ClientQuery{}, monitoring)
	if err != nil {
		return err
	}
	items := make([]ConnectionJSON, len(clients))
	for i := range clients {
		items[i] = c.describeConnection(&clients[i])
	}
	return respondList(c, items, func(item *ConnectionJSON) string { return item.Name })
}

func getConnection(c *call) *queue.Error {
	clients, _, err := c.clients(broker.ClientQuery{}, monitoring)
	if err != nil {
		return err
	}
	return respond(c, c.describeConnection(&clients[0]))
}

func closeConnections(c *call) *queue.Error {
	reason := cmp.Or(c.r.Header.Get("X-Reason"), "Closed via the management API")
	clients, silent, err := c.clients(broker.ClientQuery{Close: reason}, administrator)
	if found := c.name("connection") != "" && len(clients) > 0; !found && len(silent) > 0 {
		return queue.ConnectionForced.Errorf("no answer from %s, where such a connection may still be open", strings.Join(silent, ", "))
	}
	return c.noContent(err)
}

// ChannelJSON is a channel of a client's connection.
type ChannelJSON struct {
	Name                   string                `json:"name"`
	Number                 int                   `json:"number"`
	Node                   string                `json:"node"`
	Vhost                  string                `json:"vhost"`
	User                   string                `json:"user"`
	State                  string                `json:"state"`
	Confirm                bool                  `json:"confirm"`
	Transactional          bool                  `json:"transactional"`
	PrefetchCount          int                   `json:"prefetch_count"`
	ConsumerCount          int                   `json:"consumer_count"`
	MessagesUnacknowledged int                   `json:"messages_unacknowledged"`
	ConnectionDetails      ConnectionDetailsJSON `json:"connection_details"`
}

// ConnectionDetailsJSON names a channel's connection.
type ConnectionDetailsJSON struct {
	Name     string `json:"name"`
	PeerHost string `json:"peer_host"`
	PeerPort int    `json:"peer_port"`
}

func channelName(connection string, number int) string {
	return fmt.Sprintf("%s (%d)", connection, number)
}

func (c *call) channels(connection string) (items []ChannelJSON, _ *queue.Error) {
	clients, _, err := c.clients(broker.ClientQuery{Name: connection, Channels: true, Modes: true}, monitoring)
	if err != nil {
		return nil, err
	}
	if err := c.catchUp(); err != nil {
		return nil, err
	}
	for _, r := range clients {
		details := ConnectionDetailsJSON{Name: r.Name()}
		details.PeerHost, details.PeerPort = splitAddress(r.Remote)
		c.broker.Node().View(func(m *fsm.Machine, _ int64) {
			for _, ch := range r.Channels {
				items = append(items, ChannelJSON{
					channelName(details.Name, ch.Number), ch.Number, r.Node, r.Vhost, r.User, "running",
					ch.Confirming, ch.Transactional, ch.Prefetch, ch.Consumers, m.Unacked(r.Epoch, ch.ID), details,
				})
			}
		})
	}
	return items, nil
}

func listChannels(c *call) *queue.Error {
	if part := c.name("part"); part != "" && part != "channels" {
		return queue.NotFound.Errorf("a connection has no '%s'", part)
	}
	items, err := c.channels("")
	if err != nil {
		return err
	}
	return respondList(c, items, func(item *ChannelJSON) string { return item.Name })
}

func getChannel(c *call) *queue.Error {
	name := c.name("channel")
	connection, _, _ := strings.Cut(name, " (")
	items, err := c.channels(connection)
	if i := slices.IndexFunc(items, func(item ChannelJSON) bool { return item.Name == name }); i >= 0 {
		return respond(c, items[i])
	}
	return cmp.Or(err, queue.NotFound.Errorf("no channel '%s'", name))
}
