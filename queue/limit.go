package queue

import "math"

// Overflow is what a full queue does with one more message.
type Overflow uint8

// The overflow policies.
const (
	Unlimited Overflow = iota
	DropHead
	Reject
	RejectAndDeadLetter
)

// A Limit bounds a queue.
type Limit struct {
	Policy Overflow
	// Count and Bytes are None where there is no such bound.
	Count, Bytes int64
	// Qpid limits count every unsettled message, with its header bytes.
	// RabbitMQ's count the messages not yet delivered, and their bodies.
	Qpid bool
}

// Used returns what counts against the limit.
func (l *Limit) Used(t *Totals) Size {
	if l.Qpid {
		return t.Live
	}
	return t.Live.Minus(t.Unacked)
}

// Exceeded names the argument whose bound the size passes, or returns "".
func (l *Limit) Exceeded(s Size) (argument string, bound int64) {
	overCount := l.Count != None && s.Count > l.Count
	switch {
	case l.Qpid && overCount:
		return "qpid.max_count", l.Count
	case overCount:
		return "x-max-length", l.Count
	case l.Bytes == None:
	case l.Qpid && s.BodyBytes+s.HeaderBytes > l.Bytes:
		return "qpid.max_size", l.Bytes
	case s.BodyBytes > l.Bytes:
		return "x-max-length-bytes", l.Bytes
	}
	return "", 0
}

// Fullness returns the share of its nearer bound that a queue uses, and whether
// it has a bound. A requeue is never refused, so the share can pass 1.
func (l *Limit) Fullness(t *Totals) (share float64, bounded bool) {
	used := l.Used(t)
	if l.Qpid {
		used.BodyBytes += used.HeaderBytes
	}
	of := func(n, bound int64) float64 {
		switch bound {
		case None:
			return 0
		case 0:
			return 1
		}
		return float64(n) / float64(bound)
	}
	return max(of(used.Count, l.Count), of(used.BodyBytes, l.Bytes)), l.Policy != Unlimited
}

// The two families of limit arguments, which cannot be mixed.
var (
	QpidLimitKeys   = []string{"qpid.max_count", "qpid.max_size", "qpid.policy_type"}
	RabbitLimitKeys = []string{"x-max-length", "x-max-length-bytes", "x-overflow"}
)

var overflowPolicies = map[string]Overflow{
	"drop-head": DropHead, "ring": DropHead, "reject": Reject, "reject-publish": Reject,
	"reject-publish-dlx": RejectAndDeadLetter, "flow_to_disk": Unlimited, "none": Unlimited,
}

func readLimit(a *Arguments) Limit {
	positive := func(key string) int64 {
		if n := a.AtLeast(key, None, math.MinInt64); n > 0 {
			return n
		}
		return None
	}
	limit := Limit{Policy: DropHead, Count: a.AtLeast("x-max-length", None, 0), Bytes: a.AtLeast("x-max-length-bytes", None, 0)}
	qpid := Limit{Policy: Reject, Count: positive("qpid.max_count"), Bytes: positive("qpid.max_size"), Qpid: true}
	policy := a.OneOf("x-overflow", "drop-head", "reject-publish", "reject-publish-dlx") +
		a.OneOf("qpid.policy_type", "reject", "ring", "flow_to_disk", "none")
	for _, key := range QpidLimitKeys {
		if !a.Has(key) {
			continue
		}
		limit = qpid
		for _, other := range RabbitLimitKeys {
			if a.Has(other) {
				a.Refuse(key, "it contradicts '%s'; use Qpid's limit arguments or RabbitMQ's, not both", other)
			}
		}
	}
	if policy != "" {
		limit.Policy = overflowPolicies[policy]
	}
	if limit.Policy == Unlimited || limit.Count == None && limit.Bytes == None {
		return Limit{Count: None, Bytes: None}
	}
	return limit
}
