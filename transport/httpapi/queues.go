package httpapi

import (
	"iter"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/transport/broker"
)

func (s *Server) queueRoutes() {
	s.route("GET /api/queues", management, listQueues)
	s.route("GET /api/queues/{vhost}", management, listQueues)
	s.route("GET /api/queues/{vhost}/{name}", management, getQueue)
	s.route("PUT /api/queues/{vhost}/{name}", management, putQueue)
	s.route("DELETE /api/queues/{vhost}/{name}", management, deleteQueue)
	s.route("DELETE /api/queues/{vhost}/{name}/contents", management, purgeQueue)
}

// queueType is what RabbitMQ calls a queue that Raft replicates, as every one is here.
const queueType = "quorum"

// QueueJSON is a queue as RabbitMQ describes one, with Sluice's own fields after. Its counts are exact.
type QueueJSON struct {
	Name       string      `json:"name"`
	Vhost      string      `json:"vhost"`
	Type       string      `json:"type"`
	State      string      `json:"state"`
	Durable    bool        `json:"durable"`
	AutoDelete bool        `json:"auto_delete"`
	Exclusive  bool        `json:"exclusive"`
	Arguments  field.Table `json:"arguments"`
	Consumers  int         `json:"consumers"`
	// Node is the cluster's leader. Every node has every queue.
	Node string `json:"node"`
	// ConsumerDetails is given for one queue, and not in a list.
	ConsumerDetails []ConsumerJSON `json:"consumer_details,omitzero"`

	Policy         string `json:"policy,omitempty"`
	OperatorPolicy string `json:"operator_policy,omitempty"`
	// EffectivePolicyDefinition holds those keys of the two that are in force.
	EffectivePolicyDefinition field.Table `json:"effective_policy_definition,omitempty"`

	Messages                   int64 `json:"messages"`
	MessagesReady              int64 `json:"messages_ready"`
	MessagesUnacknowledged     int64 `json:"messages_unacknowledged"`
	MessageBytes               int64 `json:"message_bytes"`
	MessageBytesReady          int64 `json:"message_bytes_ready"`
	MessageBytesUnacknowledged int64 `json:"message_bytes_unacknowledged"`

	MessageStats MessageStatsJSON `json:"message_stats"`

	QueueID         uint64 `json:"queue_id"`
	Start           uint64 `json:"start"`
	End             uint64 `json:"end"`
	MessagesDelayed int64  `json:"messages_delayed"`
	Browsers        int    `json:"browsers"`
	Paused          bool   `json:"paused"`
	// DeleteInMillis counts down to the deletion of an idle queue.
	DeleteInMillis *int64 `json:"delete_in_ms,omitempty"`
	// Dropped counts by reason the messages that left without an acknowledgement.
	Dropped map[string]uint64 `json:"dropped,omitempty"`
	Refused uint64            `json:"refused"`
	// Topic names the exchange whose backlog or history the queue is.
	Topic string `json:"topic,omitempty"`
	// Limit is absent from an unbounded queue.
	Limit *LimitJSON `json:"limit,omitempty"`
}

// LimitJSON is a queue's bounds, whether its arguments or a policy set them.
type LimitJSON struct {
	Messages *int64 `json:"messages,omitempty"`
	Bytes    *int64 `json:"bytes,omitempty"`
	// Rejects is set if a full queue refuses publishes, and not if it drops its oldest messages.
	Rejects bool `json:"rejects"`
	// Fullness is the share used of the nearer bound.
	Fullness float64 `json:"fullness"`
}

func describeLimit(q *fsm.Queue) *LimitJSON {
	limit := &q.Options().Limit
	share, bounded := limit.Fullness(&q.Totals)
	if !bounded {
		return nil
	}
	bound := func(n int64) *int64 {
		if n == queue.None {
			return nil
		}
		return &n
	}
	return &LimitJSON{bound(limit.Count), bound(limit.Bytes), limit.Policy != queue.DropHead, share}
}

// A queueDescriber holds what describing a queue needs from outside the state.
type queueDescriber struct {
	rates  broker.Rates
	leader string
}

