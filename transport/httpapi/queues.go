package httpapi

import (
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

func (s *Server) queueRoutes() {
	s.route("GET /api/queues/{vhost}/{name}", management, getQueue)
}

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

	Messages                   int64 `json:"messages"`
	MessagesReady              int64 `json:"messages_ready"`
	MessagesUnacknowledged     int64 `json:"messages_unacknowledged"`
	MessageBytes               int64 `json:"message_bytes"`
	MessageBytesReady          int64 `json:"message_bytes_ready"`
	MessageBytesUnacknowledged int64 `json:"message_bytes_unacknowledged"`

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
}

func describeQueue(m *fsm.Machine, q *fsm.Queue, now int64) QueueJSON {
	body := QueueJSON{
		Name: q.Name, Vhost: q.Vhost().Name, Type: "quorum", State: "running",
		Durable: q.Durable, AutoDelete: q.AutoDelete, Exclusive: q.Exclusive, Arguments: q.Arguments, Consumers: len(q.Consumers()),
		Messages: q.Live.Count, MessagesReady: q.Ready.Count, MessagesUnacknowledged: q.Unacked.Count,
		MessageBytes: q.Live.BodyBytes, MessageBytesReady: q.Ready.BodyBytes, MessageBytesUnacknowledged: q.Unacked.BodyBytes,
		QueueID: q.ID, Start: q.Start(), End: q.End, MessagesDelayed: q.Delayed().Count, Browsers: len(q.Browsers()),
		Paused: q.Paused, Refused: q.Stats.Refused,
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

func getQueue(c *call) *queue.Error {
	var body QueueJSON
	if err := c.read(func(m *fsm.Machine, now int64) *queue.Error {
		q, err := m.Queue(c.name("vhost"), c.name("name"))
		if err == nil {
			body = describeQueue(m, q, now)
		}
		return err
	}); err != nil {
		return err
	}
	return respond(c, body)
}
