package httpapi

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

func (s *Server) bindingRoutes() {
	s.route("GET /api/bindings", management, listBindings(allBindings))
	s.route("GET /api/bindings/{vhost}", management, listBindings(allBindings))
	s.route("GET /api/queues/{vhost}/{name}/bindings", management, listBindings(bindingsToQueue))
	s.route("GET /api/exchanges/{vhost}/{name}/bindings/source", management, listBindings(bindingsFromExchange))
	s.route("GET /api/exchanges/{vhost}/{name}/bindings/destination", management, listBindings(bindingsToExchange))
	const between = "/api/bindings/{vhost}/e/{source}/{kind}/{name}"
	s.route("GET "+between, management, listBindings(bindingsBetween))
	s.route("POST "+between, management, postBinding)
	s.route("GET "+between+"/{key}", management, getBinding)
	s.route("DELETE "+between+"/{key}", management, deleteBinding)
}

// BindingSettingsJSON is the body of a binding's POST.
type BindingSettingsJSON struct {
	RoutingKey string      `json:"routing_key"`
	Arguments  field.Table `json:"arguments"`
}

// BindingJSON is a binding.
type BindingJSON struct {
	Source      string `json:"source"`
	Vhost       string `json:"vhost"`
	Destination string `json:"destination"`
	// DestinationType is "queue" or "exchange".
	DestinationType string      `json:"destination_type"`
	RoutingKey      string      `json:"routing_key"`
	Arguments       field.Table `json:"arguments"`
	// PropertiesKey tells it from others between the same ends, and ends its path.
	PropertiesKey string `json:"properties_key,omitempty"`
}

type vhostBinding struct {
	vhost string
	*queue.Binding
}

func (b vhostBinding) compare(c vhostBinding) int {
	return cmp.Or(strings.Compare(b.vhost, c.vhost), b.Compare(c.Binding))
}

func (b vhostBinding) describe() BindingJSON {
	body := BindingJSON{b.Source, b.vhost, b.Destination, "queue", b.Key, b.Arguments, propertiesKey(b.Binding)}
	if b.ToExchange {
		body.DestinationType = "exchange"
	}
	return body
}

func propertiesKey(b *queue.Binding) string {
	key := strings.ReplaceAll(url.QueryEscape(b.Key), "~", "%7E")
	if len(b.Arguments) == 0 {
		return cmp.Or(key, "~")
	}
	canonical, _ := b.Arguments.MarshalJSON()
	hash := sha256.Sum256(canonical)
	return key + "~" + base64.RawURLEncoding.EncodeToString(hash[:9])
}

// A bindingFinder adds bindings from within a read.
type bindingFinder func(c *call, m *fsm.Machine, found *foundBindings) *queue.Error

type foundBindings struct {
	bindings []vhostBinding
	// queues stand for their bindings to the default exchange, which are not stored.
	queues map[string][]*fsm.Queue
}

func (f *foundBindings) add(vhost string, bindings []*queue.Binding) {
	for _, b := range bindings {
		f.bindings = append(f.bindings, vhostBinding{vhost, b})
	}
}

// findBindings returns, in order, what find finds and the user sees.
func (c *call) findBindings(find bindingFinder) ([]vhostBinding, *queue.Error) {
	found := &foundBindings{queues: map[string][]*fsm.Queue{}}
	if err := c.read(func(m *fsm.Machine, _ int64) *queue.Error { return find(c, m, found) }); err != nil {
		return nil, err
	}
	for vhost, queues := range found.queues {
		for _, q := range queues {
			found.add(vhost, []*queue.Binding{{Destination: q.Name, Key: q.Name}})
		}
	}
	bindings := slices.DeleteFunc(found.bindings, func(b vhostBinding) bool { return !b.ToExchange && !c.user.SeesQueue(b.Destination) })
	slices.SortFunc(bindings, vhostBinding.compare)
	return bindings, nil
}

func listBindings(find bindingFinder) func(*call) *queue.Error {
	return func(c *call) *queue.Error {
		bindings, err := c.findBindings(find)
		if err != nil {
			return err
		}
		destination := func(b vhostBinding) string { return b.Destination }
		return listing[vhostBinding, BindingJSON]{bindings, destination, describeEach(vhostBinding.describe)}.respond(c)
	}
}

