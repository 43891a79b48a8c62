package codec

import (
	"fmt"
	"iter"

	"github.com/sluicemq/sluice/queue/wire"
)

// Items reads a container's values in order. After its last one, or after a
// fault, it gives null: a caller reads all of a list's fields, and then checks Err.
type Items struct {
	rest       []byte
	left, read uint32
	// element is the format code that an array's items share, or 0.
	element byte
	err     error
}

// Items returns the reader of a list, a map or an array. Anything else is empty.
func (v Value) Items() (items Items) {
	if v.Kind < List || v.Kind > Array || v.code == codeList0 {
		return items
	}
	r := wire.NewReader(v.Data)
	items.left = readSize(&r, v.code)
	for v.Kind == Array && r.Err() == nil {
		if items.element = r.Uint8(); items.element != codeDescribed {
			break
		}
		_, rest, err := Read(r.Rest()) // the items' descriptor
		if err != nil {
			return Items{err: err}
		}
		r = wire.NewReader(rest)
	}
	if items.rest = r.Rest(); r.Err() != nil {
		items.Fail(r.Err())
	} else if kindOf[items.element] == kindCount {
		items.Fail(fmt.Errorf("unknown format code %#02x for an array's items", items.element))
	}
	return items
}

// Fields returns the descriptor and the fields of a described list.
func (v Value) Fields() (Descriptor, Items) {
	descriptor, list := v.Open()
	if list.Kind != List {
		return descriptor, Items{err: fmt.Errorf("expected a list, and got a %s", list.Kind)}
	}
	return descriptor, list.Items()
}

// Err returns the first fault.
func (items *Items) Err() error { return items.err }

// Fail records a fault, unless it is nil or not the first.
func (items *Items) Fail(err error) {
	if err != nil && items.err == nil {
		items.err, items.left = err, 0
	}
}

// More reports whether Next has a value to give.
func (items *Items) More() bool { return items.left > 0 }

// Len returns how many values the container claims to have left.
func (items *Items) Len() int { return int(items.left) }

// Next returns the next value.
func (items *Items) Next() (v Value) {
	if items.read++; items.left == 0 {
		return v
	}
	items.left--
	var err error
	if items.element == 0 {
		v, items.rest, err = Read(items.rest)
	} else {
		v, items.rest, err = readPrimitive(items.element, items.rest)
	}
	items.Fail(err)
	return v
}

// Optional returns the next field, which must be null or of the kind.
func (items *Items) Optional(kind Kind) Value {
	v := items.Next()
	if v.Kind != kind && v.Kind != Null {
		items.Fail(fmt.Errorf("field %d must be a %s, and is a %s", items.read, kind, v.Kind))
		return Value{}
	}
	return v
}

// Required returns the next field, which must be of the kind.
func (items *Items) Required(kind Kind) Value {
	v := items.Optional(kind)
	if v.IsNull() {
		items.Fail(fmt.Errorf("field %d, a %s, is mandatory", items.read, kind))
	}
	return v
}

// Skip passes over fields.
func (items *Items) Skip(count int) {
	for range count {
		items.Next()
	}
}

// Pairs yields a map's keys and values, up to any fault.
func (v Value) Pairs() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		for items := v.Items(); v.Kind == Map && items.More(); {
			if key, value := items.Next(), items.Next(); items.err != nil || !yield(key, value) {
				return
			}
		}
	}
}

// Has reports whether a field that takes one symbol or several has this one.
func (v Value) Has(symbol string) bool {
	items := v.Items()
	if items.More() {
		v = items.Next()
	}
	for ; v.IsText(); v = items.Next() {
		if string(v.Data) == symbol {
			return true
		}
	}
	return false
}
