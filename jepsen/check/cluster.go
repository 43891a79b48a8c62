package check

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/jepsen/history"
)

// checkAutoDelete relies on each queue being declared only once, before its first use.
func checkAutoDelete(x *indexed, v *Verdict) {
	probesOf := groupBy(x.Probes, func(p *history.Probe) string { return p.Queue })
	for queue, uses := range groupBy(x.Uses, func(u *history.Use) string { return u.Queue }) {
		delay := x.Rules[queue].DeleteAfter
		if delay == 0 {
			continue
		}
		var lastUse history.Time
		for _, u := range uses {
			lastUse = max(lastUse, u.Until)
		}
		went := false
		for _, p := range probesOf[queue] {
			if p.Outcome == history.OK && !p.Exists {
				went = true
				v.expect(p.End >= lastUse+delay, "%s was in use at %v and gone at %v, within its delay of %v", queue, lastUse, p.End, delay)
			}
		}
		v.expect(went, "%s has been idle since about %v, and is still there", queue, lastUse)
	}
}

func checkReplication(x *indexed, v *Verdict) {
	for _, verification := range x.Verifications {
		distinct := slices.Compact(slices.Sorted(maps.Values(verification.Digests)))
		v.expect(len(distinct) == 1, "the replicas differ at index %d: %v", verification.Index, verification.Digests)
	}
	ops := x.Ops()
	for _, m := range x.Minorities {
		for _, op := range ops {
			if op.Node == m.Node && m.From < op.Start && op.Start < m.Until {
				v.expect(op.Outcome != history.OK || op.End >= m.Until,
					"%s had no majority from %v to %v, and answered a request of %v at %v", m.Node, m.From, m.Until, op.Start, op.End)
			}
		}
	}
	for _, r := range x.Recoveries {
		v.expect(r.Error == "", "the cluster was healed at %v, and at %v: %s", r.Start, r.End, r.Error)
	}
}

func checkDamage(x *indexed, v *Verdict) {
	var lost []*history.Publish
	for c, p := range x.publishOf {
		if p.Outcome == history.OK && x.lost(c) {
			lost = append(lost, p)
		}
	}
	ops := x.Ops()
	for _, d := range x.Damages {
		if d.Majority {
			served := slices.ContainsFunc(ops, func(op history.Op) bool { return op.Outcome == history.OK && d.At < op.Start && op.End < d.Undone })
			v.expect(!served, "the cluster went on serving after %v were damaged at %v", d.Nodes, d.At)
			v.expect(len(d.Silent) == 0, "%v did not report the damage of %v", d.Silent, d.At)
			continue
		}
		harmed := slices.ContainsFunc(lost, func(p *history.Publish) bool { return p.End < d.At })
		v.expect(!harmed, "messages confirmed before %v were damaged at %v are lost", d.Nodes, d.At)
		next := slices.IndexFunc(x.Recoveries, func(r history.Recovery) bool { return r.Start >= d.At })
		v.expect(next >= 0 && x.Recoveries[next].Error == "", "%v did not come back from the damage of %v", d.Nodes, d.At)
	}
}
