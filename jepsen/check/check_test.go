package check

import (
	"slices"
	"testing"
	"time"

	h "github.com/sluicemq/sluice/jepsen/history"
)

func op(start, end h.Time, outcome h.Outcome) h.Op {
	return h.Op{Node: "n1", Start: start, End: end, Outcome: outcome}
}

func in(queue string, id uint64) h.Copy { return h.Copy{Queue: queue, ID: id} }

func publish(start h.Time, outcome h.Outcome, copies ...h.Copy) h.Publish {
	return h.Publish{Op: op(start, start+1, outcome), Channel: 1, Copies: copies}
}

// acked is held for two ticks, and its ack is committed after one more.
func acked(at h.Time, channel int64, c h.Copy) h.Delivery {
	return h.Delivery{Copy: c, Node: "n1", Channel: channel, Prefetch: 1, Settlement: h.Ack, Since: 1, At: at, Settled: at + 2, Committed: at + 3}
}

func with[T any](value T, change func(*T)) T {
	change(&value)
	return value
}

func marked(d *h.Delivery)    { d.Redelivered = true }
func unsettled(d *h.Delivery) { d.Settlement, d.Settled, d.Committed = "", 0, 0 }

// The places in good's lists that the cases change.
const (
	unknown, refused, expiring                  = 3, 5, 6
	gotFirst, gotSecond, gotDead                = 0, 1, 5
	declare, enqueue, browse, take, browseAgain = 1, 2, 4, 5, 6
)

// good returns a history with something in it for every checker.
func good() *h.History {
	return &h.History{
		Rules: map[string]h.Rules{"limited": {Limit: 1}, "line": {Limit: 1}, "brief": {DeleteAfter: 100}},
		Publishes: []h.Publish{
			publish(10, h.OK, in("q", 1)), publish(12, h.OK, in("q", 2)), publish(14, h.OK, in("left", 3), in("right", 3)),
			publish(16, h.Unknown, in("left", 4), in("right", 4)),
			publish(18, h.OK, in("limited", 5)), publish(20, h.Failed, in("limited", 6)),
			with(publish(22, h.OK, in("q", 7)), func(p *h.Publish) { p.Expires = true }),
		},
		Deliveries: []h.Delivery{
			acked(30, 2, in("q", 1)), acked(40, 2, in("q", 2)), acked(30, 3, in("left", 3)), acked(30, 4, in("right", 3)), acked(30, 5, in("limited", 5)),
			with(acked(50, 6, in("dead", 7)), func(d *h.Delivery) { d.Origin, d.Reason = "q", "expired" }),
		},
		Sightings: []h.Sighting{{Copy: in("q", 1), Browser: 7, Position: 0, At: 20}, {Copy: in("q", 2), Browser: 7, Position: 1, At: 21}},
		Uses:      []h.Use{{Queue: "brief", Exclusive: true, From: 10, Until: 20}, {Queue: "brief", Exclusive: true, From: 30, Until: 40}},
		Probes:    []h.Probe{{Op: op(100, 101, h.OK), Queue: "brief", Exists: true}, {Op: op(150, 151, h.OK), Queue: "brief"}},
		Calls: []h.Call{
			{Op: op(1, 2, h.OK), Queue: "line", Verb: h.Browse, Most: 5, Absent: true},
			{Op: op(3, 4, h.OK), Queue: "line", Verb: h.Declare},
			{Op: op(5, 6, h.OK), Queue: "line", Verb: h.Enqueue, IDs: []uint64{8}},
			{Op: op(7, 8, h.Failed), Queue: "line", Verb: h.Enqueue, IDs: []uint64{9}},
			{Op: op(9, 10, h.OK), Queue: "line", Verb: h.Browse, Most: 5, IDs: []uint64{8}, Next: 1},
			{Op: op(11, 14, h.OK), Queue: "line", Verb: h.Take, Most: 2, IDs: []uint64{8}},
			{Op: op(15, 16, h.OK), Queue: "line", Verb: h.Browse, Most: 5, First: 1, Next: 1},
		},
		Minorities:    []h.Minority{{Node: "n1", From: 200, Until: 300}},
		Damages:       []h.Damage{{Nodes: []string{"n2"}, At: 25}, {Nodes: []string{"n2", "n3"}, At: 400, Majority: true, Undone: 500}},
		Recoveries:    []h.Recovery{{Start: 26, End: 27}},
		Verifications: []h.Verification{{Digests: map[string]string{"n1": "a", "n2": "a"}}},
	}
}

