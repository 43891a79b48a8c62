// Package messagejson is a message's form in JSON, which the HTTP API, the admin
// commands and the command line share.
package messagejson

import (
	"encoding/base64"
	"fmt"
	"unicode/utf8"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

// The values of payload_encoding.
const (
	Text   = "string"
	Base64 = "base64"
)

// A Payload is a body: as text if it is UTF-8, and otherwise in base64.
type Payload struct {
	Payload  string `json:"payload"`
	Encoding string `json:"payload_encoding"`
}

// NewPayload returns a body's payload.
func NewPayload(body []byte) Payload {
	if utf8.Valid(body) {
		return Payload{string(body), Text}
	}
	return Payload{base64.StdEncoding.EncodeToString(body), Base64}
}

// Body returns the bytes that the payload stands for.
func (p Payload) Body() ([]byte, error) {
	switch p.Encoding {
	case Text, "":
		return []byte(p.Payload), nil
	case Base64:
		return base64.StdEncoding.DecodeString(p.Payload)
	}
	return nil, fmt.Errorf("payload_encoding must be %q or %q, not %q", Text, Base64, p.Encoding)
}

// A Message is a message in a queue.
type Message struct {
	Position uint64 `json:"position"`
	// Offset counts from the start of the reply that it is in.
	Offset uint64 `json:"offset"`
	State  string `json:"state"`
	Payload
	Properties  Properties `json:"properties"`
	Exchange    string     `json:"exchange"`
	RoutingKey  string     `json:"routing_key"`
	Redelivered bool       `json:"redelivered"`
	// PayloadBytes, the whole body's size, and Truncated come from a browse with truncate.
	PayloadBytes int64 `json:"payload_bytes,omitempty"`
	Truncated    bool  `json:"truncated,omitempty"`
	// Receipt settles a message that was taken under a lease.
	Receipt string `json:"receipt,omitempty"`
}

// Read reads a message, body and all, from a queue whose start is given.
func Read(m *broker.Message, start uint64) (Message, *queue.Error) {
	out := Message{
		Position: m.Position, Offset: m.Position - start, State: m.State.String(), Properties: NewProperties(m.Annotated()),
		Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey), Redelivered: m.Redelivered(),
	}
	body := make([]byte, 0, m.BodySize)
	err := m.WriteBody(func(part []byte) { body = append(body, part...) })
	out.Payload = NewPayload(body)
	return out, err
}
