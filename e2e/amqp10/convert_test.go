package amqp10

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/Azure/go-amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

var created = time.Unix(1_700_000_000, 0)

func fromOtherProtocols(s *scene) {
	ch := s.Nodes[0].Channel()
	ch.Declare(s.name, nil)
	equal(s, "the confirm", ch.Offer("", s.name, amqp091.Publishing{
		Body: []byte("hello"), DeliveryMode: 2, Priority: 7, Expiration: "600000", MessageId: "m1", CorrelationId: "c1", UserId: "guest",
		ReplyTo: "my replies", Type: "greeting", ContentType: "text/plain", ContentEncoding: "identity", Timestamp: created, AppId: "shop",
		Headers: amqp091.Table{
			"text": "é", "small": int16(-3), "large": int64(1) << 40, "real": 1.5, "yes": true, "bytes": []byte{0xff}, "when": created,
			"nested": amqp091.Table{"a": 1}, "x-trace": amqp091.Table{"hops": []any{"a", int32(2)}},
		},
	}), true)
	s.must(s.Nodes[1].Do(http.MethodPost, "/api/exchanges/%2F/amq.default/publish",
		[]byte(`{"routing_key": "`+s.name+`", "payload": "by HTTP", "payload_encoding": "string", "properties": {"message_id": "m2"}}`), nil))

	receiver := s.dial(2, nil).receiver(s.name, &amqp.ReceiverOptions{Credit: 2})
	m := s.receive(receiver)
	equal(s, "the body", m.Data, [][]byte{[]byte("hello")})
	equal(s, "the header", *m.Header, amqp.MessageHeader{Durable: true, Priority: 7, TTL: 10 * time.Minute, FirstAcquirer: true})
	equal(s, "the properties", *m.Properties, amqp.MessageProperties{
		MessageID: "m1", CorrelationID: "c1", UserID: []byte("guest"), ReplyTo: new("/queues/my%20replies"), Subject: new("greeting"),
		ContentType: new("text/plain"), ContentEncoding: new("identity"), CreationTime: new(created), GroupID: new("shop"),
	})
	equal(s, "the application properties", m.ApplicationProperties, map[string]any{
		"text": "é", "small": int16(-3), "large": int64(1) << 40, "real": 1.5, "yes": true, "bytes": []byte{0xff}, "when": created,
	})
	equal(s, "the annotations", m.Annotations, amqp.Annotations{
		"x-exchange": "", "x-routing-key": s.name, "x-trace": map[string]any{"hops": []any{"a", int32(2)}},
	})
	m = s.receive(receiver)
	equal(s, "the message from HTTP", []any{string(m.GetData()), m.Properties.MessageID}, []any{"by HTTP", "m2"})
}

func toOtherProtocols(s *scene) {
	sender := s.dial(0, nil).sender(s.name, nil)
	s.put(sender, &amqp.Message{
		Value: "hello", Header: &amqp.MessageHeader{Durable: true, Priority: 7, TTL: 10 * time.Minute},
		Properties: &amqp.MessageProperties{
			MessageID: amqp.UUID{15: 1}, CorrelationID: uint64(7), ReplyTo: new("/queues/my%20replies"), Subject: new("greeting"),
			ContentType: new("text/plain"), CreationTime: new(created), GroupID: new("shop"),
		},
		ApplicationProperties: map[string]any{"text": "é", "small": int32(-3), "large": uint64(1) << 40, "yes": true, "when": created, "CC": "ann@example.com"},
		Annotations:           amqp.Annotations{"x-trace": []any{"a", int64(2)}, "x-opt-jms-msg-type": int8(5)},
	})
	s.put(sender, amqp.NewMessage([]byte{0xff}))
	s.put(sender, &amqp.Message{Value: true})

	var page struct {
		Messages []struct {
			Payload    string
			Properties struct{ Type string }
		}
	}
	s.must(s.Nodes[1].Get(rig.QueuePath(s.name)+"/browse", &page))
	equal(s, "the message over HTTP", page.Messages[0].Payload+" "+page.Messages[0].Properties.Type, "hello greeting")

	deliveries := s.Nodes[2].Channel().Subscribe(s.name, 3, nil)
	d := rig.Receive(s, deliveries)
	equal(s, "the message", amqp091.Publishing{
		Body: d.Body, DeliveryMode: d.DeliveryMode, Priority: d.Priority, Expiration: d.Expiration, MessageId: d.MessageId, CorrelationId: d.CorrelationId,
		ReplyTo: d.ReplyTo, Type: d.Type, ContentType: d.ContentType, Timestamp: d.Timestamp, AppId: d.AppId, Headers: d.Headers,
	}, amqp091.Publishing{
		Body: []byte("hello"), DeliveryMode: 2, Priority: 7, Expiration: "600000", MessageId: "urn:uuid:00000000-0000-0000-0000-000000000001", CorrelationId: "7",
		ReplyTo: "my replies", Type: "greeting", ContentType: "text/plain", Timestamp: created, AppId: "shop",
		Headers: amqp091.Table{
			"text": "é", "small": int32(-3), "large": int64(1) << 40, "yes": true, "when": created, "JMSXGroupID": "shop", "x-trace": []any{"a", int64(2)},
		},
	})
	equal(s, "a data section", rig.Receive(s, deliveries).Body, []byte{0xff})
	d = rig.Receive(s, deliveries)
	equal(s, "a value of another type", []any{d.Body, d.Headers}, []any{[]byte{0, 0x53, 0x77, 0x41}, amqp091.Table{"x-amqp-1.0-sections": true}})
}

func priorityDelayAndTTL(s *scene) {
	s.Nodes[0].Channel().Declare(s.name, amqp091.Table{"x-max-priority": 9})
	c := s.dial(1, nil)
	sender := c.sender(s.name, nil)
	send := func(body string, header *amqp.MessageHeader, annotations amqp.Annotations) {
		s.put(sender, &amqp.Message{Data: [][]byte{[]byte(body)}, Header: header, Annotations: annotations})
	}
	send("low", &amqp.MessageHeader{Priority: 3}, nil)
	send("default", nil, nil)
	send("high", &amqp.MessageHeader{Priority: 5}, nil)
	send("expired", &amqp.MessageHeader{TTL: time.Millisecond}, nil)
	send("later", nil, amqp.Annotations{"x-opt-delivery-time": time.Now().Add(time.Hour).UnixMilli()})
	s.holds(s.name, 3, 0)
	equal(s, "the order", bodies(s.drain(c.receiver(s.name, &amqp.ReceiverOptions{Credit: -1}), 3)), []string{"high", "default", "low"})
}

func adminCommand(s *scene) {
	c := s.dial(1, nil)
	c.send(s.name, "a")
	replies := c.receiver("", &amqp.ReceiverOptions{DynamicAddress: true})
	s.put(c.sender("__cmd:queue/"+s.name+"/?entries", nil), &amqp.Message{Value: "maxEntries=5", Properties: &amqp.MessageProperties{ReplyTo: new(replies.Address())}})
	var reply struct{ Messages []struct{ Payload string } }
	s.must(json.Unmarshal(s.receive(replies).GetData(), &reply))
	equal(s, "the entries", reply.Messages, []struct{ Payload string }{{"a"}})
}
