package httpapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/transport/broker"
)

// An ImportPlan is a definitions file, divided into what can be imported and what cannot.
type ImportPlan struct {
	Definitions fsm.Definitions
	ImportJSON

	rules    *broker.Options
	contents map[string]*fsm.VhostContents
	// left holds what is not imported, so that what depends on it is not either.
	left map[item]bool
	// unread counts the queues that have each argument without a meaning here.
	unread map[string]int
}

type item struct{ kind, name, vhost string }

func (i item) String() string {
	if i.vhost == "" {
		return fmt.Sprintf("%s '%s'", i.kind, i.name)
	}
	return fmt.Sprintf("%s '%s' in vhost '%s'", i.kind, i.name, i.vhost)
}

// knownSections are the keys of a file that are read, or that only describe it.
// The limits of one vhost's file are among its parameters too.
var knownSections = []string{
	"users", "vhosts", "permissions", "topic_permissions", "global_parameters", "parameters", "policies", "queues", "exchanges", "bindings",
	"rabbit_version", "rabbitmq_version", "product_name", "product_version", "rabbitmq_definition_format",
	"original_cluster_name", "original_vhost_name", "explanation", "description", "metadata", "limits",
}

// PlanImport reads a definitions file, whose items go into a vhost if one is given.
func PlanImport(rules *broker.Options, text []byte, vhost string) (*ImportPlan, *queue.Error) {
	var d definitionsJSON
	var sections map[string]json.RawMessage
	if err := cmp.Or(unmarshal(text, &sections), unmarshal(text, &d)); err != nil {
		return nil, queue.PreconditionFailed.Errorf("the definitions are not valid: %v", err)
	}
	if sections == nil {
		return nil, queue.PreconditionFailed.Errorf("the definitions are not valid: they must be a JSON object")
	}
	p := &ImportPlan{rules: rules, contents: map[string]*fsm.VhostContents{}, left: map[item]bool{}, unread: map[string]int{}}
	for _, key := range slices.Sorted(maps.Keys(sections)) {
		if !slices.Contains(knownSections, strings.ToLower(key)) {
			p.skip("the section '%s' is not known", key)
		}
	}
	d.eachVhostName(func(name *string) { *name = cmp.Or(vhost, *name, d.OriginalVhost, fsm.DefaultVhost) })
	if vhost == "" {
		p.addVhosts(d.Vhosts)
		p.addUsers(&d)
		p.addGlobalParameters(d.GlobalParameters)
	} else if len(d.Vhosts)+len(d.Users)+len(d.Permissions)+len(d.TopicPermissions)+len(d.GlobalParameters) > 0 {
		p.skip("vhosts, users, permissions and global parameters cannot be imported into one vhost")
	}
	for _, policy := range d.Policies {
		p.addPolicy(&policy, false)
	}
	for _, parameter := range d.Parameters {
		p.addParameter(&parameter)
	}
	for _, x := range d.Exchanges {
		p.addExchange(&x)
	}
	for _, q := range d.Queues {
		p.addQueue(&q)
	}
	for _, binding := range d.Bindings {
		p.addBinding(&binding)
	}
	for _, key := range slices.Sorted(maps.Keys(p.unread)) {
		p.note("the argument '%s' is kept and has no effect (queues with it: %d)", key, p.unread[key])
	}
	return p, nil
}

// Complete refuses a plan that leaves something out, and names the option that would accept it.
func (p *ImportPlan) Complete(option string) *queue.Error {
	if len(p.Skipped) == 0 {
		return nil
	}
	return queue.PreconditionFailed.Errorf("nothing was imported, because this cannot be honoured (%s imports the rest): %s", option, strings.Join(p.Skipped, "; "))
}

func (p *ImportPlan) skip(format string, args ...any) {
	p.Skipped = append(p.Skipped, fmt.Sprintf(format, args...))
}