func allBindings(c *call, m *fsm.Machine, found *foundBindings) *queue.Error {
	for v := range c.vhosts(m) {
		found.add(v.Name, slices.Collect(v.Bindings()))
		found.queues[v.Name] = slices.Collect(v.Queues())
	}
	return nil
}

func bindingsToQueue(c *call, m *fsm.Machine, found *foundBindings) *queue.Error {
	q, err := c.visibleQueue(m, c.name("name"))
	if err == nil {
		found.add(c.name("vhost"), slices.Collect(q.Bindings()))
		found.queues[c.name("vhost")] = []*fsm.Queue{q}
	}
	return err
}

func bindingsToExchange(c *call, m *fsm.Machine, found *foundBindings) *queue.Error {
	x, err := c.exchange(m, "name")
	if err == nil {
		found.add(c.name("vhost"), slices.Collect(x.Inbound()))
	}
	return err
}

func bindingsFromExchange(c *call, m *fsm.Machine, found *foundBindings) *queue.Error {
	x, err := c.exchange(m, "name")
	if err != nil {
		return err
	}
	v, _ := m.Vhost(c.name("vhost"))
	if x.Name == "" {
		found.queues[v.Name] = slices.Collect(v.Queues())
	}
	found.add(v.Name, slices.DeleteFunc(slices.Collect(v.Bindings()), func(b *queue.Binding) bool { return b.Source != x.Name }))
	return nil
}

// ends returns a binding between the ends that the path names.
func (c *call) ends() (queue.Binding, *queue.Error) {
	switch source := c.exchangeName("source"); c.name("kind") {
	case "q":
		return queue.Binding{Source: source, Destination: c.name("name")}, nil
	case "e":
		return queue.Binding{Source: source, Destination: c.exchangeName("name"), ToExchange: true}, nil
	}
	return queue.Binding{}, queue.NotFound.Errorf("a binding leads to 'q', a queue, or to 'e', an exchange")
}

func bindingsBetween(c *call, m *fsm.Machine, found *foundBindings) *queue.Error {
	ends, err := c.ends()
	switch {
	case err != nil:
	case ends.ToExchange:
		err = bindingsToExchange(c, m, found)
	default:
		err = bindingsToQueue(c, m, found)
	}
	if ends.Source != "" {
		clear(found.queues)
	}
	found.bindings = slices.DeleteFunc(found.bindings, func(b vhostBinding) bool { return b.Source != ends.Source })
	return err
}

func postBinding(c *call) *queue.Error {
	var body BindingSettingsJSON
	b, err := c.ends()
	if err = cmp.Or(err, decode(c, maxBodyBytes, &body)); err != nil {
		return err
	}
	b.Key, b.Arguments = body.RoutingKey, body.Arguments
	if _, err := c.do(&fsm.Bind{Binding: b}); err != nil {
		return err
	}
	c.w.Header().Set("Location", url.PathEscape(b.Destination)+"/"+url.PathEscape(propertiesKey(&b)))
	c.w.WriteHeader(http.StatusCreated)
	return nil
}

// namedBinding returns the binding whose properties key ends the path. For one
// without arguments, its routing key will do.
func (c *call) namedBinding() (vhostBinding, *queue.Error) {
	bindings, err := c.findBindings(bindingsBetween)
	key := c.name("key")
	i := slices.IndexFunc(bindings, func(b vhostBinding) bool { return propertiesKey(b.Binding) == key })
	if i < 0 {
		i = slices.IndexFunc(bindings, func(b vhostBinding) bool { return b.Key == key && len(b.Arguments) == 0 })
	}
	if i < 0 {
		return vhostBinding{}, cmp.Or(err, queue.NotFound.Errorf("no binding '%s' from '%s' to '%s'", key, c.name("source"), c.name("name")))
	}
	return bindings[i], nil
}

func getBinding(c *call) *queue.Error {
	b, err := c.namedBinding()
	if err != nil {
		return err
	}
	return respond(c, b.describe())
}

func deleteBinding(c *call) *queue.Error {
	b, err := c.namedBinding()
	if err != nil {
		return err
	}
	return c.remove(&fsm.Unbind{Binding: *b.Binding}, "binding", c.name("key"))
}
