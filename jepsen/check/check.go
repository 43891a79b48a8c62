// Package check judges a history. A checker reports only what the history
// proves: an operation whose outcome is unknown may or may not have happened.
package check

import (
	"fmt"

	"github.com/sluicemq/sluice/jepsen/history"
)

// A Verdict is what one checker found.
type Verdict struct {
	Name, Promise string
	// Examined counts the cases in which the promise could have been broken.
	Examined int
	// Violations counts those in which it was. Examples has the first few.
	Violations int
	Examples   []string
}

const maxExamples = 10

// expect examines one case.
func (v *Verdict) expect(holds bool, format string, args ...any) {
	if v.Examined++; holds {
		return
	}
	if v.Violations++; len(v.Examples) < maxExamples {
		v.Examples = append(v.Examples, fmt.Sprintf(format, args...))
	}
}

var checkers = []struct {
	name, promise string
	run           func(*indexed, *Verdict)
}{
	{"loss", "Every confirmed message was delivered, or dead-lettered for a true reason.", checkLoss},
	{"integrity", "Nothing invented, altered or refused was delivered. Fan-outs and transactions were whole.", checkIntegrity},
	{"redelivery", "Every repeat was marked redelivered. Nothing came back after a committed ack.", checkRedelivery},
	{"order", "First deliveries kept each channel's order. Browsers skipped nothing.", checkOrder},
	{"limits", "Prefetch, exclusivity and reject limits held.", checkLimits},
	{"linearizability", "Publish, consuming query, browse and declare were linearizable.", checkLinearizability},
	{"auto-delete", "No queue went early or in use, and every idle one went.", checkAutoDelete},
	{"replication", "Digests were equal. A minority confirmed nothing. A healed cluster made progress.", checkReplication},
	{"damage", "Damage on a minority lost nothing. Worse damage stopped service loudly.", checkDamage},
}

// All runs every checker.
func All(h *history.History) (verdicts []Verdict) {
	x := index(h)
	for _, checker := range checkers {
		v := Verdict{Name: checker.name, Promise: checker.promise}
		checker.run(x, &v)
		verdicts = append(verdicts, v)
	}
	return verdicts
}

// indexed is a history with its messages looked up.
type indexed struct {
	*history.History
	publishOf    map[history.Copy]*history.Publish
	deliveriesOf map[history.Copy][]*history.Delivery
	// deadLetters holds a delivery of each dead letter, under the copy that it was.
	deadLetters map[history.Copy]*history.Delivery
}

func index(h *history.History) *indexed {
	x := &indexed{
		History: h, publishOf: map[history.Copy]*history.Publish{}, deadLetters: map[history.Copy]*history.Delivery{},
		deliveriesOf: groupBy(h.Deliveries, func(d *history.Delivery) history.Copy { return d.Copy }),
	}
	for i := range h.Publishes {
		for _, c := range h.Publishes[i].Copies {
			x.publishOf[c] = &h.Publishes[i]
		}
	}
	for i := range h.Deliveries {
		if d := &h.Deliveries[i]; d.Origin != "" {
			x.deadLetters[published(d)] = d
		}
	}
	return x
}

// published returns the copy that a delivery was published as.
func published(d *history.Delivery) history.Copy {
	if d.Origin != "" {
		return history.Copy{Queue: d.Origin, ID: d.ID}
	}
	return d.Copy
}

// arrived reports whether a copy was ever seen to have been in its queue.
func (x *indexed) arrived(c history.Copy) bool {
	return len(x.deliveriesOf[c]) > 0 || x.deadLetters[c] != nil
}

// groupBy keeps the items' order within each group.
func groupBy[T any, K comparable](items []T, key func(*T) K) map[K][]*T {
	groups := map[K][]*T{}
	for i := range items {
		k := key(&items[i])
		groups[k] = append(groups[k], &items[i])
	}
	return groups
}
