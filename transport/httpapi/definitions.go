package httpapi

import (
	"cmp"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

func (s *Server) definitionRoutes() {
	for _, path := range []string{"/api/definitions", "/api/definitions/{vhost}"} {
		s.route("GET "+path, administrator, exportDefinitions)
		s.route("POST "+path, administrator, importDefinitions)
	}
}

// MaxDefinitionsBytes bounds a definitions file. A larger one is refused.
const MaxDefinitionsBytes = 64 << 20

// definitionsJSON is a definitions file, in RabbitMQ's format.
type definitionsJSON struct {
	RabbitVersion   string `json:"rabbit_version"`
	RabbitMQVersion string `json:"rabbitmq_version"`
	ProductName     string `json:"product_name"`
	ProductVersion  string `json:"product_version"`
	// OriginalVhost is set in the file of one vhost, whose items name none.
	OriginalVhost string `json:"original_vhost_name,omitempty"`

	Users            []definedUser        `json:"users,omitzero"`
	Vhosts           []definedVhost       `json:"vhosts,omitzero"`
	Permissions      []PermissionJSON     `json:"permissions,omitzero"`
	TopicPermissions []definedTopicAccess `json:"topic_permissions,omitzero"`
	GlobalParameters []definedParameter   `json:"global_parameters,omitzero"`
	Parameters       []definedParameter   `json:"parameters"`
	Policies         []PolicyJSON         `json:"policies"`
	Queues           []definedQueue       `json:"queues"`
	Exchanges        []definedExchange    `json:"exchanges"`
	Bindings         []BindingJSON        `json:"bindings"`
}

type definedUser struct {
	UserJSON
	Limits field.Table `json:"limits,omitempty"`
}

type definedVhost struct {
	Name string `json:"name"`
	VhostSettingsJSON
	Metadata VhostSettingsJSON `json:"metadata"`
	Limits   field.Value       `json:"limits,omitzero"`
}

type definedTopicAccess struct{ User, Vhost, Exchange string }

type definedParameter struct {
	Vhost     string          `json:"vhost,omitempty"`
	Component string          `json:"component,omitempty"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
}

type definedQueue struct {
	Name  string `json:"name"`
	Vhost string `json:"vhost,omitempty"`
	// Type is what newer RabbitMQs write beside x-queue-type.
	Type string `json:"type,omitempty"`
	QueueSettingsJSON
}

type definedExchange struct {
	Name  string `json:"name"`
	Vhost string `json:"vhost,omitempty"`
	ExchangeSettingsJSON
}

// The parameters that have a meaning here.
const (
	operatorPolicyComponent = "operator_policy"
	clusterNameParameter    = "cluster_name"
)

func exportDefinitions(c *call) *queue.Error {
	d := &definitionsJSON{
		RabbitVersion: followedVersion, RabbitMQVersion: followedVersion, ProductName: productName, ProductVersion: c.broker.Version,
		OriginalVhost: c.name("vhost"), Parameters: []definedParameter{}, Queues: []definedQueue{}, Exchanges: []definedExchange{}, Bindings: []BindingJSON{},
	}
	var found foundBindings
	var passing []QueueNameJSON
	// One read, so that every binding in the file has its ends.
	if err := c.read(func(m *fsm.Machine, _ int64) *queue.Error {
		d.addSettings(c, m)
		for v := range c.vhosts(m) {
			passing = append(passing, d.addContents(v)...)
			found.add(v.Name, slices.Collect(v.Bindings()))
		}
		return nil
	}); err != nil {
		return err
	}
	slices.SortFunc(d.Queues, func(a, b definedQueue) int { return cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name)) })
	d.addBindings(found.bindings, passing)
	if d.OriginalVhost != "" {
		d.eachVhostName(func(name *string) { *name = "" })
	}
	if name := c.r.URL.Query().Get("download"); name != "" {
		c.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}
	return respond(c, d)
}

func (d *definitionsJSON) addSettings(c *call, m *fsm.Machine) {
	d.Policies = append([]PolicyJSON{}, policyKind(false).find(c, m)...)
	for _, p := range policyKind(true).find(c, m) {
		value, _ := json.Marshal(PolicyJSON{Pattern: p.Pattern, ApplyTo: p.ApplyTo, Definition: p.Definition, Priority: p.Priority, PublicOnly: p.PublicOnly})
		d.Parameters = append(d.Parameters, definedParameter{p.Vhost, operatorPolicyComponent, p.Name, value})
	}
	if d.OriginalVhost != "" {
		return
	}
	permissions, _ := c.permissions(m)
	d.Users, d.Permissions = []definedUser{}, append([]PermissionJSON{}, permissions...)
	d.TopicPermissions, d.GlobalParameters = []definedTopicAccess{}, []definedParameter{}
	for user := range m.Users() {
		d.Users = append(d.Users, definedUser{UserJSON: describeUser(user)})
	}
	for v := range m.Vhosts() {
		settings := VhostSettingsJSON{Description: v.Description, Tags: v.Tags}
		d.Vhosts = append(d.Vhosts, definedVhost{Name: v.Name, VhostSettingsJSON: settings, Metadata: settings})
	}
	if m.ClusterName != "" {
		value, _ := json.Marshal(m.ClusterName)
		d.GlobalParameters = append(d.GlobalParameters, definedParameter{Name: clusterNameParameter, Value: value})
	}
}

// addContents adds what can be declared, and returns the queues that belong to one client.
func (d *definitionsJSON) addContents(v *fsm.Vhost) (passing []QueueNameJSON) {
	d.Queues = slices.Grow(d.Queues, v.QueueCount())
	for q := range v.Queues() {
		if q.Exclusive || strings.HasPrefix(q.Name, fsm.ReservedPrefix) {
			passing = append(passing, QueueNameJSON{q.Name, v.Name})
		} else if q.Exchange() == nil {
			settings := QueueSettingsJSON{Durable: Flag(q.Durable), AutoDelete: Flag(q.AutoDelete), Arguments: q.Arguments}
			d.Queues = append(d.Queues, definedQueue{Name: q.Name, Vhost: v.Name, QueueSettingsJSON: settings})
		}
	}
	for x := range v.Exchanges() {
		if x.Name != "" && !strings.HasPrefix(x.Name, fsm.ReservedPrefix) {
			settings := ExchangeSettingsJSON{x.Type, Flag(x.Durable), Flag(x.AutoDelete), Flag(x.Internal), x.Arguments}
			d.Exchanges = append(d.Exchanges, definedExchange{x.Name, v.Name, settings})
		}
	}
	return passing
}

func (d *definitionsJSON) addBindings(bindings []vhostBinding, passing []QueueNameJSON) {
	left := map[QueueNameJSON]bool{}
	for _, name := range passing {
		left[name] = true
	}
	slices.SortFunc(bindings, vhostBinding.compare)
	for _, b := range bindings {
		if b.ToExchange || !left[QueueNameJSON{b.Destination, b.vhost}] {
			described := b.describe()
			described.PropertiesKey = ""
			d.Bindings = append(d.Bindings, described)
		}
	}
}

// eachVhostName visits the vhost of each item that lies in one.
func (d *definitionsJSON) eachVhostName(visit func(*string)) {
	for i := range d.Parameters {
		visit(&d.Parameters[i].Vhost)
	}
	for i := range d.Policies {
		visit(&d.Policies[i].Vhost)
	}
	for i := range d.Queues {
		visit(&d.Queues[i].Vhost)
	}
	for i := range d.Exchanges {
		visit(&d.Exchanges[i].Vhost)
	}
	for i := range d.Bindings {
		visit(&d.Bindings[i].Vhost)
	}
}

// ImportJSON answers an import of which there is something to say.
type ImportJSON struct {
	// Skipped names what cannot be honoured, and was left out because the caller asked for that.
	Skipped []string `json:"skipped,omitempty"`
	// Notes names what has no effect here, and needs none.
	Notes []string `json:"notes,omitempty"`
}

func importDefinitions(c *call) *queue.Error {
	request, err := c.begin()
	if err != nil {
		return err
	}
	if form, err := c.r.MultipartReader(); err == nil {
		c.r.Body = io.NopCloser(strings.NewReader(""))
		for part, err := form.NextPart(); err == nil; part, err = form.NextPart() {
			if part.FormName() == "file" {
				c.r.Body = part
				break
			}
		}
	}
	text, err := c.body(MaxDefinitionsBytes)
	if err != nil {
		return err
	}
	plan, err := PlanImport(&c.broker.Options, text, c.name("vhost"))
	if err == nil && !c.flag("skip_unsupported") {
		err = plan.Complete("skip_unsupported=true")
	}
	if err == nil {
		_, err = request.Import(&plan.Definitions, "")
	}
	if err != nil {
		return err
	}
	if c.broker.SpreadAccess(c.r.Context()); len(plan.Skipped)+len(plan.Notes) > 0 {
		return respond(c, plan.ImportJSON)
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
