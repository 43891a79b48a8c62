package cli

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/sluicemq/sluice/queue/field"
)

// cell shows a value in a table.
func cell(v field.Value) string {
	var parts []string
	switch text, isText := v.Text(); {
	case isText && text == "":
		return `""`
	case isText:
		return safe(text)
	case len(v.Data) == 0:
		return "-"
	case v.Kind == field.KindArray:
		for item := range v.Items() {
			parts = append(parts, cell(item))
		}
		return strings.Join(parts, ", ")
	case v.Kind == field.KindTable:
		for key, item := range v.Table().All() {
			parts = append(parts, safe(string(key))+"="+cell(item))
		}
		return strings.Join(parts, " ")
	}
	return v.String()
}

func splitColumn(column string) (heading, name string) {
	heading, name, named := strings.Cut(column, "=")
	if !named {
		name = column
	}
	return strings.ToUpper(strings.ReplaceAll(heading, "_", " ")), name
}

func (o *output) aligned(write func(row func(cells ...string))) {
	w := tabwriter.NewWriter(o, 0, 0, 2, ' ', 0)
	write(func(cells ...string) { _, _ = fmt.Fprintln(w, strings.Join(cells, "\t")) })
	_ = w.Flush()
}

// table prints an array of objects. A column's field may be a path with dots.
func (o *output) table(items field.Value, columns []string) {
	o.aligned(func(row func(...string)) {
		cells, paths := make([]string, len(columns)), make([][]string, len(columns))
		for i, column := range columns {
			heading, name := splitColumn(column)
			cells[i], paths[i] = heading, strings.Split(name, ".")
		}
		row(cells...)
		for item := range items.Items() {
			for i, path := range paths {
				v := item
				for _, key := range path {
					v = v.Table().Get(key)
				}
				cells[i] = cell(v)
			}
			row(cells...)
		}
	})
}

// fields prints an object, one field a line.
func (o *output) fields(object field.Value) {
	o.aligned(func(row func(...string)) {
		var flatten func(name string, v field.Value)
		flatten = func(name string, v field.Value) {
			switch {
			case v.Kind == field.KindTable && len(v.Data) > 0:
				for key, item := range v.Table().All() {
					flatten(strings.TrimPrefix(name+"."+safe(string(key)), "."), item)
				}
			case v.Kind == field.KindArray && len(v.Data) > 0 && field.Kind(v.Data[0]) == field.KindTable:
				for item := range v.Items() {
					row(name, cell(item))
				}
			default:
				row(name, cell(v))
			}
		}
		flatten("", object)
	})
}
