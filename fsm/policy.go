package fsm

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/pattern"
	"github.com/sluicemq/sluice/queue/wire"
)

// maxPolicies bounds a vhost's policies, each of which a new queue may be matched against.
const maxPolicies = 4096

// A Policy gives options to the queues and exchanges whose names it matches. Of
// those that match, the one of highest priority applies, and with it one of the operator's.
type Policy struct {
	Name, Pattern, ApplyTo string
	Priority               int64 `codec:",omitempty"`
	Definition             field.Table
	Operator               bool `codec:",omitempty"`
	// Privileged is set if an administrator put it. No other reaches users'
	// private queues, whose messages it could dead-letter to anyone.
	Privileged bool `codec:",omitempty"`
}

type policy struct {
	Policy
	pattern *pattern.Pattern
}

// What a policy may apply to.
const (
	ToAll           = "all"
	toQueues        = "queues"
	toClassicQueues = "classic_queues"
	toQuorumQueues  = "quorum_queues"
	toExchanges     = "exchanges"
)

// Check refuses a policy that no vhost may have.
func (p *Policy) Check(vhost string) *queue.Error {
	_, err := p.compile(vhost)
	return err
}

func (p *Policy) compile(vhost string) (*policy, *queue.Error) {
	owner := describe("policy", p.Name, vhost)
	compiled, err := pattern.Compile(p.Pattern)
	choices := []string{ToAll, toQueues, toClassicQueues, toQuorumQueues, toExchanges}
	switch {
	case err != nil:
		return nil, queue.PreconditionFailed.Errorf("the pattern of %s cannot be used: %v", owner, err)
	case !slices.Contains(choices, p.ApplyTo):
		return nil, queue.PreconditionFailed.Errorf("%s has apply-to '%s', which is not one of %s", owner, p.ApplyTo, strings.Join(choices, ", "))
	}
	return &policy{*p, compiled}, queue.CheckPolicy(p.Definition, owner)
}

// Policies yields the vhost's policies, highest priority first.
func (v *Vhost) Policies() iter.Seq[Policy] {
	return func(yield func(Policy) bool) {
		for _, p := range v.policies {
			if !yield(p.Policy) {
				return
			}
		}
	}
}

func (v *Vhost) removePolicy(name string, operator bool) (found bool) {
	before := len(v.policies)
	v.policies = slices.DeleteFunc(v.policies, func(p *policy) bool { return p.Name == name && p.Operator == operator })
	return len(v.policies) < before
}

// setPolicy leaves it to the caller to call governAll.
func (v *Vhost) setPolicy(wanted *Policy) (created bool, err *queue.Error) {
	p, err := wanted.compile(v.Name)
	if err != nil {
		return false, err
	}
	if created = !v.removePolicy(p.Name, p.Operator); len(v.policies) >= maxPolicies {
		return false, queue.PreconditionFailed.Errorf("vhost '%s' has %d policies, which is the limit", v.Name, maxPolicies)
	}
	i, _ := slices.BinarySearchFunc(v.policies, p, func(a, b *policy) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name), cmp.Compare(wire.Bit(a.Operator), wire.Bit(b.Operator)))
	})
	v.policies = slices.Insert(v.policies, i, p)
	return created, nil
}

// PutPolicy sets a policy of the caller's vhost. Its reply has Created.
type PutPolicy struct{ Policy }

func (p *PutPolicy) apply(c *call) *queue.Error { return c.putPolicies([]Policy{p.Policy}) }

func (c *call) putPolicies(policies []Policy) *queue.Error {
	v, err := c.vhost()
	for i := 0; i < len(policies) && err == nil; i++ {
		policies[i].Privileged = c.Administrator
		c.reply.Created, err = v.setPolicy(&policies[i])
	}
	if err == nil {
		c.governAll(v)
	}
	return err
}

// DeletePolicy deletes a policy, if there is one. Its reply's ID is 1 if there was.
type DeletePolicy struct {
	Name     string
	Operator bool `codec:",omitempty"`
}

func (d *DeletePolicy) apply(c *call) *queue.Error {
	v, err := c.vhost()
	if err == nil && v.removePolicy(d.Name, d.Operator) {
		c.reply.ID = 1
		c.governAll(v)
	}
	return err
}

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

// govern applies the vhost's policies to all that it has, and returns by ID the
// queues whose options that changed, with what those were.
func (m *Machine) govern(v *Vhost) map[uint64]*queue.Options {
	for _, x := range v.exchanges {
		x.govern()
	}
	shared, changed := rules{}, map[uint64]*queue.Options{}
	// A deleted queue that is still dead-lettering counts too: a restored machine would govern it.
	for _, q := range m.queues {
		if before := q.options; q.vhost == v {
			if q.govern(shared); *q.options != *before {
				changed[q.ID] = before
			}
		}
	}
	return changed
}

// governAll follows a change of policies.
func (m *Machine) governAll(v *Vhost) {
	changed := m.govern(v)
	for _, id := range slices.Sorted(maps.Keys(changed)) {
		if q := m.queues[id]; q.options.Expires != changed[id].Expires {
			m.renew(q)
		} else {
			m.touch(q)
		}
	}
}

func (m *Machine) restorePolicies(image *vhostImage) error {
	v := m.vhosts[image.Name]
	for i := range image.Policies {
		if _, err := v.setPolicy(&image.Policies[i]); err != nil {
			return err
		}
	}
	if len(v.policies) > 0 {
		m.govern(v)
	}
	return nil
}
