package message

import (
	"bytes"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
	"github.com/sluicemq/sluice/transport/broker"
)

const maxNesting = 32

func encoded(t testing.TB, m *amqp.Message) []byte {
	payload, err := m.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return payload
}

func typical(t testing.TB) []byte {
	return encoded(t, &amqp.Message{
		Header: &amqp.MessageHeader{Durable: true, TTL: time.Minute}, Annotations: amqp.Annotations{"x-opt-jms-dest": int8(0)},
		Properties:            &amqp.MessageProperties{MessageID: "ID:1:2:3", To: new("orders"), CreationTime: new(time.Unix(1, 0))},
		ApplicationProperties: map[string]any{"region": "north", "amount": 250}, Value: "an order",
	})
}

func delivered(head queue.Head, body []byte) []byte {
	m := &broker.Message{Delivery: new(fsm.Delivery), Head: head}
	m.BodySize = uint32(len(body))
	before, after := new(Encoder).Around(m)
	return bytes.Join([][]byte{before, body, after}, nil)
}

// bare returns a well-formed message from its properties on.
func bare(payload []byte) []byte {
	for len(payload) > 0 {
		section, rest, _ := codec.Read(payload)
		if kind, _ := section.Open(); kind >= codec.Properties {
			break
		}
		payload = rest
	}
	return payload
}

// FuzzMessage checks that whatever is let in has valid properties, keeps its
// bare message, and is still a message after going through AMQP 0-9-1.
func FuzzMessage(f *testing.F) {
	f.Add(typical(f))
	f.Add(encoded(f, &amqp.Message{
		Annotations: amqp.Annotations{"x-a": []any{map[string]any{"b": []int32{1}}, 1.5, amqp.UUID{}}}, DeliveryAnnotations: amqp.Annotations{"x-c": true},
		Properties: &amqp.MessageProperties{MessageID: []byte{1}, CorrelationID: amqp.UUID{}, ReplyTo: new("/queues/a%20b")},
		Data:       [][]byte{{1}, {2}}, Footer: amqp.Annotations{"x-d": uint64(1)},
	}))
	f.Fuzz(func(t *testing.T, payload []byte) {
		var s, again Sections
		if s.Parse(payload, maxNesting) != nil {
			return
		}
		properties := new(Converter).Properties(&s)
		if err := properties.Validate(maxNesting); err != nil {
			t.Fatalf("its properties: %v", err)
		}
		for _, exchange := range []string{"", "x"} {
			out := delivered(queue.Head{Exchange: []byte(exchange), Properties: properties, Native: s.AppendNative(nil)}, s.Body)
			if err := again.Parse(out, maxNesting); err != nil || !bytes.Equal(bare(out), bare(payload)) {
				t.Fatalf("it comes back as %x: %v", out, err)
			}
		}
		out := delivered(queue.Head{Properties: properties}, s.Body)
		if err := again.Parse(out, maxNesting); err != nil || !bytes.Equal(again.Body, s.Body) {
			t.Fatalf("without its native part it is %x: %v", out, err)
		}
	})
}

// FuzzConverted checks that any AMQP 0-9-1 message converts to one that go-amqp can read.
func FuzzConverted(f *testing.F) {
	f.Add([]byte("\xa0\x40\x01a\x00\x00\x00\x1c\x01aD\x01\x00\x00\x00\x0f\x03x-bA\x00\x00\x00\x06f\x3f\x80\x00\x00V\x01cs\xff\xfe\x00\x00\x00\x00\x00\x00\x00\x01"))
	f.Fuzz(func(t *testing.T, properties []byte) {
		if queue.Properties(properties).Validate(maxNesting) != nil {
			return
		}
		var m amqp.Message
		if err := m.UnmarshalBinary(delivered(queue.Head{Properties: properties}, []byte("body"))); err != nil || string(m.GetData()) != "body" {
			t.Fatalf("its body is %q: %v", m.GetData(), err)
		}
	})
}

func BenchmarkInAndOut(b *testing.B) {
	payload, m := typical(b), &broker.Message{Delivery: new(fsm.Delivery)}
	var s Sections
	var converter Converter
	var encoder Encoder
	b.ReportAllocs()
	for b.Loop() {
		if err := s.Parse(payload, maxNesting); err != nil {
			b.Fatal(err)
		}
		m.Properties, m.Native = converter.Properties(&s), s.AppendNative(m.Native[:0])
		encoder.Around(m)
	}
}
