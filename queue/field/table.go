package field

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/queue/wire"
)

// A Table is an encoded field table without its length. Reading a malformed
// one stops at the fault, so check a client's table with Validate first.
type Table []byte

// All yields the table's keys and values in order.
func (t Table) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for r := wire.NewReader(t); r.Len() > 0; {
			key := r.Short()
			if value, err := readValue(&r); err != nil || !yield(key, value) {
				return
			}
		}
	}
}

// Get returns the first value under key, or one whose kind is Missing.
func (t Table) Get(key string) Value {
	for k, v := range t.All() {
		if string(k) == key {
			return v
		}
	}
	return Value{}
}

// Append adds a field, as the built-in append does: it may reuse t's memory.
func (t Table) Append(key string, v Value) Table {
	return v.appendTo(wire.AppendShort(t, key))
}

// Without returns a copy that lacks the given keys.
func (t Table) Without(keys ...string) Table {
	out := make(Table, 0, len(t))
	for k, v := range t.All() {
		if !slices.Contains(keys, string(k)) {
			out = v.appendTo(wire.AppendShort(out, k))
		}
	}
	return out
}

// With returns a copy in which key has the given value.
func (t Table) With(key string, v Value) Table { return t.Without(key).Append(key, v) }

// Map returns the first value of each key.
func (t Table) Map() map[string]Value {
	m := map[string]Value{}
	for k, v := range t.All() {
		if _, seen := m[string(k)]; !seen {
			m[string(k)] = v
		}
	}
	return m
}

// Equal compares by value, in any order.
func (t Table) Equal(u Table) bool {
	return string(t) == string(u) || maps.EqualFunc(t.Map(), u.Map(), Value.Equal)
}

// Validate checks the encoding, and that tables and arrays nest at most
// maxNesting deep, counting t itself.
func (t Table) Validate(maxNesting int) error {
	return validate(Nested(t), 1, maxNesting)
}

func validate(container Value, depth, maxNesting int) error {
	if depth > maxNesting {
		return fmt.Errorf("tables nest deeper than the limit of %d (max-table-nesting)", maxNesting)
	}
	for r := wire.NewReader(container.Data); r.Len() > 0; {
		if container.Kind == KindTable {
			r.Short()
		}
		v, err := readValue(&r)
		if err == nil && (v.Kind == KindTable || v.Kind == KindArray) {
			err = validate(v, depth+1, maxNesting)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