func (p *ImportPlan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// accepts reports whether there is no error, and otherwise leaves the item out.
func (p *ImportPlan) accepts(it item, err *queue.Error) bool {
	switch {
	case err == nil:
		return true
	case strings.Contains(err.Text, it.String()):
		p.skip("%s", err.Text)
	default:
		p.skip("%s: %s", it, err.Text)
	}
	p.left[it] = true
	return false
}

func (p *ImportPlan) in(vhost string) *fsm.VhostContents {
	if p.contents[vhost] == nil {
		p.contents[vhost] = &fsm.VhostContents{Vhost: vhost}
		p.Definitions.Contents = append(p.Definitions.Contents, p.contents[vhost])
	}
	return p.contents[vhost]
}

func (p *ImportPlan) addVhosts(vhosts []definedVhost) {
	for _, v := range vhosts {
		it, state := item{"vhost", v.Name, ""}, fsm.VhostState{Name: v.Name, Description: cmp.Or(v.Description, v.Metadata.Description), Tags: v.Tags}
		if len(v.Tags) == 0 {
			state.Tags = v.Metadata.Tags
		}
		if p.accepts(it, p.rules.CheckSetting("", &fsm.PutVhost{VhostState: state})) {
			p.Definitions.Vhosts = append(p.Definitions.Vhosts, state)
		}
		if err := cmp.Or(v.unsupported(v.Name), v.Metadata.unsupported(v.Name)); err != nil {
			p.skip("%s", err.Text)
		}
		if len(v.Limits.Data) > 0 {
			p.skip("the limits of %s are not supported", it)
		}
	}
}

func (p *ImportPlan) addUsers(d *definitionsJSON) {
	isGuest := func(user definedUser) bool { return user.Name == broker.Guest }
	if slices.ContainsFunc(d.Users, isGuest) || slices.ContainsFunc(d.Permissions, func(p PermissionJSON) bool { return p.User == broker.Guest }) {
		p.note("user '%s' and its permissions are never stored", broker.Guest)
	}
	p.left[item{"user", broker.Guest, ""}] = true
	for _, user := range slices.DeleteFunc(d.Users, isGuest) {
		it := item{"user", user.Name, ""}
		if put, err := user.command(); p.accepts(it, err) && p.accepts(it, p.rules.CheckSetting("", put)) {
			p.Definitions.Users = append(p.Definitions.Users, *put)
		}
		if len(user.Limits) > 0 {
			p.skip("the limits of %s are not supported", it)
		}
	}
	for _, permission := range d.Permissions {
		set := permission.command()
		if !p.left[item{"user", set.Name, ""}] && p.accepts(item{"user", set.Name, permission.Vhost}, p.rules.CheckSetting("", set)) {
			p.Definitions.Permissions = append(p.Definitions.Permissions, *set)
		}
	}
	for _, t := range d.TopicPermissions {
		if t.User != broker.Guest {
			p.skip("topic permissions are not supported: user '%s' would have every routing key of %s", t.User, item{"exchange", t.Exchange, t.Vhost})
		}
	}
}

func (p *ImportPlan) addGlobalParameters(parameters []definedParameter) {
	for _, parameter := range parameters {
		it := item{"global parameter", parameter.Name, ""}
		switch parameter.Name {
		case clusterNameParameter:
			var name fsm.NameCluster
			_ = json.Unmarshal(parameter.Value, &name.Name) // what is not a string leaves no name, which is refused
			if p.accepts(it, p.rules.CheckSetting("", &name)) {
				p.Definitions.ClusterName = name.Name
			}
		case "internal_cluster_id", "cluster_tags", "imported_definition_hash_value":
			p.note("%s describes the cluster that the file came from, and is not kept", it)
		default:
			p.skip("%s is not supported", it)
		}
	}
}

// addParameter never shows a value, which may hold a password.
func (p *ImportPlan) addParameter(parameter *definedParameter) {
	var policy PolicyJSON
	if parameter.Component != operatorPolicyComponent || json.Unmarshal(parameter.Value, &policy) != nil {
		p.skip("%s is not supported", item{parameter.Component + " parameter", parameter.Name, parameter.Vhost})
		return
	}
	policy.Name, policy.Vhost = parameter.Name, parameter.Vhost
	p.addPolicy(&policy, true)
}

func (p *ImportPlan) addPolicy(policy *PolicyJSON, kind policyKind) {
	it := item{"policy", policy.Name, policy.Vhost}
	if unknown := queue.UnsupportedKeys(policy.Definition); len(unknown) > 0 {
		p.skip("%s has keys that are not supported: %s", it, strings.Join(unknown, ", "))
		if policy.Definition = policy.Definition.Without(unknown...); len(policy.Definition) == 0 {
			return
		}
	}
	if put, err := policy.command(kind); p.accepts(it, err) && p.accepts(it, p.rules.CheckSetting(it.vhost, put)) {
		p.in(it.vhost).Policies = append(p.in(it.vhost).Policies, put.Policy)
		if keys := queue.NeedlessKeys(policy.Definition); len(keys) > 0 {
			p.note("%s has keys without effect, as every queue is on every node's disk: %s", it, strings.Join(keys, ", "))
		}
	}
}

func (p *ImportPlan) addExchange(x *definedExchange) {
	it := item{"exchange", x.Name, x.Vhost}
	x.Type = cmp.Or(x.Type, queue.Direct)
	_, err := queue.ParseExchangeOptions(x.Type, x.Arguments, it.String())
	if x.Name != "" && p.accepts(it, cmp.Or(p.rules.CheckDefinition(x.Arguments, x.Name), err, missingExchange(x.Name))) {
		p.in(x.Vhost).Exchanges = append(p.in(x.Vhost).Exchanges, x.definition(x.Name))
	}
}

// missingExchange refuses the exchanges of RabbitMQ's log, tracer and event plugin.
func missingExchange(name string) *queue.Error {
	if strings.HasPrefix(name, fsm.ReservedPrefix+"rabbitmq.") {
		return queue.NotFound.Errorf("there is no exchange '%s' in Sluice", name)
	}
	return nil
}

func (p *ImportPlan) addQueue(q *definedQueue) {
	it, arguments := item{"queue", q.Name, q.Vhost}, q.Arguments
	if strings.HasPrefix(q.Name, fsm.ReservedPrefix+"gen-") || bool(q.Exclusive) {
		p.note("%s belonged to one client, and is left out with its bindings", it)
		p.left[it] = true
		return
	}
	if q.Type != "" {
		arguments = slices.Clip(arguments).Append("x-queue-type", field.String(q.Type))
	}
	_, err := queue.ParseOptions(arguments, it.String())
	if q.Name == "" || strings.HasPrefix(q.Name, fsm.ReservedPrefix) {
		err = queue.PreconditionFailed.Errorf("a name must not be empty, or start with '%s'", fsm.ReservedPrefix)
	}
	if p.accepts(it, cmp.Or(p.rules.CheckDefinition(q.Arguments, q.Name), err)) {
		p.in(q.Vhost).Queues = append(p.in(q.Vhost).Queues, q.definition(q.Name))
		for _, key := range queue.UnreadArguments(q.Arguments) {
			p.unread[key]++
		}
	}
}

func (p *ImportPlan) addBinding(b *BindingJSON) {
	source, destination := item{"exchange", b.Source, b.Vhost}, item{cmp.Or(b.DestinationType, "queue"), b.Destination, b.Vhost}
	err := cmp.Or(p.rules.CheckDefinition(b.Arguments, b.Source, b.Destination, b.RoutingKey), missingExchange(b.Source))
	switch {
	case p.left[destination] || b.Source == "" && b.RoutingKey == b.Destination: // the first has been named, and the second always exists
		return
	case p.left[source]:
		err = queue.NotFound.Errorf("that exchange is left out")
	case destination.kind != "queue" && destination.kind != "exchange":
		err = queue.PreconditionFailed.Errorf("destination_type must be queue or exchange")
	}
	if err != nil {
		p.skip("the binding from '%s' to %s: %s", b.Source, destination, err.Text)
		return
	}
	p.in(b.Vhost).Bindings = append(p.in(b.Vhost).Bindings, queue.Binding{
		Source: b.Source, Destination: b.Destination, ToExchange: destination.kind == "exchange", Key: b.RoutingKey, Arguments: b.Arguments,
	})
}
