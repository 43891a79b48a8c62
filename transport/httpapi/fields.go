package httpapi

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
)

// A sortValue is a field's value in a form that can be ordered.
type sortValue struct {
	number float64
	text   string
}

// fieldReader returns what reads the field that a dotted path of JSON names leads to.
func fieldReader[Item any](path string) (read func(*Item) sortValue, ok bool) {
	var index []int
	t := reflect.TypeFor[Item]()
	for name := range strings.SplitSeq(path, ".") {
		if t.Kind() != reflect.Struct {
			return nil, false
		}
		fields := reflect.VisibleFields(t)
		i := slices.IndexFunc(fields, func(f reflect.StructField) bool {
			tag, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			return tag == name && tag != ""
		})
		if i < 0 {
			return nil, false
		}
		if index, t = append(index, fields[i].Index...), fields[i].Type; t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
	}
	return func(item *Item) sortValue {
		v, _ := reflect.ValueOf(item).Elem().FieldByIndexErr(index) // what is absent sorts as 0
		switch v = reflect.Indirect(v); {
		case v.CanInt():
			return sortValue{number: float64(v.Int())}
		case v.CanUint():
			return sortValue{number: float64(v.Uint())}
		case v.CanFloat():
			return sortValue{number: v.Float()}
		case v.Kind() == reflect.String:
			return sortValue{text: v.String()}
		case v.Kind() == reflect.Bool && v.Bool():
			return sortValue{number: 1}
		}
		return sortValue{}
	}, !slices.Contains([]reflect.Kind{reflect.Struct, reflect.Slice, reflect.Map}, t.Kind())
}

// columns is the fields to keep of an object, and of each of those in turn. Nil keeps all.
type columns map[string]columns

// maxColumnDepth is deeper than any field lies.
const maxColumnDepth = 8

func parseColumns(list string) (all columns) {
	for path := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		all = all.with(strings.SplitN(path, ".", maxColumnDepth))
	}
	return all
}

func (c columns) with(path []string) columns {
	if len(path) == 0 {
		return nil
	} else if c == nil {
		c = columns{}
	}
	c[path[0]] = c[path[0]].with(path[1:])
	return c
}

func (c columns) keep(value json.RawMessage) json.RawMessage {
	var fields map[string]json.RawMessage
	if c == nil || json.Unmarshal(value, &fields) != nil {
		return value
	}
	for name, field := range fields {
		if inner, wanted := c[name]; wanted {
			fields[name] = inner.keep(field)
		} else {
			delete(fields, name)
		}
	}
	kept, _ := json.Marshal(fields)
	return kept
}