func objectors(history *h.History) (names []string) {
	for _, v := range All(history) {
		if v.Violations > 0 {
			names = append(names, v.Name)
		}
	}
	return names
}

func deliver(x *h.History, d ...h.Delivery) { x.Deliveries = append(x.Deliveries, d...) }
func forget(x *h.History, delivery int) {
	x.Deliveries = slices.Delete(x.Deliveries, delivery, delivery+1)
}

func TestEveryCheckerExaminesAGoodHistory(t *testing.T) {
	for _, v := range All(good()) {
		if v.Examined == 0 || v.Violations > 0 {
			t.Errorf("%+v", v)
		}
	}
}

func TestWhatAFaultMayCauseIsAccepted(t *testing.T) {
	for name, change := range map[string]func(*h.History){
		"an unknown publish lands whole": func(x *h.History) { deliver(x, acked(60, 3, in("left", 4)), acked(60, 4, in("right", 4))) },
		"an ack is lost with its node": func(x *h.History) {
			x.Deliveries[gotSecond].Committed = 0
			deliver(x, with(acked(60, 8, in("q", 2)), marked))
		},
		"a paused node passes on a first delivery late": func(x *h.History) {
			marked(&x.Deliveries[gotFirst])
			deliver(x, with(acked(90, 8, in("q", 1)), unsettled))
		},
		"a minority answers once it is healed": func(x *h.History) { x.Probes = append(x.Probes, h.Probe{Op: op(250, 310, h.OK)}) },
		"a browse sees a query hold the head": func(x *h.History) {
			x.Calls = append(x.Calls, h.Call{Op: op(12, 13, h.OK), Queue: "line", Verb: h.Browse, Most: 5, Next: 1})
		},
		"an unknown query removed its messages": func(x *h.History) { x.Calls[take].Outcome, x.Calls[take].IDs = h.Unknown, nil },
		"an unknown query gave its messages back": func(x *h.History) {
			x.Calls[take].Outcome, x.Calls[take].IDs = h.Unknown, nil
			x.Calls[browseAgain].First = 0
			x.Calls = append(x.Calls, with(x.Calls[browse], func(c *h.Call) { c.Op = op(17, 18, h.OK) }))
		},
		"an unknown publish lands long afterwards": func(x *h.History) { x.Calls[enqueue].Op = op(1, 2, h.Unknown) },
	} {
		x := good()
		if change(x); len(objectors(x)) > 0 {
			t.Errorf("%s: %+v", name, All(x))
		}
	}
}

