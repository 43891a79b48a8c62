package httpapi

import (
	"slices"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

func (s *Server) consumerRoutes() {
	s.route("GET /api/consumers", management, listConsumers)
	s.route("GET /api/consumers/{vhost}", management, listConsumers)
}

// ConsumerJSON is a consumer, or a browser, which has x-filter-no-consume among its arguments.
type ConsumerJSON struct {
	ConsumerTag    string             `json:"consumer_tag"`
	Queue          QueueNameJSON      `json:"queue"`
	ChannelDetails ChannelDetailsJSON `json:"channel_details"`
	AckRequired    bool               `json:"ack_required"`
	Exclusive      bool               `json:"exclusive"`
	PrefetchCount  int                `json:"prefetch_count"`
	Active         bool               `json:"active"`
	// ActivityStatus is "up", or "single_active" or "waiting" where one consumer is active at a time.
	ActivityStatus         string      `json:"activity_status"`
	Arguments              field.Table `json:"arguments"`
	MessagesUnacknowledged int         `json:"messages_unacknowledged"`

	member     string
	connection uint64
	channel    channelAddress
}

type channelAddress struct{ epoch, id uint64 }

// QueueNameJSON names a queue.
type QueueNameJSON struct {
	Name  string `json:"name"`
	Vhost string `json:"vhost"`
}

// ChannelDetailsJSON names a consumer's channel. If that one's node is silent, it has only Node.
type ChannelDetailsJSON struct {
	Name           string `json:"name"`
	Number         int    `json:"number"`
	ConnectionName string `json:"connection_name"`
	Node           string `json:"node"`
	User           string `json:"user"`
	PeerHost       string `json:"peer_host"`
	PeerPort       int    `json:"peer_port"`
}

func describeConsumers(m *fsm.Machine, q *fsm.Queue, _ int64) []ConsumerJSON {
	items := []ConsumerJSON{}
	for _, consumer := range slices.Concat(q.Consumers(), q.Browsers()) {
		item := ConsumerJSON{
			ConsumerTag: consumer.Tag, Queue: QueueNameJSON{q.Name, q.Vhost().Name}, AckRequired: !consumer.NoAck, Exclusive: consumer.Exclusive,
			PrefetchCount: consumer.Prefetch, Active: true, ActivityStatus: "up", Arguments: consumerArguments(&consumer.Consume),
			MessagesUnacknowledged: consumer.Unacked, connection: consumer.Connection,
		}
		item.member, item.channel.epoch, item.channel.id = consumer.Address()
		item.ChannelDetails.Node = m.Member(item.member).Name
		if q.Options().SingleActiveConsumer && consumer.Browse == nil {
			if item.Active, item.ActivityStatus = q.Active == consumer.Serial, "waiting"; item.Active {
				item.ActivityStatus = "single_active"
			}
		}
		items = append(items, item)
	}
	return items
}

func consumerArguments(c *fsm.Consume) (arguments field.Table) {
	if c.Priority != 0 {
		arguments = arguments.Append("x-priority", field.Int(c.Priority))
	}
	if c.Timeout != 0 {
		arguments = arguments.Append("x-consumer-timeout", field.Int(c.Timeout))
	}
	if c.Selector != "" {
		arguments = arguments.Append("x-filter-jms-selector", field.String(c.Selector))
	}
	if c.Browse != nil {
		arguments = arguments.Append("x-filter-no-consume", field.Bool(true))
	}
	return arguments
}

// addChannelDetails fills in what only the consumers' own nodes know.
func (c *call) addChannelDetails(consumers []ConsumerJSON) {
	wanted := map[string]map[uint64]bool{}
	for _, consumer := range consumers {
		if wanted[consumer.member] == nil {
			wanted[consumer.member] = map[uint64]bool{}
		}
		wanted[consumer.member][consumer.connection] = true
	}
	details := map[channelAddress]ChannelDetailsJSON{}
	for _, r := range c.broker.ClientsWithIDs(c.r.Context(), wanted) {
		host, port := splitAddress(r.Remote)
		for _, ch := range r.Channels {
			details[channelAddress{r.Epoch, ch.ID}] = ChannelDetailsJSON{channelName(r.Name(), ch.Number), ch.Number, r.Name(), r.Node, r.User, host, port}
		}
	}
	for i := range consumers {
		if found, ok := details[consumers[i].channel]; ok {
			consumers[i].ChannelDetails = found
		}
	}
}

func listConsumers(c *call) *queue.Error {
	queues, err := c.sortedQueues()
	if err != nil {
		return err
	}
	var items []ConsumerJSON
	for _, consumers := range viewQueues(c, queues, describeConsumers) {
		items = append(items, *consumers...)
	}
	c.addChannelDetails(items)
	return respondList(c, items, func(item *ConsumerJSON) string { return item.ConsumerTag })
}
