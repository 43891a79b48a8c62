package admin

import (
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/selector"
	"github.com/sluicemq/sluice/transport/broker"
)

func invalid(format string, args ...any) *queue.Error {
	return queue.PreconditionFailed.Errorf(format, args...)
}

// parameters reads values by key, in any case. It keeps the first error, and
// refuses the keys that were never asked for.
type parameters struct {
	unread url.Values
	known  []string
	err    *queue.Error
}

func readParameters(values url.Values) *parameters { return &parameters{unread: maps.Clone(values)} }

func (p *parameters) refuse(format string, args ...any) {
	if p.err == nil {
		p.err = invalid(format, args...)
	}
}

// text returns the value under any of a parameter's names, and the name as it was given.
func (p *parameters) text(names ...string) (key, value string, given bool) {
	p.known = append(p.known, names[0])
	for other, values := range p.unread {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, other) }) {
			continue
		}
		if given || len(values) != 1 {
			p.refuse("%s is given more than once", strings.Join(names, " or "))
		} else {
			key, value, given = other, values[0], true
		}
		delete(p.unread, other)
	}
	return key, value, given
}

func (p *parameters) signed(fallback, least int64, names ...string) int64 {
	key, value, given := p.text(names...)
	if !given {
		return fallback
	}
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		p.refuse("%s must be a whole number, not %.40q", key, value)
	} else if n < least {
		p.refuse("%s must be at least %d, not %d", key, least, n)
	}
	return n
}

func (p *parameters) unsigned(name string) (n uint64, given bool) {
	key, value, given := p.text(name)
	n, err := strconv.ParseUint(value, 10, 64)
	if given && err != nil {
		p.refuse("%s must be a whole number, 0 or more, not %.40q", key, value)
	}
	return n, given
}

func (p *parameters) flag(name string) bool {
	key, value, given := p.text(name)
	set := strings.EqualFold(value, "true")
	if given && !set && !strings.EqualFold(value, "false") {
		p.refuse("%s must be true or false, not %.40q", key, value)
	}
	return set
}

func (p *parameters) selector() (*selector.Selector, string) {
	_, text, _ := p.text("selector")
	parsed, err := ParseSelector(text)
	if p.err == nil {
		p.err = err
	}
	return parsed, text
}

// local reads the consistency.
func (p *parameters) local() bool {
	key, value, given := p.text("consistency")
	if given && value != "local" && value != "linearizable" {
		p.refuse("%s must be 'linearizable' or 'local', not %.40q", key, value)
	}
	return value == "local"
}

func (p *parameters) finish() *queue.Error {
	if len(p.unread) > 0 {
		return invalid("unknown key %.40q; the keys are %s", slices.Min(slices.Collect(maps.Keys(p.unread))), strings.Join(p.known, ", "))
	}
	return p.err
}

// ParseSelector reads the value of a key named selector.
func ParseSelector(text string) (*selector.Selector, *queue.Error) {
	parsed, err := selector.Parse(text)
	if err != nil {
		return nil, invalid("selector is not valid: %v", err)
	}
	return parsed, nil
}

// ParseQuery reads the parameters of a query on a queue. Local is set if they ask for consistency=local.
func ParseQuery(name string, values url.Values) (q broker.Query, local bool, err *queue.Error) {
	p := readParameters(values)
	q = broker.Query{
		Queue:       name,
		Bounds:      fsm.Bounds{Entries: p.signed(1, math.MinInt64, "maxEntries"), Bytes: p.signed(-1, math.MinInt64, "maxBytes", "maxSize")},
		Consumable:  p.flag("consumable"),
		WaitMillis:  p.signed(0, math.MinInt64, "waitingDelay"),
		LeaseMillis: p.signed(0, 1, "lease"),
	}
	q.Selector, q.SelectorText = p.selector()
	switch local = p.local(); {
	case q.LeaseMillis > 0 && !q.Consumable:
		p.refuse("lease needs consumable=true")
	case q.WaitMillis < 0 && q.Bounds.Entries < 0 && q.Bounds.Bytes < 0:
		p.refuse("a negative waitingDelay waits until maxEntries or maxBytes is reached, so it needs one of them")
	}
	return q, local, p.finish()
}

// ParseBrowse reads the parameters of a browse, as ParseQuery does a query's.
func ParseBrowse(name string, values url.Values) (b broker.Browse, local bool, err *queue.Error) {
	p := readParameters(values)
	b.Queue = name
	b.Start, _ = p.unsigned("start")
	b.End, _ = p.unsigned("end")
	b.Offset, _ = p.unsigned("offset")
	b.Limit = uint64(p.signed(1, 1, "limit"))
	key, include, _ := p.text("include")
	for word := range strings.FieldsFuncSeq(include, func(r rune) bool { return r == ',' || r == ' ' }) {
		states := []queue.State{queue.Ready, queue.Unacked, queue.Delayed}
		if i := slices.IndexFunc(states, func(s queue.State) bool { return strings.EqualFold(s.String(), word) }); i >= 0 {
			b.Include |= states[i]
		} else {
			p.refuse("%s takes unacked and delayed, not %.40q", key, word)
		}
	}
	b.Selector, _ = p.selector()
	b.Snapshot = p.flag("snapshot")
	b.Truncate = p.signed(0, 1, "truncate")
	if id, given := p.unsigned("queue_id"); given {
		b.QueueID = &id
	}
	local = p.local()
	return b, local, p.finish()
}
