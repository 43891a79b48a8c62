// Package selector parses and evaluates JMS message selectors: a subset of
// SQL-92 conditions with three-valued logic.
//
// Evaluation is deterministic, and its cost is bounded by the sizes of the
// selector and of the message's head, so it can run in the state machine.
package selector

import (
	"strings"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

// MaxLength bounds a selector's text. A longer one is refused.
const MaxLength = 16 << 10

// A Selector is a parsed condition. Nil matches every message.
type Selector struct {
	root expression
}

// Parse reads a selector. Blank text gives nil.
func Parse(text string) (*Selector, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	root, err := parse(text)
	if err != nil {
		return nil, err
	}
	return &Selector{root}, nil
}

// Matches reports whether the condition is true of a message that has been
// requeued so many times. Unknown does not match.
func (s *Selector) Matches(head *queue.Head, requeues uint32) bool {
	return s == nil || s.root(subject{head.Properties, requeues}) == truth(true)
}

// A subject is the message that a selector is asked about.
type subject struct {
	properties queue.Properties
	requeues   uint32
}

func textProperty(p queue.Property) expression {
	return func(m subject) value {
		if !m.properties.Has(p) {
			return value{}
		}
		return value{kind: text, text: string(m.properties.Get(p))}
	}
}

// defaultPriority is what JMS gives a message that states none.
const defaultPriority = 4

// jmsFields are the identifiers that name a property and not a header.
var jmsFields = map[string]expression{
	"JMSMessageID":     textProperty(queue.MessageID),
	"JMSCorrelationID": textProperty(queue.CorrelationID),
	"JMSType":          textProperty(queue.Type),
	"JMSXUserID":       textProperty(queue.UserID),
	"JMSXAppID":        textProperty(queue.AppID),
	"JMSRedelivered":   func(m subject) value { return truth(m.requeues > 0) },
	"JMSXDeliveryCount": func(m subject) value {
		return value{kind: exact, exact: int64(m.requeues) + 1}
	},
	"JMSPriority": func(m subject) value {
		if !m.properties.Has(queue.Priority) {
			return value{kind: exact, exact: defaultPriority}
		}
		return value{kind: exact, exact: int64(m.properties.Uint(queue.Priority))}
	},
	"JMSTimestamp": func(m subject) value {
		return value{kind: exact, exact: 1000 * int64(m.properties.Uint(queue.Timestamp))}
	},
	"JMSDeliveryMode": func(m subject) value {
		if m.properties.Uint(queue.DeliveryMode) == 2 {
			return value{kind: text, text: "PERSISTENT"}
		}
		return value{kind: text, text: "NON_PERSISTENT"}
	},
}

func identifier(name string) expression {
	if known := jmsFields[name]; known != nil {
		return known
	}
	return func(m subject) value { return fromField(m.properties.Headers().Get(name)) }
}

func fromField(v field.Value) value {
	if v.Kind == field.Missing || v.Kind == field.KindVoid {
		return value{}
	}
	if s, ok := v.Text(); ok {
		return value{kind: text, text: s}
	}
	if n, ok := v.Int(); ok {
		return value{kind: exact, exact: n}
	}
	if f, ok := v.Float(); ok {
		return value{kind: approximate, approximate: f}
	}
	if b, ok := v.Bool(); ok {
		return truth(b)
	}
	return value{kind: opaque}
}
