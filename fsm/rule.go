package fsm

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

// A Rule is what policies make of a queue. It never changes.
type Rule struct {
	// Policy and OperatorPolicy are names, or empty.
	Policy, OperatorPolicy string
	// InForce holds those of their keys that take effect.
	InForce field.Table
	options *queue.Options
}

// Rule returns what policies make of the queue, or nil if none applies.
func (q *Queue) Rule() *Rule { return q.rule }

// Policy returns the name of the policy that applies to the exchange, or "".
func (x *Exchange) Policy() string { return x.policy }

// rules lets queues that are alike share a Rule, and the work of making it.
type rules map[ruleKey]*Rule

type ruleKey struct {
	policy, operator *policy
	arguments        string
	backlog          bool
}

func (v *Vhost) firstPolicy(name string, fits func(*policy) bool) *policy {
	for _, p := range v.policies {
		if fits(p) && p.pattern.Matches(name) {
			return p
		}
	}
	return nil
}

func (q *Queue) policy(operator bool) *policy {
	// The broker depends on its own queues' options.
	if q.Name == WaitingQueue || q.history() || strings.HasPrefix(q.Name, ReservedPrefix+"rabbitmq.") {
		return nil
	}
	// A queue that names no type is as much the one as the other.
	kind, _ := q.Arguments.Get("x-queue-type").Text()
	private := strings.HasPrefix(q.Name, SubjectPrefix)
	return q.vhost.firstPolicy(q.Name, func(p *policy) bool {
		excluded := p.ApplyTo == toExchanges || p.ApplyTo == toClassicQueues && kind == "quorum" || p.ApplyTo == toQuorumQueues && kind == "classic"
		return p.Operator == operator && !excluded && (p.Privileged || !private)
	})
}

// govern sets the queue's options from its arguments and its vhost's policies. Shared may be nil.
func (q *Queue) govern(shared rules) {
	if len(q.vhost.policies) == 0 && q.rule == nil {
		return
	}
	key := ruleKey{q.policy(false), q.policy(true), string(q.Arguments), q.exchange != nil}
	rule := shared[key]
	if rule == nil {
		rule = key.rule()
		if shared != nil {
			shared[key] = rule
		}
	}
	if q.options, q.rule = rule.options, rule; key.policy == nil && key.operator == nil {
		q.rule = nil
	}
}

func (key ruleKey) rule() *Rule {
	rule := &Rule{}
	var own, operators field.Table
	if p := key.policy; p != nil {
		rule.Policy, own = p.Name, p.Definition
	}
	if p := key.operator; p != nil {
		rule.OperatorPolicy, operators = p.Name, p.Definition
	}
	if key.backlog { // it goes only with its exchange
		own, operators = own.Without("expires"), operators.Without("expires")
	}
	rule.options, rule.InForce = queue.ApplyPolicies(field.Table(key.arguments), operators, own)
	return rule
}

func (x *Exchange) govern() {
	p := x.vhost.firstPolicy(x.Name, func(p *policy) bool {
		return x.Name != "" && !p.Operator && (p.ApplyTo == ToAll || p.ApplyTo == toExchanges)
	})
	alternate := x.Arguments.Get(queue.AlternateKey)
	if x.policy = ""; p != nil {
		if x.policy = p.Name; alternate.Kind == field.Missing {
			alternate = p.Definition.Get(queue.AlternateKey)
		}
	}
	x.options.Alternate, x.options.HasAlternate = alternate.Text()
}

func (q *Queue) governedBy(name string) bool {
	return q.rule != nil && (q.rule.Policy == name || q.rule.OperatorPolicy == name)
}

// A change is a queue with the options that it had before.
type change struct {
	id     uint64 // so that sorting does not have to visit the queues
	queue  *Queue
	before *queue.Options
}

// govern applies the vhost's policies to its exchanges and to the chosen queues,
// and returns those whose options that changed.
func (m *Machine) govern(v *Vhost, chosen func(*Queue) bool) (changes []change) {
	for _, x := range v.exchanges {
		x.govern()
	}
	shared := rules{}
	// A deleted queue that is still dead-lettering counts too: a restored machine would govern it.
	for id, q := range m.queues {
		if before := q.options; q.vhost == v && chosen(q) {
			if q.govern(shared); *q.options != *before {
				changes = append(changes, change{id, q, before})
			}
		}
	}
	return changes
}

// governAll follows a change of policies, which can concern only the chosen queues.
func (m *Machine) governAll(v *Vhost, chosen func(*Queue) bool) {
	changes := m.govern(v, chosen)
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.id, b.id) })
	for _, c := range changes {
		if c.queue.options.Expires != c.before.Expires {
			m.renew(c.queue)
		} else {
			m.touch(c.queue)
		}
	}
}
