package queue

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
)

// Arguments reads typed values from a table of arguments. It keeps the first
// fault, so a caller reads all that it wants and then checks Err.
type Arguments struct {
	table field.Table
	owner string
	known []string
	err   *Error
}

// ReadArguments returns a reader whose errors speak of owner, such as "queue 'jobs'".
func ReadArguments(table field.Table, owner string) *Arguments {
	return &Arguments{table: table, owner: owner}
}

// Err returns the first fault.
func (a *Arguments) Err() *Error { return a.err }

// Refuse records a fault in the named argument.
func (a *Arguments) Refuse(key, format string, args ...any) {
	if a.err == nil {
		a.err = PreconditionFailed.Errorf("invalid arg '%s' for %s: %s", key, a.owner, fmt.Sprintf(format, args...))
	}
}

// Has reports whether the argument is given.
func (a *Arguments) Has(key string) bool { return a.table.Get(key).Kind != field.Missing }

func (a *Arguments) get(key string) (field.Value, bool) {
	a.known = append(a.known, key)
	v := a.table.Get(key)
	return v, v.Kind != field.Missing
}

// Int returns a whole number between least and most, or absent.
func (a *Arguments) Int(key string, absent, least, most int64) int64 {
	v, given := a.get(key)
	switch n, ok := v.Whole(); {
	case !given:
	case !ok:
		a.Refuse(key, "%s is not a whole number", v)
	case n < least:
		a.Refuse(key, "%d is less than %d", n, least)
	case n > most:
		a.Refuse(key, "%d is more than %d", n, most)
	default:
		return n
	}
	return absent
}

// AtLeast is Int without an upper bound.
func (a *Arguments) AtLeast(key string, absent, least int64) int64 {
	return a.Int(key, absent, least, math.MaxInt64)
}

// Text returns a string, or "".
func (a *Arguments) Text(key string) string {
	v, given := a.get(key)
	s, ok := v.Text()
	if given && !ok {
		a.Refuse(key, "%s is not a string", v)
	}
	return s
}

// Name returns a string that fits a name, or "".
func (a *Arguments) Name(key string) string {
	s := a.Text(key)
	if len(s) > wire.MaxShort {
		a.Refuse(key, "it is longer than %d bytes", wire.MaxShort)
	}
	return s
}

// OneOf returns one of the choices, or "".
func (a *Arguments) OneOf(key string, choices ...string) string {
	s := a.Text(key)
	if a.Has(key) && !slices.Contains(choices, s) {
		a.Refuse(key, "%q is not supported; use one of %s", s, strings.Join(choices, ", "))
	}
	return s
}

// Bool returns a boolean, which may also be spelled as a string.
func (a *Arguments) Bool(key string) bool {
	v, given := a.get(key)
	b, ok := v.Bool()
	if s, _ := v.Text(); s == "true" || s == "false" {
		return s == "true"
	}
	if given && !ok {
		a.Refuse(key, "%s is not true or false", v)
	}
	return b
}

// RefuseUnknown refuses any argument with the prefix that has not been read.
func (a *Arguments) RefuseUnknown(prefix string) {
	for key := range a.table.All() {
		if strings.HasPrefix(string(key), prefix) && !slices.Contains(a.known, string(key)) {
			a.Refuse(string(key), "it is not a known argument")
		}
	}
}

// equivalent compares, by value, the arguments that have been read with those
// of an earlier declaration.
func (a *Arguments) equivalent(current field.Table, ignored ...string) *Error {
	for _, key := range a.known {
		ours, theirs := a.table.Get(key), current.Get(key)
		x, xWhole := ours.Whole()
		y, yWhole := theirs.Whole()
		if !ours.Equal(theirs) && (!xWhole || !yWhole || x != y) && !slices.Contains(ignored, key) {
			return Inequivalent(key, a.owner, ours.String(), theirs.String())
		}
	}
	return nil
}

// Inequivalent refuses a declaration that differs from what exists.
func Inequivalent[T string | bool](key, owner string, received, current T) *Error {
	return PreconditionFailed.Errorf("inequivalent arg '%s' for %s: received '%v' but current is '%v'", key, owner, received, current)
}
