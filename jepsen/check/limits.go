package check

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/jepsen/history"
)

// A tally counts what is there at a time, from when things came and went.
type tally struct{ came, went []history.Time }

// add counts one thing. With went 0 it stays.
func (t *tally) add(came, went history.Time) {
	if t.came = append(t.came, came); went != 0 {
		t.went = append(t.went, went)
	}
}

func (t *tally) sort() {
	slices.Sort(t.came)
	slices.Sort(t.went)
}

// count returns how many came up to one time, less how many went up to another.
func (t *tally) count(cameBy, wentBy history.Time) int {
	came, _ := slices.BinarySearch(t.came, cameBy+1)
	went, _ := slices.BinarySearch(t.went, wentBy+1)
	return came - went
}

func checkLimits(x *indexed, v *Verdict) {
	checkPrefetch(x, v)
	checkExclusivity(x, v)
	checkReject(x, v)
}

func checkPrefetch(x *indexed, v *Verdict) {
	for _, deliveries := range groupBy(x.Deliveries, func(d *history.Delivery) int64 { return d.Channel }) {
		var held tally
		for _, d := range deliveries {
			held.add(d.At, d.Settled)
		}
		held.sort()
		for _, d := range deliveries {
			n := held.count(d.At, d.At)
			v.expect(n <= d.Prefetch, "a consumer of %s held %d messages at %v, with a prefetch of %d", d.Queue, n, d.At, d.Prefetch)
		}
	}
}

func checkExclusivity(x *indexed, v *Verdict) {
	for c, deliveries := range x.deliveriesOf {
		for i, a := range deliveries {
			for _, b := range deliveries[:i] {
				if a.Committed != 0 && b.Committed != 0 {
					v.expect(a.Settled <= b.At || b.Settled <= a.At, "%v had two holders at %v", c, max(a.At, b.At))
				}
			}
		}
	}
	for queue, uses := range groupBy(x.Uses, func(u *history.Use) string { return u.Queue }) {
		slices.SortFunc(uses, func(a, b *history.Use) int { return cmp.Compare(a.From, b.From) })
		var anyUntil, exclusiveUntil history.Time
		for _, u := range uses {
			if u.Exclusive {
				v.expect(anyUntil <= u.From, "%s had another consumer beside an exclusive one at %v", queue, u.From)
				exclusiveUntil = max(exclusiveUntil, u.Until)
			} else if exclusiveUntil != 0 {
				v.expect(exclusiveUntil <= u.From, "%s let a consumer join an exclusive one at %v", queue, u.From)
			}
			anyUntil = max(anyUntil, u.Until)
		}
	}
}

// checkReject bounds each limited queue's length from both sides: the least
// that it can have held must fit, and a refusal needs the most to have been full.
func checkReject(x *indexed, v *Verdict) {
	type bounds struct{ least, most tally }
	lengths := map[string]*bounds{}
	for queue, rules := range x.Rules {
		if rules.Limit > 0 {
			lengths[queue] = &bounds{}
		}
	}
	for c, p := range x.publishOf {
		length := lengths[c.Queue]
		if length == nil || p.Outcome != history.OK && !x.arrived(c) {
			continue
		}
		mayHaveGone, hadGone := x.departure(c)
		if length.most.add(p.Start, hadGone); p.Outcome == history.OK && mayHaveGone > p.End {
			length.least.add(p.End, mayHaveGone)
		}
	}
	for _, length := range lengths {
		length.least.sort()
		length.most.sort()
	}
	for _, p := range x.Publishes {
		adds, full := map[string]int{}, false
		for _, c := range p.Copies {
			if lengths[c.Queue] != nil {
				adds[c.Queue]++
			}
		}
		for queue, added := range adds {
			length, limit := lengths[queue], x.Rules[queue].Limit
			if n := length.least.count(p.End, p.End); p.Outcome == history.OK {
				v.expect(n <= limit, "%s held at least %d messages at %v, and its limit is %d", queue, n, p.End, limit)
			}
			full = full || length.most.count(p.End, p.Start)+added > limit
		}
		if p.Outcome == history.Failed && !p.RolledBack {
			v.expect(full, "%v was refused at %v while there was room", p.Copies, p.End)
		}
	}
}

// departure returns when a copy's first ack was sent, and when one was known to be committed.
func (x *indexed) departure(c history.Copy) (sent, committed history.Time) {
	for _, d := range x.deliveriesOf[c] {
		if d.Settlement == history.Ack {
			sent, committed = min(cmp.Or(sent, d.Settled), d.Settled), max(committed, d.Committed)
		}
	}
	return sent, committed
}