func TestEachCheckerRejectsABadHistory(t *testing.T) {
	for checker, cases := range map[string]map[string]func(*h.History){
		"loss": {
			"never delivered":         func(x *h.History) { forget(x, gotSecond) },
			"lost with its holder":    func(x *h.History) { unsettled(&x.Deliveries[gotSecond]) },
			"lost when requeued":      func(x *h.History) { x.Deliveries[gotSecond].Settlement = h.Requeue },
			"no dead letter":          func(x *h.History) { forget(x, gotDead) },
			"expired with no TTL":     func(x *h.History) { x.Publishes[expiring].Expires = false },
			"rejected by no consumer": func(x *h.History) { x.Deliveries[gotDead].Reason = "rejected" },
		},
		"integrity": {
			"invented":         func(x *h.History) { deliver(x, acked(60, 2, in("q", 99))) },
			"in another queue": func(x *h.History) { deliver(x, acked(60, 3, in("left", 1))) },
			"altered":          func(x *h.History) { x.Deliveries[gotFirst].Altered = true },
			"browsed altered":  func(x *h.History) { x.Sightings[0].Altered = true },
			"nacked":           func(x *h.History) { deliver(x, acked(60, 5, in("limited", 6))) },
			"half a fan-out":   func(x *h.History) { deliver(x, acked(60, 3, in("left", 4))) },
			"a position reused": func(x *h.History) {
				x.Sightings = append(x.Sightings, h.Sighting{Copy: in("q", 2), Browser: 8, At: 22})
			},
		},
		"redelivery": {
			"two unmarked": func(x *h.History) { deliver(x, with(acked(90, 8, in("q", 1)), unsettled)) },
			"the mark is lost": func(x *h.History) {
				x.Deliveries[gotSecond] = with(with(x.Deliveries[gotSecond], unsettled), marked)
				deliver(x, with(acked(60, 8, in("q", 2)), func(d *h.Delivery) { d.Since = 55 }))
			},
			"acked twice": func(x *h.History) { deliver(x, with(acked(60, 8, in("q", 1)), marked)) },
			"back for a later consumer": func(x *h.History) {
				deliver(x, with(with(acked(60, 8, in("q", 1)), unsettled), func(d *h.Delivery) { d.Since, d.Redelivered = 55, true }))
			},
			"acked and dead-lettered": func(x *h.History) { deliver(x, acked(45, 2, in("q", 7))) },
		},
		"order": {
			"on one channel": func(x *h.History) { x.Deliveries[gotFirst].ID, x.Deliveries[gotSecond].ID = 2, 1 },
			"for a later consumer": func(x *h.History) {
				x.Deliveries[gotFirst] = with(acked(60, 8, in("q", 1)), func(d *h.Delivery) { d.Since = 55 })
			},
			"a browser skips": func(x *h.History) { x.Sightings[1].Position = 2 },
			"in the queue":    func(x *h.History) { x.Sightings[0].ID, x.Sightings[1].ID = 2, 1 },
		},
		"limits": {
			"prefetch":                func(x *h.History) { x.Deliveries[gotSecond].At = 31 },
			"two holders":             func(x *h.History) { deliver(x, with(acked(31, 8, in("q", 1)), marked)) },
			"two exclusive consumers": func(x *h.History) { x.Uses[1].From = 15 },
			"joining an exclusive":    func(x *h.History) { x.Uses[1].From, x.Uses[1].Exclusive = 15, false },
			"over the limit": func(x *h.History) {
				x.Publishes[refused].Outcome = h.OK
				deliver(x, acked(60, 5, in("limited", 6)))
			},
			"refused with room":     func(x *h.History) { x.Publishes[refused].Op = op(70, 71, h.Failed) },
			"refused with no limit": func(x *h.History) { x.Publishes[unknown].Outcome = h.Failed },
		},
		"linearizability": {
			"a stale browse":     func(x *h.History) { x.Calls[browse].IDs, x.Calls[browse].Next = nil, 0 },
			"start stays behind": func(x *h.History) { x.Calls[browseAgain].First = 0 },
			"a wrong count":      func(x *h.History) { x.Calls[declare].Ready = 1 },
			"absent after a declare": func(x *h.History) {
				x.Calls[0].Op = op(20, 21, h.OK)
			},
			"two queries get one message": func(x *h.History) { x.Calls = append(x.Calls, x.Calls[take]) },
			"a query misses one":          func(x *h.History) { x.Calls[take].IDs = nil },
			"over the limit":              func(x *h.History) { x.Calls[enqueue+1].Outcome = h.OK },
		},
		"auto-delete": {
			"by an earlier timer": func(x *h.History) { x.Probes[1].Op = op(125, 126, h.OK) },
			"in use":              func(x *h.History) { x.Uses[1].Until = time.Second },
			"never":               func(x *h.History) { x.Probes[1].Exists = true },
		},
		"replication": {
			"digests differ":      func(x *h.History) { x.Verifications[0].Digests["n2"] = "b" },
			"a minority confirms": func(x *h.History) { x.Publishes = append(x.Publishes, publish(250, h.OK)) },
			"no progress":         func(x *h.History) { x.Recoveries = append(x.Recoveries, h.Recovery{Error: "no leader"}) },
		},
		"damage": {
			"loses a message":   func(x *h.History) { forget(x, gotFirst) },
			"is never repaired": func(x *h.History) { x.Recoveries[0].Error = "n2 is not ready" },
			"serves on":         func(x *h.History) { x.Publishes = append(x.Publishes, publish(450, h.OK)) },
			"is silent":         func(x *h.History) { x.Damages[1].Silent = []string{"n3"} },
		},
	} {
		for name, change := range cases {
			x := good()
			if change(x); !slices.Contains(objectors(x), checker) {
				t.Errorf("%s accepted %q; the objections were %v", checker, name, objectors(x))
			}
		}
	}
}
