package check

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/jepsen/history"
)

func checkLoss(x *indexed, v *Verdict) {
	for _, p := range x.Publishes {
		for _, c := range p.Copies {
			if p.Outcome == history.OK {
				v.expect(!x.lost(c), "%v was confirmed by %s at %v, and is lost", c, p.Node, p.End)
			}
		}
	}
	for c, d := range x.deadLetters {
		p := x.publishOf[c]
		justified := d.Reason == "expired" && p != nil && p.Expires || d.Reason == "rejected" && x.settled(c, history.Reject)
		v.expect(justified, "%v was dead-lettered as %q without cause", c, d.Reason)
	}
}

// lost reports whether a copy left its queue, which has been drained, with no
// ack and no dead letter. To have been delivered is not enough.
func (x *indexed) lost(c history.Copy) bool {
	if d := x.deadLetters[c]; d != nil {
		c = d.Copy
	}
	return !x.settled(c, history.Ack)
}

func (x *indexed) settled(c history.Copy, how history.Settlement) bool {
	return slices.ContainsFunc(x.deliveriesOf[c], func(d *history.Delivery) bool { return d.Settlement == how })
}

func checkIntegrity(x *indexed, v *Verdict) {
	genuine := func(c history.Copy, altered bool, at history.Time) {
		switch p := x.publishOf[c]; {
		case p == nil || at < p.Start:
			v.expect(false, "%v was seen at %v, and had not been published", c, at)
		case p.Outcome == history.Failed:
			v.expect(false, "%v was refused or rolled back at %v, and seen at %v", c, p.End, at)
		default:
			v.expect(!altered, "%v had been altered when it was seen at %v", c, at)
		}
	}
	for _, d := range x.Deliveries {
		genuine(published(&d), d.Altered, d.At)
	}
	type place struct {
		queue    string
		position uint64
	}
	occupant := map[place]uint64{}
	for _, s := range x.Sightings {
		genuine(s.Copy, s.Altered, s.At)
		at := place{s.Queue, s.Position}
		if id, seen := occupant[at]; seen {
			v.expect(id == s.ID, "position %d of %s held both message %d and %d", s.Position, s.Queue, id, s.ID)
		}
		occupant[at] = s.ID
	}
	for _, p := range x.Publishes {
		if len(p.Copies) > 1 && slices.ContainsFunc(p.Copies, x.arrived) {
			missing := slices.DeleteFunc(slices.Clone(p.Copies), x.arrived)
			v.expect(len(missing) == 0, "%v were published as one, and arrived without %v", p.Copies, missing)
		}
	}
}

func checkRedelivery(x *indexed, v *Verdict) {
	for c, deliveries := range x.deliveriesOf {
		if len(deliveries) == 1 {
			v.Examined++
		}
		for _, a := range deliveries {
			if dead := x.deadLetters[c]; dead != nil && a.Settlement == history.Ack && a.Committed != 0 {
				v.expect(false, "%v was dead-lettered although its ack was committed by %v", c, a.Committed)
			}
			for _, b := range deliveries {
				if a == b {
					continue
				}
				// Whichever of two unmarked deliveries came second is at fault.
				repeat := follows(b, a) || !a.Redelivered && a.At <= b.At
				v.expect(b.Redelivered || !repeat, "%v was delivered at %v, and again at %v with no mark", c, a.At, b.At)
				if a.Committed != 0 && a.Settlement != history.Requeue {
					v.expect(!follows(b, a), "%v came back at %v, although its %s was committed by %v", c, b.At, a.Settlement, a.Committed)
				}
			}
		}
	}
}

// follows reports whether the broker is known to have made delivery b after a.
// A committed settlement shows that its consumer held the message until then.
func follows(b, a *history.Delivery) bool {
	return b.Since > a.At || b.Channel == a.Channel && b.At > a.At || a.Committed != 0 && b.Committed != 0 && b.At > a.At
}

func checkOrder(x *indexed, v *Verdict) {
	type stream struct {
		queue     string
		publisher int64
	}
	streams := map[stream][]*history.Delivery{}
	for i := range x.Deliveries {
		d := &x.Deliveries[i]
		if p := x.publishOf[d.Copy]; p != nil && !d.Redelivered {
			streams[stream{d.Queue, p.Channel}] = append(streams[stream{d.Queue, p.Channel}], d)
		}
	}
	for _, firsts := range streams {
		slices.SortStableFunc(firsts, func(a, b *history.Delivery) int { return cmp.Compare(a.At, b.At) })
		highest := make([]uint64, len(firsts)+1) // among the first i
		onChannel := map[int64]uint64{}
		for i, d := range firsts {
			earlier, _ := slices.BinarySearchFunc(firsts[:i], d.Since, func(e *history.Delivery, t history.Time) int { return cmp.Compare(e.At, t) })
			before := max(highest[earlier], onChannel[d.Channel])
			v.expect(before <= d.ID, "%v was first delivered at %v, after message %d from the same channel", d.Copy, d.At, before)
			highest[i+1], onChannel[d.Channel] = max(highest[i], d.ID), d.ID
		}
	}
	for _, seen := range groupBy(x.Sightings, func(s *history.Sighting) int64 { return s.Browser }) {
		last := map[int64]uint64{}
		for i, s := range seen {
			v.expect(s.Position == seen[0].Position+uint64(i), "a browser of %s that began at %d was shown position %d as its number %d", s.Queue, seen[0].Position, s.Position, i)
			if p := x.publishOf[s.Copy]; p != nil {
				v.expect(last[p.Channel] < s.ID, "%v stands behind message %d from the same channel", s.Copy, last[p.Channel])
				last[p.Channel] = s.ID
			}
		}
	}
}
