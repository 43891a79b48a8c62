package httpapi

import (
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

func (s *Server) exchangeRoutes() {
	s.route("GET /api/exchanges", management, listExchanges)
	s.route("GET /api/exchanges/{vhost}", management, listExchanges)
	s.route("GET /api/exchanges/{vhost}/{name}", management, getExchange)
	s.route("PUT /api/exchanges/{vhost}/{name}", management, putExchange)
	s.route("DELETE /api/exchanges/{vhost}/{name}", management, deleteExchange)
}

// DefaultExchange stands in a path for the exchange whose name is empty.
const DefaultExchange = "amq.default"

func (c *call) exchangeName(wildcard string) string {
	if name := c.name(wildcard); name != DefaultExchange {
		return name
	}
	return ""
}

// ExchangeSettingsJSON is the body of an exchange's PUT.
type ExchangeSettingsJSON struct {
	Type       string      `json:"type"`
	Durable    Flag        `json:"durable"`
	AutoDelete Flag        `json:"auto_delete"`
	Internal   Flag        `json:"internal"`
	Arguments  field.Table `json:"arguments"`
}

func (s *ExchangeSettingsJSON) definition(name string) fsm.ExchangeDefinition {
	return fsm.ExchangeDefinition{
		Name: name, Type: s.Type, Durable: bool(s.Durable), AutoDelete: bool(s.AutoDelete), Internal: bool(s.Internal), Arguments: s.Arguments,
	}
}

// ExchangeJSON is an exchange as RabbitMQ describes one, with Sluice's own fields after.
type ExchangeJSON struct {
	Name       string      `json:"name"`
	Vhost      string      `json:"vhost"`
	Type       string      `json:"type"`
	Durable    bool        `json:"durable"`
	AutoDelete bool        `json:"auto_delete"`
	Internal   bool        `json:"internal"`
	Arguments  field.Table `json:"arguments"`
	Policy     string      `json:"policy,omitempty"`

	// Consumable is set if each message goes to one subscriber.
	Consumable bool `json:"consumable,omitempty"`
	// Queue names its backlog or history queue.
	Queue string `json:"queue,omitempty"`
}

func describeExchange(vhost string, x *fsm.Exchange) ExchangeJSON {
	body := ExchangeJSON{
		Name: x.Name, Vhost: vhost, Type: x.Type, Durable: x.Durable, AutoDelete: x.AutoDelete, Internal: x.Internal,
		Arguments: x.Arguments, Policy: x.Policy(), Consumable: x.Consumable(),
	}
	if q := x.Topic(); q != nil {
		body.Queue = q.Name
	}
	return body
}

// exchange returns an exchange of the path's vhost.
func (c *call) exchange(m *fsm.Machine, wildcard string) (*fsm.Exchange, *queue.Error) {
	v, err := m.Vhost(c.name("vhost"))
	if err != nil {
		return nil, err
	}
	return v.Exchange(c.exchangeName(wildcard))
}

func listExchanges(c *call) *queue.Error {
	return listRead(c, func(x *ExchangeJSON) string { return x.Name }, func(m *fsm.Machine) (items []ExchangeJSON, _ *queue.Error) {
		for v := range c.vhosts(m) {
			for x := range v.Exchanges() {
				items = append(items, describeExchange(v.Name, x))
			}
		}
		return items, nil
	})
}

func getExchange(c *call) *queue.Error {
	return respondRead(c, func(m *fsm.Machine, _ int64) (ExchangeJSON, *queue.Error) {
		x, err := c.exchange(m, "name")
		if err != nil {
			return ExchangeJSON{}, err
		}
		return describeExchange(c.name("vhost"), x), nil
	})
}

func putExchange(c *call) *queue.Error {
	body := ExchangeSettingsJSON{Type: queue.Direct}
	if err := decode(c, maxBodyBytes, &body); err != nil {
		return err
	}
	return c.put(&fsm.DeclareExchange{ExchangeDefinition: body.definition(c.exchangeName("name"))})
}

func deleteExchange(c *call) *queue.Error {
	name := c.exchangeName("name")
	return c.remove(&fsm.DeleteExchange{Name: name, IfUnused: c.condition("if-unused")}, "exchange", name)
}
