package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
)

// A notation is how a flag's text becomes a field's value.
type notation struct {
	name  string
	parse func(text string) (field.Value, error)
}

var (
	asText = notation{"string", func(text string) (field.Value, error) { return field.String(text), nil }}
	asBool = notation{"bool", func(text string) (field.Value, error) {
		b, err := strconv.ParseBool(text)
		return field.Bool(b), err
	}}
	asNumber = notation{"int", func(text string) (field.Value, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < 0 {
			return field.Value{}, errors.New("it is not a whole number of 0 or more")
		}
		return field.Int(n), nil
	}}
	asSize = notation{"size", func(text string) (field.Value, error) {
		n, err := parseSize(text)
		return field.Int(n), err
	}}
	asMillis  = inUnitsOf(time.Millisecond)
	asSeconds = inUnitsOf(time.Second)
)

func parseSize(text string) (int64, error) {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return 0, errors.New("it is not a size such as 4096 or 16MiB")
	}
	return int64(n), nil
}

func inUnitsOf(unit time.Duration) notation {
	return notation{"duration", func(text string) (field.Value, error) {
		d, err := time.ParseDuration(text)
		if err != nil || d < 0 {
			return field.Value{}, errors.New("it is not a duration such as 30s or 2h")
		}
		return field.Int(roundUp(d, unit)), nil
	}}
}

// roundUp keeps a short time from becoming 0, which mostly means none.
func roundUp(d, unit time.Duration) int64 { return int64(d/unit + min(d%unit, 1)) }

// A tableFlag sets a field of a table, so that a flag that is not given leaves no trace.
type tableFlag struct {
	table *field.Table
	key   string
	notation
}

func (*tableFlag) String() string { return "" }
func (f *tableFlag) Type() string { return f.name }

func (f *tableFlag) Set(text string) error {
	value, err := f.parse(text)
	if err == nil {
		*f.table = f.table.With(f.key, value)
	}
	return err
}

// A tableFlags defines the flags that fill one table.
type tableFlags struct {
	flags *pflag.FlagSet
	table *field.Table
}

func (t tableFlags) define(name, key string, n notation, usage string) {
	t.flags.Var(&tableFlag{t.table, key, n}, name, usage)
	if n.name == asBool.name {
		t.flags.Lookup(name).NoOptDefVal = "true"
	}
}

// pairs defines a flag that takes any KEY=VALUE, and may be repeated.
func (t tableFlags) pairs(name, usage string) {
	t.flags.Func(name, usage+", as `KEY=VALUE`; may be repeated", func(pair string) error { return setPair(t.table, pair) })
}

// setPair reads a value as JSON if it is JSON, so that numbers are numbers, and otherwise as text.
func setPair(table *field.Table, pair string) error {
	key, text, found := strings.Cut(pair, "=")
	if !found || key == "" || len(key) > wire.MaxShort {
		return fmt.Errorf("it is not KEY=VALUE with a key of 1 to %d bytes", wire.MaxShort)
	}
	var value field.Value
	if json.Unmarshal([]byte(text), &value) != nil {
		value = field.String(text)
	}
	*table = table.With(key, value)
	return nil
}

// checkNames refuses a name that AMQP could carry only by cutting it short.
func checkNames(names ...string) error {
	for _, name := range names {
		if len(name) > wire.MaxShort {
			return fmt.Errorf("%.30q... is %d bytes long, and a name or key may have %d", name, len(name), wire.MaxShort)
		}
	}
	return nil
}
