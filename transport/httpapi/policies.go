package httpapi

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

// A policyKind is true for the operator's policies, and false for the others.
type policyKind bool

func (s *Server) policyRoutes() {
	for path, kind := range map[string]policyKind{"/api/policies": false, "/api/operator-policies": true} {
		writer := policymaker
		if kind {
			writer = administrator
		}
		s.route("GET "+path, management, kind.list)
		s.route("GET "+path+"/{vhost}", management, kind.list)
		s.route("GET "+path+"/{vhost}/{name}", management, kind.get)
		s.route("PUT "+path+"/{vhost}/{name}", writer, kind.put)
		s.route("DELETE "+path+"/{vhost}/{name}", writer, kind.delete)
	}
}

// PolicyJSON is a policy.
type PolicyJSON struct {
	Vhost      string      `json:"vhost,omitempty"`
	Name       string      `json:"name,omitempty"`
	Pattern    *string     `json:"pattern"`
	ApplyTo    string      `json:"apply-to"`
	Definition field.Table `json:"definition"`
	Priority   Number      `json:"priority"`
	// PublicOnly keeps it from users' private queues, as a policymaker's is kept.
	PublicOnly bool `json:"public_only,omitempty"`
	// WithoutEffect names the keys of the definition that change nothing here.
	WithoutEffect []string `json:"without_effect,omitempty"`
}

func (p *PolicyJSON) command(kind policyKind) (*fsm.PutPolicy, *queue.Error) {
	if p.Pattern == nil { // an empty one matches everything, so it must be meant
		return nil, queue.PreconditionFailed.Errorf("policy '%s' in vhost '%s' has no pattern", p.Name, p.Vhost)
	}
	policy := fsm.Policy{
		Name: p.Name, Pattern: *p.Pattern, ApplyTo: cmp.Or(p.ApplyTo, fsm.ToAll), Priority: int64(p.Priority), Definition: p.Definition, Operator: bool(kind),
	}
	if p.PublicOnly && policy.ApplyTo != "exchanges" {
		// By itself first, or a stray parenthesis could take it outside the guard.
		if err := policy.Check(p.Vhost); err != nil {
			return nil, err
		}
		policy.Pattern = publicGuard + policy.Pattern + ")"
	}
	return &fsm.PutPolicy{Policy: policy}, nil
}

// publicGuard opens a group around a pattern, which then matches no private
// name. The state machine makes privileged whatever an administrator puts or
// imports, so only its pattern can keep such a policy from private queues.
const publicGuard = `^(?!` + fsm.SubjectPrefix + `)(?s:.*?)(?:`

func describePolicy(vhost string, p fsm.Policy) PolicyJSON {
	pattern, guarded := p.Pattern, p.Privileged && strings.HasPrefix(p.Pattern, publicGuard)
	if guarded {
		pattern = strings.TrimSuffix(pattern[len(publicGuard):], ")")
	}
	return PolicyJSON{
		Vhost: vhost, Name: p.Name, Pattern: &pattern, ApplyTo: p.ApplyTo, Definition: p.Definition, Priority: Number(p.Priority),
		PublicOnly: guarded || !p.Privileged && p.ApplyTo != "exchanges", WithoutEffect: queue.NeedlessKeys(p.Definition),
	}
}

func (kind policyKind) find(c *call, m *fsm.Machine) (items []PolicyJSON) {
	for v := range c.vhosts(m) {
		for p := range v.Policies() {
			if p.Operator == bool(kind) && p.Name == cmp.Or(c.name("name"), p.Name) {
				items = append(items, describePolicy(v.Name, p))
			}
		}
	}
	slices.SortFunc(items, func(a, b PolicyJSON) int { return cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name)) })
	return items
}

func (kind policyKind) list(c *call) *queue.Error {
	return listRead(c, func(p *PolicyJSON) string { return p.Name }, func(m *fsm.Machine) ([]PolicyJSON, *queue.Error) { return kind.find(c, m), nil })
}

func (kind policyKind) get(c *call) *queue.Error {
	return respondRead(c, func(m *fsm.Machine, _ int64) (PolicyJSON, *queue.Error) {
		if items := kind.find(c, m); len(items) > 0 {
			return items[0], nil
		}
		return PolicyJSON{}, queue.NotFound.Errorf("no policy '%s' in vhost '%s'", c.name("name"), c.name("vhost"))
	})
}

func (kind policyKind) put(c *call) *queue.Error {
	var body PolicyJSON
	if err := decode(c, maxBodyBytes, &body); err != nil {
		return err
	}
	body.Vhost, body.Name = c.name("vhost"), c.name("name")
	body.PublicOnly = body.PublicOnly && c.user.Administrator() // anyone else's needs no guard
	command, err := body.command(kind)
	if err != nil {
		return err
	}
	if keys := queue.NeedlessKeys(body.Definition); len(keys) > 0 {
		c.w.Header().Set("Warning", `299 sluice "without effect: `+strings.Join(keys, ", ")+`"`)
	}
	return c.put(command)
}

func (kind policyKind) delete(c *call) *queue.Error {
	return c.remove(&fsm.DeletePolicy{Name: c.name("name"), Operator: bool(kind)}, "policy", c.name("name"))
}
