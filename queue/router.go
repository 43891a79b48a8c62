package queue

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
)

// A Binding sends an exchange's matching messages to a queue or another exchange.
type Binding struct {
	Source      string
	Destination string
	ToExchange  bool        `codec:",omitempty"`
	Key         string      `codec:",omitempty"`
	Arguments   field.Table `codec:",omitempty"`
}

// Compare orders bindings by their fields.
func (b *Binding) Compare(c *Binding) int {
	return cmp.Or(cmp.Compare(b.Source, c.Source), cmp.Compare(wire.Bit(b.ToExchange), wire.Bit(c.ToExchange)),
		cmp.Compare(b.Destination, c.Destination), cmp.Compare(b.Key, c.Key), bytes.Compare(b.Arguments, c.Arguments))
}

// A Router finds the bindings of one exchange that match a message. What it
// finds depends only on the set of bindings; the order in which it finds them
// depends on its history, so callers must not let that reach state.
type Router interface {
	// Check refuses a binding that makes no sense for this type of exchange.
	Check(b *Binding) *Error
	Add(b *Binding)
	// Remove does nothing to a binding that has not been added.
	Remove(b *Binding)
	// Match appends the bindings that match the head under the given key.
	Match(found []*Binding, key []byte, head *Head) []*Binding
}

// NewRouter returns an empty router for the exchange.
func (o *ExchangeOptions) NewRouter() Router {
	switch o.Routing {
	case Fanout:
		return &fanoutRouter{}
	case Topic:
		return &topicRouter{}
	case HeadersType:
		return &headersRouter{}
	case ConsistentHash:
		return &hashRouter{header: o.hashHeader, property: o.hashProperty}
	}
	return directRouter{}
}

// bindingList is a sorted list of bindings.
type bindingList []*Binding

func (l *bindingList) Add(b *Binding) {
	i, _ := slices.BinarySearchFunc(*l, b, (*Binding).Compare)
	*l = slices.Insert(*l, i, b)
}

func (l *bindingList) Remove(b *Binding) {
	if i, found := slices.BinarySearchFunc(*l, b, (*Binding).Compare); found {
		*l = cut(*l, i)
	}
}

type fanoutRouter struct{ bindingList }

func (*fanoutRouter) Check(*Binding) *Error { return nil }

func (r *fanoutRouter) Match(found []*Binding, _ []byte, _ *Head) []*Binding {
	return append(found, r.bindingList...)
}

type directRouter map[string]bindingList

func (directRouter) Check(*Binding) *Error { return nil }

func (r directRouter) Add(b *Binding) {
	list := r[b.Key]
	list.Add(b)
	r[b.Key] = list
}

func (r directRouter) Remove(b *Binding) {
	list := r[b.Key]
	list.Remove(b)
	if r[b.Key] = list; len(list) == 0 {
		delete(r, b.Key)
	}
}

func (r directRouter) Match(found []*Binding, key []byte, _ *Head) []*Binding {
	return append(found, r[string(key)]...)
}

type headersRouter struct{ bindingList }

func (*headersRouter) Check(b *Binding) *Error {
	a := ReadArguments(b.Arguments, "a binding to exchange '"+b.Source+"'")
	a.OneOf("x-match", "all", "any", "all-with-x", "any-with-x")
	return a.Err()
}

func (r *headersRouter) Match(found []*Binding, _ []byte, head *Head) []*Binding {
	headers := head.Properties.Headers()
	for _, b := range r.bindingList {
		if headersMatch(b.Arguments, headers) {
			found = append(found, b)
		}
	}
	return found
}

func headersMatch(wanted, headers field.Table) bool {
	mode := wanted.Get("x-match").Data
	matchAny, withX := bytes.HasPrefix(mode, []byte("any")), bytes.HasSuffix(mode, []byte("-with-x"))
	for key, want := range wanted.All() {
		if string(key) == "x-match" || !withX && bytes.HasPrefix(key, []byte("x-")) {
			continue
		}
		got := headers.Get(string(key))
		// A void value asks only that the header be present.
		if matches := got.Kind != field.Missing && (want.Kind == field.KindVoid || want.Equal(got)); matches == matchAny {
			return matchAny
		}
	}
	return !matchAny
}
