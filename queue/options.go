package queue

import (
	"math"

	"github.com/sluicemq/sluice/queue/field"
)

// None is the value of a numeric option that is not set, where 0 has a meaning.
const None = -1

// Backoff delays a requeued message: First milliseconds the first time, then
// Multiplier times longer each time, up to Most. First is 0 for no delay.
type Backoff struct {
	First, Multiplier, Most int64
}

// Delay returns the wait after the given number of earlier requeues.
func (b *Backoff) Delay(requeues uint32) int64 {
	delay := b.First
	for ; requeues > 0 && b.Multiplier > 1 && delay < b.Most; requeues-- {
		if delay > b.Most/b.Multiplier {
			return b.Most
		}
		delay *= b.Multiplier
	}
	return min(delay, b.Most)
}

// Options is what a queue's arguments mean. Durations are milliseconds.
type Options struct {
	Limit   Limit
	Backoff Backoff
	// MessageTTL and DeliveryLimit may be None; the other numbers are 0 when unset.
	MessageTTL, DeliveryLimit int64
	Expires, AutoDeleteDelay  int64
	ConsumerTimeout           int64
	DeduplicationWindow       int64
	DeadLetterExchange        string
	DeadLetterKey             string
	GroupHeader               string
	DeadLetters, Rekeys       bool
	SingleActiveConsumer      bool
	MaxPriority               uint8
}

// DefaultOptions are those of a queue without arguments. They are shared, so
// that a plain queue spends no memory on them.
var DefaultOptions = readOptions(ReadArguments(nil, ""))

// ParseOptions reads a queue's arguments.
func ParseOptions(table field.Table, owner string) (*Options, *Error) {
	a := ReadArguments(table, owner)
	options := readOptions(a)
	if *options == *DefaultOptions {
		options = DefaultOptions
	}
	return options, a.Err()
}

// EquivalentOptions checks a redeclaration's arguments against the current ones.
func EquivalentOptions(received, current field.Table, owner string) *Error {
	a := ReadArguments(received, owner)
	readOptions(a)
	return a.equivalent(current, "x-queue-type")
}

func readOptions(a *Arguments) *Options {
	a.OneOf("x-queue-type", "classic", "quorum")
	o := &Options{
		Limit:                readLimit(a),
		Backoff:              readBackoff(a),
		MessageTTL:           a.AtLeast("x-message-ttl", None, 0),
		DeliveryLimit:        max(None, a.AtLeast("x-delivery-limit", None, math.MinInt64)),
		Expires:              a.AtLeast("x-expires", 0, 1),
		AutoDeleteDelay:      1000 * a.Int("qpid.auto_delete_timeout", 0, 0, math.MaxInt64/1000),
		ConsumerTimeout:      a.AtLeast("x-consumer-timeout", 0, 1),
		DeduplicationWindow:  a.AtLeast("x-deduplication-window", 0, 1),
		DeadLetters:          a.Has("x-dead-letter-exchange"),
		DeadLetterExchange:   a.Name("x-dead-letter-exchange"),
		Rekeys:               a.Has("x-dead-letter-routing-key"),
		DeadLetterKey:        a.Name("x-dead-letter-routing-key"),
		GroupHeader:          a.Name("x-group-header"),
		SingleActiveConsumer: a.Bool("x-single-active-consumer"),
		MaxPriority:          uint8(a.Int("x-max-priority", 0, 0, math.MaxUint8)),
	}
	if o.Rekeys && !o.DeadLetters {
		a.Refuse("x-dead-letter-routing-key", "it needs x-dead-letter-exchange")
	}
	if o.GroupHeader != "" && (o.MaxPriority > 0 || o.Backoff.First > 0) {
		a.Refuse("x-group-header", "it keeps a group in order, which contradicts x-max-priority and x-retry-delay")
	}
	a.RefuseUnknown("qpid.")
	return o
}

func readBackoff(a *Arguments) Backoff {
	const hour = 3_600_000
	b := Backoff{First: a.AtLeast("x-retry-delay", 0, 1), Multiplier: a.AtLeast("x-retry-multiplier", 2, 1)}
	b.Most = a.AtLeast("x-retry-max-delay", max(b.First, hour), b.First)
	for _, key := range []string{"x-retry-multiplier", "x-retry-max-delay"} {
		if a.Has(key) && b.First == 0 {
			a.Refuse(key, "it needs x-retry-delay")
		}
	}
	return b
}
