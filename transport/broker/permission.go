package broker

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dlclark/regexp2/v2"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

// A Right is one of the three things that a permission grants.
type Right string

// The rights.
const (
	Configure Right = "configure"
	Write     Right = "write"
	Read      Right = "read"
)

func (r Right) pattern(p *fsm.Permission) string {
	switch r {
	case Configure:
		return p.Configure
	case Write:
		return p.Write
	}
	return p.Read
}

// A Resource is a kind of thing that has a name in a vhost.
type Resource string

// The resources.
const (
	Queue    Resource = "queue"
	Exchange Resource = "exchange"
)

// patternTimeout bounds one match, which can backtrack. One that runs out denies.
const patternTimeout = 200 * time.Millisecond

// patterns holds only those of permissions, which other users must not be able to fill or displace.
var patterns, _ = lru.New[string, *regexp2.Regexp](1024)

// CompilePattern compiles a pattern as RabbitMQ's users write them, with lookahead.
func CompilePattern(pattern string) (*regexp2.Regexp, error) {
	compiled, err := regexp2.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("%q is not a regular expression: %w", pattern, err)
	}
	compiled.MatchTimeout = patternTimeout
	return compiled, nil
}

func patternAllows(pattern, name string) bool {
	if pattern == "" || pattern == ".*" {
		return pattern != ""
	}
	compiled, known := patterns.Get(pattern)
	if !known {
		var err error
		if compiled, err = CompilePattern(pattern); err != nil {
			return false
		}
		patterns.Add(pattern, compiled)
	}
	matches, err := compiled.MatchString(name)
	return matches && err == nil
}

// May checks that the user has a right to a queue or an exchange.
func (id Identity) May(vhost string, right Right, kind Resource, name string) *queue.Error {
	permission, _ := id.Permission(vhost)
	if kind == Exchange && name == "" {
		name = "amq.default"
	}
	if patternAllows(right.pattern(&permission), name) && (kind != Queue || id.owns(name)) {
		return nil
	}
	return queue.AccessRefused.Errorf("%s access to %s '%s' in vhost '%s' refused for user '%s'", right, kind, name, vhost, id.Name)
}

// authorize holds the permission that each command needs. One that it does not
// list needs an administrator.
func (id Identity) authorize(vhost string, command fsm.Command) *queue.Error {
	may := func(right Right, kind Resource, name string) *queue.Error { return id.May(vhost, right, kind, name) }
	switch c := command.(type) {
	case *fsm.Sync, *fsm.Cancel, *fsm.SetPrefetch, *fsm.Recover, *fsm.Commit, *fsm.Rollback:
		return nil
	case *fsm.DeclareQueue:
		return id.mayDeclare(vhost, Queue, c.Name, c.Passive, c.Arguments)
	case *fsm.DeclareExchange:
		return id.mayDeclare(vhost, Exchange, c.Name, c.Passive, c.Arguments)
	case *fsm.DeleteQueue:
		return may(Configure, Queue, c.Name)
	case *fsm.PauseQueue:
		return may(Configure, Queue, c.Name)
	case *fsm.DeleteExchange:
		return may(Configure, Exchange, c.Name)
	case *fsm.Bind:
		return id.mayBind(vhost, &c.Binding)
	case *fsm.Unbind:
		return id.mayBind(vhost, &c.Binding)
	case *fsm.PurgeQueue:
		return may(Read, Queue, c.Name)
	case *fsm.Consume:
		return may(Read, Queue, c.Queue)
	case *fsm.Take:
		return may(Read, Queue, c.Queue)
	case *fsm.SettleLease:
		return may(Read, Queue, c.Queue)
	case *fsm.PutPolicy:
		return id.mayGovern(vhost, c.Operator)
	case *fsm.DeletePolicy:
		return id.mayGovern(vhost, c.Operator)
	case *fsm.Move:
		err := cmp.Or(may(Read, Queue, c.Queue), may(Write, Exchange, ""))
		if !c.Redrive {
			return cmp.Or(err, may(Write, Queue, c.Destination))
		}
		for _, name := range c.Allowed {
			err = cmp.Or(err, may(Write, Queue, name))
		}
		return err
	}
	return id.Administer()
}

// PolicymakerTag marks the users who may set policies in the vhosts that they may use.
const PolicymakerTag = "policymaker"

func (id Identity) mayGovern(vhost string, operator bool) *queue.Error {
	if operator || id.Administrator() || !slices.Contains(id.Tags(), PolicymakerTag) {
		return id.Administer()
	}
	return id.Enter(vhost)
}

// mayDeclare lets any right see that a name exists. Arguments that send
// messages elsewhere need the rights that a binding would.
func (id Identity) mayDeclare(vhost string, kind Resource, name string, passive bool, arguments field.Table) *queue.Error {
	err := id.May(vhost, Configure, kind, name)
	if passive {
		if err != nil && (id.May(vhost, Write, kind, name) == nil || id.May(vhost, Read, kind, name) == nil) {
			return nil
		}
		return err
	}
	for _, key := range []string{"x-dead-letter-exchange", "alternate-exchange"} {
		if target, ok := arguments.Get(key).Text(); ok {
			err = cmp.Or(err, id.May(vhost, Read, kind, name), id.May(vhost, Write, Exchange, target))
		}
	}
	return err
}

func (id Identity) mayBind(vhost string, b *queue.Binding) *queue.Error {
	kind := Queue
	if b.ToExchange {
		kind = Exchange
	}
	return cmp.Or(id.May(vhost, Write, kind, b.Destination), id.May(vhost, Read, Exchange, b.Source))
}
