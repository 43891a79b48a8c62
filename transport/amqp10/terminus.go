package amqp10

import (
	"errors"
	"slices"

	"github.com/sluicemq/sluice/transport/amqp10/codec"
)

// The expiry policies that we tell apart.
const (
	expireOnDetach = "link-detach"
	expireNever    = "never"
)

// A terminus is a source or a target. Its values are views of the client's attach.
type terminus struct {
	whole codec.Value
	// kind is Undescribed if the client sent none.
	kind             codec.Descriptor
	address          string
	durable, timeout uint32
	expiry           string
	dynamic          bool
	capabilities     codec.Value

	// These are a source's alone.
	copies         bool
	filters        []filter
	defaultOutcome state
	outcomes       codec.Value
}

// A filter is an entry of a source's filter set, of a kind that we know.
type filter struct {
	key, value codec.Value
	kind       codec.Descriptor
	text       string
}

func (t *terminus) parse(v codec.Value, maxNesting int) error {
	var fields codec.Items
	t.kind, fields = v.Fields()
	if t.whole = v; v.IsNull() {
		return nil
	}
	fields.Fail(v.Validate(maxNesting))
	switch t.kind {
	case codec.Coordinator:
		t.capabilities = fields.Next()
		return fields.Err()
	case codec.Source, codec.Target:
	default:
		return errors.New("a terminus must be a source, a target or a coordinator")
	}
	address := fields.Next()
	if !address.IsText() && !address.IsNull() {
		return errors.New("an address must be a string")
	}
	t.address, t.durable = string(address.Data), uint32(fields.Optional(codec.Uint).Uint())
	t.expiry, t.timeout = string(fields.Optional(codec.Symbol).Data), uint32(fields.Optional(codec.Uint).Uint())
	t.dynamic = fields.Optional(codec.Bool).Bool()
	if fields.Skip(1); t.kind == codec.Source {
		t.copies = string(fields.Optional(codec.Symbol).Data) == "copy"
		t.parseFilters(fields.Optional(codec.Map))
		fields.Fail(t.defaultOutcome.parse(fields.Optional(codec.Described)))
		t.outcomes = fields.Next()
	}
	t.capabilities = fields.Next()
	return fields.Err()
}

// selectorNames are the keys under which a selector is known without its descriptor.
var selectorNames = map[string]bool{"jms-selector": true, "selector": true, "apache.org:selector-filter:string": true}

func (t *terminus) parseFilters(set codec.Value) {
	for key, value := range set.Pairs() {
		kind, content := value.Open()
		if kind >= codec.Unknown && selectorNames[string(key.Data)] {
			kind = codec.SelectorFilter
		}
		if kind == codec.TopicBindingFilter {
			kind = codec.DirectBindingFilter // either gives the binding's key
		}
		known := kind == codec.NoLocalFilter || content.IsText() && (kind == codec.SelectorFilter || kind == codec.DirectBindingFilter)
		if _, repeated := t.filter(kind); known && !repeated {
			t.filters = append(t.filters, filter{key, value, kind, string(content.Data)})
		}
	}
}

func (t *terminus) filter(kind codec.Descriptor) (text string, found bool) {
	for _, f := range t.filters {
		if f.kind == kind {
			return f.text, true
		}
	}
	return "", false
}

func (t *terminus) has(capabilities ...string) bool {
	return slices.ContainsFunc(capabilities, t.capabilities.Has)
}

func (t *terminus) wantsTopic() bool { return t.has("topic", "temporary-topic") }

// write writes the terminus as it has been set up, which tells the client what was granted.
func (t *terminus) write(w *codec.Writer) {
	if t.kind == codec.Coordinator {
		w.Fields(t.kind).Symbols("amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn").End()
		return
	}
	if w.Fields(t.kind); t.address == "" {
		w.Null()
	} else {
		w.String(t.address)
	}
	if w.Uint(t.durable); t.expiry == "" {
		w.Null()
	} else {
		w.Symbol(t.expiry)
	}
	if w.Uint(t.timeout).Bool(t.dynamic); t.dynamic && t.timeout == 0 {
		w.Map().Symbol("lifetime-policy").Empty(codec.DeleteOnClose).End()
	} else {
		w.Null()
	}
	if t.kind == codec.Source {
		t.writeSource(w)
	}
	w.Value(t.capabilities).End()
}

func (t *terminus) writeSource(w *codec.Writer) {
	if t.copies {
		w.Symbol("copy")
	} else {
		w.Symbol("move")
	}
	if len(t.filters) == 0 {
		w.Null()
	} else {
		w.Map()
		for _, f := range t.filters {
			w.Value(f.key).Value(f.value)
		}
		w.End()
	}
	t.defaultOutcome.write(w)
	w.Value(t.outcomes)
}
