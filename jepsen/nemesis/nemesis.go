// Package nemesis injects faults into a testbed, one after another. Each is
// undone, and the cluster must then recover before the next.
package nemesis

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/jepsen/history"
	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/jepsen/testbed"
)

// A layer is the part of the testbed that a fault acts on.
type layer uint8

const (
	// Faults of the network and of processes can be laid over each other.
	network layer = iota
	processes
	other
)

type fault struct {
	name   string
	layer  layer
	inject func(*injection)
}

var faults = []fault{
	{"none", other, func(i *injection) { i.Fired = true; i.hold() }},
	{"kill-follower", processes, kill((*injection).oneFollower)},
	{"kill-leader", processes, kill((*injection).theLeader)},
	{"kill-all", processes, kill((*injection).everyNode)},
	{"pause-follower", processes, pause((*injection).oneFollower)},
	{"pause-leader", processes, pause((*injection).theLeader)},
	{"pause-all", processes, pause((*injection).everyNode)},
	{"isolate", network, isolate},
	{"halves", network, halves},
	{"bridge", network, bridge},
	{"one-way", network, oneWay},
	{"flapping", network, flapping},
	{"delay", network, degrade(testbed.Slow)},
	{"loss", network, degrade(testbed.Lossy)},
	{"reset", network, degrade(testbed.Resetting)},
	{"power-loss", processes, powerLoss((*injection).everyNode)},
	{"power-loss-some", processes, powerLoss((*injection).someNodes)},
	{"bit-flip", other, damageOne(flipBit)},
	{"truncate", other, damageOne(truncate)},
	{"delete-file", other, damageOne(deleteFile)},
	{"wipe", other, wipe},
	{"damage-and-elect", other, damageAndElect},
	{"damage-majority", other, damageMajority},
	{"disk-full", other, diskFull},
	{"disk-hung", other, diskHung},
	{"clock-jump", other, clockJump},
	{"add-node", other, addNode},
	{"remove-node", other, removeNode},
	{"replace-node", other, replaceNode},
	{"kill-joining", other, killJoining},
	{"snapshot", other, catchUp},
	{"kill-installing", other, killInstalling},
	{"rolling-restart", other, rollingRestart},
	{"client-cut", other, clientCut},
	{"storm", other, storm},
}

// Mixed stands for all the faults in a random order, some on top of others.
const Mixed = "mixed"

// Names lists the faults.
func Names() (names []string) {
	for _, f := range faults {
		names = append(names, f.name)
	}
	return names
}

// A Nemesis is used by one goroutine.
type Nemesis struct {
	Bed     *testbed.Bed
	History *history.History
	Random  *rand.Rand
	// CutOff resets a client that holds messages.
	CutOff func(context.Context) bool
	// Deadline is how long a healed cluster has to recover.
	Deadline    time.Duration
	SegmentSize int
	Logf        func(format string, args ...any)
}

// An injection is one fault under way.
type injection struct {
	*Nemesis
	history.Fault
	ctx context.Context
	// within, unless nil, is the fault to inject while this one holds.
	within *fault
}

// Run injects the named faults in turn, each at least once, until the time is
// up. It stops early if the cluster does not recover.
func (n *Nemesis) Run(ctx context.Context, names []string, length time.Duration) error {
	end := time.Now().Add(length)
	for round := 0; (round < len(names) || time.Now().Before(end)) && ctx.Err() == nil; round++ {
		f, within := n.choose(names[round%len(names)])
		rig.Sleep(ctx, n.between(500*time.Millisecond, 1500*time.Millisecond))
		n.inject(ctx, f, within)
		if err := n.Recover(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (n *Nemesis) choose(name string) (f, within *fault) {
	of := func(l layer) *fault {
		return new(pick(n.Random, slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.layer != l })))
	}
	switch {
	case name != Mixed:
		return &faults[slices.Index(Names(), name)], nil
	case n.Random.IntN(4) == 0:
		return of(network), of(processes)
	}
	return new(pick(n.Random, faults[1:])), nil
}

func (n *Nemesis) inject(ctx context.Context, f, within *fault) {
	i := &injection{Nemesis: n, Fault: history.Fault{Name: f.name, Start: n.History.Now()}, ctx: ctx, within: within}
	f.inject(i)
	i.End = n.History.Now()
	history.Add(n.History, &n.History.Faults, i.Fault)
	n.Logf("%6.1fs to %5.1fs  %s: %s", i.Start.Seconds(), i.End.Seconds(), i.Name, i.Detail)
}

func (i *injection) describe(format string, args ...any) {
	i.Detail = strings.TrimPrefix(i.Detail+"; "+fmt.Sprintf(format, args...), "; ")
}

func (i *injection) must(err error) {
	if err != nil {
		i.History.Problemf("%s: %v", i.Name, err)
	}
}

// hold lets a fault last. Its times lie on both sides of the cluster's own: an
// election, giving up a silent node (4 s), and a node giving up its clients (12 s).
func (i *injection) hold() {
	length := i.between(500*time.Millisecond, 6*time.Second)
	if i.Random.IntN(25) == 0 {
		length = 14 * time.Second
	}
	if within := i.within; within != nil {
		i.within, length = nil, length/4
		rig.Sleep(i.ctx, length)
		i.inject(i.ctx, within, nil)
	}
	rig.Sleep(i.ctx, length)
}

func (n *Nemesis) between(least, most time.Duration) time.Duration {
	return least + time.Duration(n.Random.Int64N(int64(most-least)))
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

// await returns nil once check does, or else its last error from before the limit.
func await(ctx context.Context, limit time.Duration, check func() error) error {
	for end := time.Now().Add(limit); ; rig.Sleep(ctx, 25*time.Millisecond) {
		if err := check(); err == nil || ctx.Err() != nil || time.Now().After(end) {
			return err
		}
	}
}