func (c *call) queueDescriber() queueDescriber {
	d := queueDescriber{rates: c.broker.Rates()}
	node := c.broker.Node()
	for _, p := range node.Peers() {
		if p.ID == node.Leader() {
			d.leader = p.Name
		}
	}
	return d
}

func (d queueDescriber) describe(m *fsm.Machine, q *fsm.Queue, now int64) QueueJSON {
	body := QueueJSON{
		Name: q.Name, Vhost: q.Vhost().Name, Type: queueType, State: "running",
		Durable: q.Durable, AutoDelete: q.AutoDelete, Exclusive: q.Exclusive, Arguments: q.Arguments, Consumers: len(q.Consumers()),
		Messages: q.Live.Count, MessagesReady: q.Ready.Count, MessagesUnacknowledged: q.Unacked.Count,
		MessageBytes: q.Live.BodyBytes, MessageBytesReady: q.Ready.BodyBytes, MessageBytesUnacknowledged: q.Unacked.BodyBytes,
		QueueID: q.ID, Start: q.Start(), End: q.End, MessagesDelayed: q.Delayed().Count, Browsers: len(q.Browsers()),
		Limit:  describeLimit(q),
		Paused: q.Paused, Refused: q.Stats.Refused, Node: d.leader, MessageStats: describeTraffic(broker.TrafficOf(&q.Stats), d.rates[q.ID]),
	}
	if rule := q.Rule(); rule != nil {
		body.Policy, body.OperatorPolicy, body.EffectivePolicyDefinition = rule.Policy, rule.OperatorPolicy, rule.InForce
	}
	if x := q.Exchange(); x != nil {
		body.Topic = x.Name
	}
	if at, _ := m.Deletion(q); at != 0 {
		body.DeleteInMillis = new(max(0, at-now))
	}
	for reason, count := range q.Stats.Dropped {
		if count > 0 {
			if body.Dropped == nil {
				body.Dropped = map[string]uint64{}
			}
			body.Dropped[queue.Reason(reason).String()] = count
		}
	}
	return body
}

func listQueues(c *call) *queue.Error {
	queues, err := c.sortedQueues()
	if err != nil {
		return err
	}
	d := c.queueDescriber()
	return listing[*fsm.Queue, QueueJSON]{
		keys: queues, name: func(q *fsm.Queue) string { return q.Name },
		describe: func(some []*fsm.Queue) iter.Seq2[*fsm.Queue, *QueueJSON] { return viewQueues(c, some, d.describe) },
	}.respond(c)
}

func getQueue(c *call) *queue.Error {
	d := c.queueDescriber()
	var body QueueJSON
	if err := c.read(func(m *fsm.Machine, now int64) *queue.Error {
		q, err := c.visibleQueue(m, c.name("name"))
		if err == nil {
			body = d.describe(m, q, now)
			body.ConsumerDetails = describeConsumers(m, q, now)
		}
		return err
	}); err != nil {
		return err
	}
	if c.r.URL.Query().Get("consistency") != "local" {
		c.addChannelDetails(body.ConsumerDetails)
	}
	return respond(c, body)
}

// QueueSettingsJSON is the body of a queue's PUT.
type QueueSettingsJSON struct {
	Durable    Flag        `json:"durable"`
	AutoDelete Flag        `json:"auto_delete"`
	Exclusive  Flag        `json:"exclusive,omitzero"`
	Arguments  field.Table `json:"arguments"`
}

func (s *QueueSettingsJSON) definition(name string) fsm.Definition {
	return fsm.Definition{Name: name, Durable: bool(s.Durable), AutoDelete: bool(s.AutoDelete), Exclusive: bool(s.Exclusive), Arguments: s.Arguments}
}

func putQueue(c *call) *queue.Error {
	var body QueueSettingsJSON
	if err := decode(c, maxBodyBytes, &body); err != nil {
		return err
	}
	return c.put(&fsm.DeclareQueue{Definition: body.definition(c.name("name"))})
}

func deleteQueue(c *call) *queue.Error {
	name := c.name("name")
	return c.remove(&fsm.DeleteQueue{Name: name, IfEmpty: c.condition("if-empty"), IfUnused: c.condition("if-unused")}, "queue", name)
}

func purgeQueue(c *call) *queue.Error { return c.put(&fsm.PurgeQueue{Name: c.name("name")}) }
