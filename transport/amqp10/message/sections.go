// Package message converts between AMQP 1.0's messages and the broker's.
//
// A message that comes in over 1.0 is stored as a body, as the AMQP 0-9-1
// properties that routing, selectors and other protocols see, and as a native
// part: the bytes around the body, which give its bare message back exactly.
// One from another protocol has no native part, and is converted on its way out.
package message

import (
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/queue/wire"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
)

// Sections is a view of an encoded message.
type Sections struct {
	// To and Subject are those properties' text, or nil.
	To, Subject []byte
	// Body is what the broker holds as the body. Value is the content of an
	// amqp-value section, if that is what the message has.
	Body  []byte
	Value codec.Value

	durable, priority, ttl   codec.Value
	annotations, application codec.Value
	messageID, correlationID codec.Value
	userID, replyTo, created codec.Value
	contentType, encoding    codec.Value
	groupID                  codec.Value
	annotationsSection       []byte
	beforeBody, afterBody    []byte
	// encoded is set if Body is whole sections, because they hold more than plain bytes.
	encoded bool
}

var errEmpty = errors.New("it has no sections")

// Parse checks a message's encoding, and sets the view to it. It does not look
// inside the body, which is the application's business.
func (s *Sections) Parse(payload []byte, maxNesting int) error {
	*s = Sections{}
	if len(payload) == 0 {
		return errEmpty
	}
	var last codec.Descriptor
	var bare, bodyStart, bodyEnd int
	for rest := payload; len(rest) > 0; {
		start := len(payload) - len(rest)
		section, after, err := codec.Read(rest)
		if err != nil {
			return err
		}
		kind, content := section.Open()
		if err := checkOrder(last, kind); err != nil {
			return err
		}
		if err := s.take(kind, content, maxNesting); err != nil {
			return err
		}
		end := len(payload) - len(after)
		switch {
		case kind == codec.MessageAnnotations:
			s.annotationsSection = payload[start:end]
			fallthrough
		case kind < codec.Properties:
			bare, bodyStart, bodyEnd = end, end, end
		case kind < codec.Data:
			bodyStart, bodyEnd = end, end
		case kind < codec.Footer:
			s.Body, bodyEnd = content.Data, end
			s.encoded = kind == last || content.Kind != codec.Binary && content.Kind != codec.String && !content.IsNull()
		}
		last, rest = kind, after
	}
	if s.encoded {
		s.Body = payload[bodyStart:bodyEnd]
	}
	s.beforeBody, s.afterBody = payload[bare:bodyEnd-len(s.Body)], payload[bodyEnd:]
	return nil
}

func isBody(kind codec.Descriptor) bool { return codec.Data <= kind && kind <= codec.BodyValue }

func checkOrder(last, kind codec.Descriptor) error {
	switch {
	case kind < codec.Header || kind > codec.Footer:
		return errors.New("it holds a value that is not a section")
	case kind == last && (kind == codec.Data || kind == codec.Sequence):
	case kind <= last || isBody(kind) && isBody(last):
		return fmt.Errorf("section %#x cannot follow section %#x", uint64(kind), uint64(last))
	}
	return nil
}

// contents gives the kind of value in each section, from the header on.
var contents = [...]codec.Kind{codec.List, codec.Map, codec.Map, codec.List, codec.Map, codec.Binary, codec.List, codec.Null, codec.Map}

func (s *Sections) take(kind codec.Descriptor, content codec.Value, maxNesting int) error {
	if wanted := contents[kind-codec.Header]; wanted != codec.Null && content.Kind != wanted && !content.IsNull() {
		return fmt.Errorf("section %#x must hold a %s, and holds a %s", uint64(kind), wanted, content.Kind)
	}
	if isBody(kind) {
		if kind == codec.BodyValue {
			s.Value = content
		}
		return nil
	}
	if err := content.Validate(maxNesting); err != nil {
		return err
	}
	fields := content.Items()
	switch kind {
	case codec.Header:
		s.durable, s.priority, s.ttl = fields.Optional(codec.Bool), fields.Optional(codec.Ubyte), fields.Optional(codec.Uint)
	case codec.MessageAnnotations:
		s.annotations = content
	case codec.ApplicationProperties:
		s.application = content
	case codec.Properties:
		s.messageID, s.userID, s.To = fields.Next(), fields.Optional(codec.Binary), text(fields.Next())
		s.Subject, s.replyTo, s.correlationID = text(fields.Next()), fields.Next(), fields.Next()
		s.contentType, s.encoding = fields.Next(), fields.Next()
		fields.Skip(1)
		s.created, s.groupID = fields.Optional(codec.Timestamp), fields.Next()
	}
	return fields.Err()
}

func text(v codec.Value) []byte {
	if v.IsText() {
		return v.Data
	}
	return nil
}

// JMSDestination says whether a JMS client has marked To as a queue or as a topic.
func (s *Sections) JMSDestination() (queue, topic bool) {
	for key, value := range s.annotations.Pairs() {
		if string(key.Data) == "x-opt-jms-dest" && value.Kind == codec.Byte {
			// 0 and 1 are a queue and a topic, and 2 and 3 are their temporary kinds.
			return value.Int()%2 == 0, value.Int()%2 == 1
		}
	}
	return false, false
}

// HeaderSize returns the size of all that is kept besides the body.
func (s *Sections) HeaderSize() int {
	return len(s.annotationsSection) + len(s.beforeBody) + len(s.afterBody)
}

// nativeFormat starts a native part. It is stored, so its layout cannot change.
const nativeFormat = 1

// AppendNative appends the native part. It leaves out the header, which the
// properties hold, and the delivery annotations, which were for this hop.
func (s *Sections) AppendNative(dst []byte) []byte {
	dst = wire.AppendCounted(append(dst, nativeFormat), s.annotationsSection)
	return append(wire.AppendCounted(dst, s.beforeBody), s.afterBody...)
}

func parseNative(native []byte) (annotationsSection, beforeBody, afterBody []byte, ok bool) {
	r := wire.NewReader(native)
	ok = r.Uint8() == nativeFormat
	return r.Counted(), r.Counted(), r.Rest(), ok
}
