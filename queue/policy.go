package queue

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/queue/field"
)

// A policyKey is a key of a policy's definition. It stands for the queue
// argument that has "x-" in front.
type policyKey struct {
	name string
	// limit is set if the lower of two values holds, and not the queue's own.
	limit bool
}

// policyKeys has each key after those that it needs.
var policyKeys = []policyKey{
	{"max-length", true}, {"max-length-bytes", true}, {"overflow", false}, {"message-ttl", true}, {"expires", true},
	{"delivery-limit", true}, {"consumer-timeout", true}, {"dead-letter-exchange", false}, {"dead-letter-routing-key", false},
	{"retry-delay", false}, {"retry-multiplier", false}, {"retry-max-delay", false}, {"deduplication-window", false},
}

// AlternateKey is the one key of a policy that concerns exchanges.
const AlternateKey = "alternate-exchange"

// needlessKeys choose how RabbitMQ stores and replicates a queue. Here every
// queue is on disk on every node, and no dead letter is lost.
var needlessKeys = []string{
	"ha-mode", "ha-params", "ha-sync-mode", "ha-sync-batch-size", "ha-promote-on-shutdown", "ha-promote-on-failure",
	"queue-mode", "queue-version", "queue-master-locator", "queue-leader-locator", "target-group-size",
	"max-in-memory-length", "max-in-memory-bytes", "dead-letter-strategy",
}

// NeedlessKeys returns the keys of a policy's definition that are accepted and change nothing.
func NeedlessKeys(definition field.Table) (keys []string) {
	for key := range definition.All() {
		if slices.Contains(needlessKeys, string(key)) {
			keys = append(keys, string(key))
		}
	}
	return keys
}

// UnsupportedKeys returns the keys of a policy's definition that cannot be honoured.
func UnsupportedKeys(definition field.Table) (keys []string) {
	for name := range definition.All() {
		key := string(name)
		if key != AlternateKey && !slices.Contains(needlessKeys, key) && !slices.ContainsFunc(policyKeys, func(k policyKey) bool { return k.name == key }) {
			keys = append(keys, key)
		}
	}
	return keys
}

// UnreadArguments returns the "x-" arguments of a queue that mean nothing here.
func UnreadArguments(arguments field.Table) (keys []string) {
	a := ReadArguments(arguments, "")
	readOptions(a)
	for key := range arguments.All() {
		if strings.HasPrefix(string(key), "x-") && !slices.Contains(a.known, string(key)) {
			keys = append(keys, string(key))
		}
	}
	return keys
}

// CheckPolicy refuses a definition with a key that is not supported, or a bad value.
func CheckPolicy(definition field.Table, owner string) *Error {
	if len(definition) == 0 {
		return PreconditionFailed.Errorf("the definition of %s is empty", owner)
	}
	if keys := UnsupportedKeys(definition); len(keys) > 0 {
		return PreconditionFailed.Errorf("%s has keys that are not supported: %s", owner, strings.Join(keys, ", "))
	}
	var arguments field.Table
	for key, value := range definition.All() {
		arguments = arguments.Append("x-"+string(key), value)
	}
	// A routing key may be meant for queues that name their own exchange.
	_, err := ParseOptions(arguments.Append("x-dead-letter-exchange", field.String("")), owner)
	if err != nil {
		return PreconditionFailed.Errorf("%s", strings.Replace(err.Text, "arg 'x-", "key '", 1))
	}
	a := ReadArguments(definition, owner)
	a.Name(AlternateKey)
	return a.Err()
}

// ApplyPolicies returns the options of a queue under checked definitions, and
// the keys of those that are in force. Of two limits the lower holds, and
// otherwise the first that is given, starting with the queue's own arguments. A
// key that contradicts those, as max-length does qpid.max_count, is left out.
func ApplyPolicies(arguments field.Table, definitions ...field.Table) (options *Options, inForce field.Table) {
	options, _ = ParseOptions(arguments, "")
	for _, key := range policyKeys {
		for _, definition := range definitions {
			value, current := definition.Get(key.name), arguments.Get("x-"+key.name)
			if value.Kind == field.Missing || current.Kind != field.Missing && (!key.limit || !lower(value, current)) {
				continue
			}
			merged := arguments.With("x-"+key.name, value)
			if parsed, err := ParseOptions(merged, ""); err == nil {
				options, arguments, inForce = parsed, merged, inForce.With(key.name, value)
			}
		}
	}
	return options, inForce
}

// lower compares limits, of which a negative one is none.
func lower(a, b field.Value) bool {
	x, _ := a.Whole()
	y, _ := b.Whole()
	return uint64(x) < uint64(y)
}
