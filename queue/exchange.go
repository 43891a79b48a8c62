package queue

import "github.com/sluicemq/sluice/queue/field"

// The exchange types.
const (
	Direct         = "direct"
	Fanout         = "fanout"
	Topic          = "topic"
	HeadersType    = "headers"
	ConsistentHash = "x-consistent-hash"
	// DelayedMessage routes as its x-delayed-type says. Any exchange honours
	// the x-delay header, so the type exists for clients that declare it.
	DelayedMessage = "x-delayed-message"
)

// ExchangeOptions is what an exchange's type and arguments mean.
type ExchangeOptions struct {
	// Routing is the type that the exchange routes as.
	Routing     string
	Distributor Distributor
	// Alternate takes what matches no binding, if HasAlternate is set.
	Alternate    string
	HasAlternate bool
	HistorySize  int64
	hashHeader   string
	hashProperty Property
}

// Broadcasts reports whether the exchange sends each message to the bindings that match, and nowhere else.
func (o *ExchangeOptions) Broadcasts() bool { return o.Distributor == broadcast{} }

// ParseExchangeOptions reads an exchange's type and arguments.
func ParseExchangeOptions(kind string, table field.Table, owner string) (ExchangeOptions, *Error) {
	switch kind {
	case Direct, Fanout, Topic, HeadersType, ConsistentHash, DelayedMessage:
	default:
		return ExchangeOptions{}, PreconditionFailed.Errorf("unknown exchange type '%s'", kind)
	}
	a := ReadArguments(table, owner)
	return readExchangeOptions(kind, a), a.Err()
}

// EquivalentExchangeOptions checks a redeclaration's arguments against the
// current ones. One that names no distributor accepts the current one, which
// may have come from a node's default.
func EquivalentExchangeOptions(kind string, received, current field.Table, owner string) *Error {
	if received.Get(DistributorKey).Kind == field.Missing && current.Get(DistributorKey).Kind != field.Missing {
		received = received.With(DistributorKey, current.Get(DistributorKey))
	}
	a := ReadArguments(received, owner)
	ours, theirs := readExchangeOptions(kind, a), readExchangeOptions(kind, ReadArguments(current, owner))
	if ours.Distributor != theirs.Distributor {
		return Inequivalent(DistributorKey, owner, received.Get(DistributorKey).String(), current.Get(DistributorKey).String())
	}
	return a.equivalent(current, DistributorKey)
}

var hashProperties = map[string]Property{"message_id": MessageID, "correlation_id": CorrelationID, "timestamp": Timestamp}

func readExchangeOptions(kind string, a *Arguments) ExchangeOptions {
	o := ExchangeOptions{
		Routing:      kind,
		Distributor:  readDistributor(a),
		HasAlternate: a.Has(AlternateKey),
		Alternate:    a.Name(AlternateKey),
		HistorySize:  a.AtLeast("x-history-size", 0, 0),
		hashProperty: PropertyCount,
	}
	if kind == DelayedMessage {
		if o.Routing = a.OneOf("x-delayed-type", Direct, Fanout, Topic, HeadersType, ConsistentHash); o.Routing == "" {
			a.Refuse("x-delayed-type", "an exchange of type %s needs it", DelayedMessage)
		}
	}
	if o.Routing == ConsistentHash {
		o.hashHeader = a.Name("hash-header")
		if name := a.OneOf("hash-property", "message_id", "correlation_id", "timestamp"); name != "" {
			o.hashProperty = hashProperties[name]
		}
		if a.Has("hash-header") && a.Has("hash-property") {
			a.Refuse("hash-header", "it contradicts 'hash-property'")
		}
	}
	if o.Distributor.KeepsBacklog() {
		readOptions(a) // the backlog's limits and dead-lettering
		for _, key := range []string{"x-history-size", "x-expires", "qpid.auto_delete_timeout", "x-single-active-consumer", "x-group-header"} {
			if a.Has(key) {
				a.Refuse(key, "it does not apply to a consumable topic")
			}
		}
	}
	a.RefuseUnknown("qpid.")
	return o
}
