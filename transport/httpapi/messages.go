package httpapi

import (
	"encoding/base64"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
	"github.com/sluicemq/sluice/transport/messagejson"
)

func (s *Server) messageRoutes() {
	s.route("POST /api/exchanges/{vhost}/{name}/publish", anyUser, publishMessage)
	s.route("POST /api/queues/{vhost}/{name}/get", anyUser, getMessages)
}

// PublishJSON is the body of a publish.
type PublishJSON struct {
	RoutingKey string                 `json:"routing_key"`
	Properties messagejson.Properties `json:"properties"`
	messagejson.Payload
}

// RoutedJSON answers a publish.
type RoutedJSON struct {
	Routed bool `json:"routed"`
}

// longestEscape is the most bytes that JSON takes for one of text.
const longestEscape = len(`\u0000`)

func publishMessage(c *call) *queue.Error {
	request, refusal := c.begin()
	if refusal != nil {
		return refusal
	}
	// Before the body, which can be large, is read for a user who may not send it.
	if err := c.user.May(c.name("vhost"), broker.Write, broker.Exchange, c.exchangeName("name")); err != nil {
		return err
	}
	var message PublishJSON
	if err := decode(c, int64(longestEscape)*c.broker.Limits.MaxMessageSize+maxBodyBytes, &message); err != nil {
		return err
	}
	if message.Encoding == "" && message.Payload.Payload == "" {
		return queue.PreconditionFailed.Errorf("payload and payload_encoding are missing")
	}
	body, err := message.Body()
	if err != nil {
		return queue.PreconditionFailed.Errorf("payload: %v", err)
	}
	properties, err := message.Properties.Encode()
	if err != nil {
		return queue.PreconditionFailed.Errorf("properties: %v", err)
	}
	routed, refusal := request.Publish(queue.Head{Exchange: []byte(c.exchangeName("name")), RoutingKey: []byte(message.RoutingKey), Properties: properties}, body)
	if refusal != nil {
		return refusal
	}
	return respond(c, RoutedJSON{routed})
}

// GetJSON is the body of a queue's get.
type GetJSON struct {
	Count   Number `json:"count"`
	AckMode string `json:"ackmode"`
	// Encoding is "auto", or "base64" to have even text encoded.
	Encoding string `json:"encoding"`
	// Truncate, if positive, cuts each payload to that many bytes.
	Truncate Number `json:"truncate,omitzero"`
}

// GottenJSON is one message in the answer to a get.
type GottenJSON struct {
	messagejson.Message
	PayloadBytes int `json:"payload_bytes"`
	// MessageCount is how many were ready behind it.
	MessageCount uint64 `json:"message_count"`
}

var ackModes = map[string]fsm.Outcome{
	"ack_requeue_true": fsm.Requeue, "reject_requeue_true": fsm.Requeue,
	"ack_requeue_false": fsm.Ack, "reject_requeue_false": fsm.Reject,
}

func getMessages(c *call) *queue.Error {
	wanted := GetJSON{Count: 1, Encoding: "auto"}
	if err := decode(c, maxBodyBytes, &wanted); err != nil {
		return err
	}
	outcome, known := ackModes[wanted.AckMode]
	switch {
	case !known:
		return queue.PreconditionFailed.Errorf("ackmode must be ack_requeue_true, ack_requeue_false, reject_requeue_true or reject_requeue_false")
	case wanted.Encoding != "auto" && wanted.Encoding != messagejson.Base64:
		return queue.PreconditionFailed.Errorf("encoding must be auto or base64")
	case wanted.Count < 0:
		return queue.PreconditionFailed.Errorf("count must not be negative")
	}
	reply, err := c.do(&fsm.Take{Queue: c.name("name"), Bounds: fsm.Bounds{Entries: int64(wanted.Count), Bytes: -1}})
	if err != nil {
		return err
	}
	gotten := make([]GottenJSON, len(reply.Deliveries))
	for i := range gotten {
		m, g := c.request.Open(&reply.Deliveries[i]), &gotten[i]
		if m == nil {
			return queue.InternalError.Errorf("a message could not be read")
		}
		if g.Message, err = messagejson.Read(m, reply.Start); err != nil {
			return err
		}
		g.Payload, g.PayloadBytes, g.MessageCount = wanted.shape(g.Payload), int(m.BodySize), reply.Messages+uint64(len(gotten)-1-i)
	}
	if len(gotten) > 0 {
		if err := c.request.Settle(outcome); err != nil {
			return err
		}
	}
	return respond(c, gotten)
}

func (g *GetJSON) shape(payload messagejson.Payload) messagejson.Payload {
	body, _ := payload.Body()
	if g.Truncate > 0 {
		body = body[:min(int64(len(body)), int64(g.Truncate))]
	}
	if g.Encoding == messagejson.Base64 {
		return messagejson.Payload{Payload: base64.StdEncoding.EncodeToString(body), Encoding: messagejson.Base64}
	}
	return messagejson.NewPayload(body)
}
