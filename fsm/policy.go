package fsm

import (
	"cmp"
	"iter"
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
		put := slices.DeleteFunc(slices.Clone(v.policies), func(p *policy) bool {
			return !slices.ContainsFunc(policies, func(wanted Policy) bool { return wanted.Name == p.Name })
		})
		c.governAll(v, func(q *Queue) bool {
			return slices.ContainsFunc(put, func(p *policy) bool { return q.governedBy(p.Name) || p.pattern.Matches(q.Name) })
		})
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
		c.governAll(v, func(q *Queue) bool { return q.governedBy(d.Name) })
	}
	return err
}
