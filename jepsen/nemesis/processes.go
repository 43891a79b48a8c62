package nemesis

import (
	"context"
	"slices"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/jepsen/history"
	"github.com/sluicemq/sluice/jepsen/rig"
)

// expectRunning notes that a fault fires, if it has a process to act on.
func (i *injection) expectRunning(nodes ...*rig.Node) {
	for _, n := range nodes {
		if i.Fired = i.Fired || n.Running(); !n.Running() {
			i.History.Problemf("%s had exited", n.Name)
		}
	}
}

func (i *injection) kill(nodes ...*rig.Node) {
	i.expectRunning(nodes...)
	rig.Together(nodes, (*rig.Node).Kill)
}

func start(nodes ...*rig.Node) {
	for _, n := range nodes {
		n.Start()
	}
}

// outnumbered runs during, and records that the nodes had no majority meanwhile, if they are too few.
func (i *injection) outnumbered(nodes []*rig.Node, during func()) {
	if 2*len(nodes) > len(i.Bed.Members()) {
		during()
	} else {
		i.withoutMajority(nodes, during)
	}
}

func (i *injection) withoutMajority(nodes []*rig.Node, during func()) {
	from := i.History.Now()
	during()
	for _, n := range nodes {
		history.Add(i.History, &i.History.Minorities, history.Minority{Node: n.Name, From: from, Until: i.History.Now()})
	}
}

func kill(choose choice) func(*injection) {
	return func(i *injection) {
		nodes := choose(i)
		i.describe("%s", list(nodes))
		i.kill(nodes...)
		i.hold()
		start(nodes...)
	}
}

func pause(choose choice) func(*injection) {
	return func(i *injection) {
		nodes := choose(i)
		i.describe("%s", list(nodes))
		i.expectRunning(nodes...)
		rig.Together(nodes, func(n *rig.Node) { n.Signal(syscall.SIGSTOP) })
		i.hold()
		rig.Together(nodes, func(n *rig.Node) { n.Signal(syscall.SIGCONT) })
	}
}

func powerLoss(choose choice) func(*injection) {
	return func(i *injection) {
		nodes := choose(i)
		i.expectRunning(nodes...)
		i.describe("%s; %s", list(nodes), i.Bed.Disks.CutPower(nodes, i.Random.Uint64()))
		i.outnumbered(without(i.Bed.Members(), nodes...), func() { rig.Sleep(i.ctx, i.between(0, 2*time.Second)) })
		start(nodes...)
	}
}

func rollingRestart(i *injection) {
	for _, n := range i.shuffled() {
		i.describe("%s", n.Name)
		i.expectRunning(n)
		n.Stop()
		if n.Start(); i.Recover(i.ctx) != nil {
			return
		}
	}
}

// clockJump forces elections, because only a new leader reads its wall clock.
func clockJump(i *injection) {
	for _, n := range i.Bed.Members() {
		offset := time.Duration(1+i.Random.IntN(100)) * pick(i.Random, []time.Duration{-time.Hour, -time.Second, time.Second, time.Hour})
		i.describe("%s %v", n.Name, offset)
		i.Bed.SetClock(n, offset)
		defer i.Bed.SetClock(n, 0)
	}
	jumped := func(n *rig.Node) bool { return i.Bed.ClockReads(n) > 0 }
	for round, end := 0, time.Now().Add(i.Deadline); (round < 2 || !i.Fired) && time.Now().Before(end) && i.ctx.Err() == nil; round++ {
		leader := i.theLeader()[0]
		leader.Signal(syscall.SIGSTOP)
		rig.Sleep(i.ctx, time.Second)
		leader.Signal(syscall.SIGCONT)
		rig.Sleep(i.ctx, time.Second)
		i.Fired = slices.ContainsFunc(i.Bed.Members(), jumped)
	}
}

func clientCut(i *injection) {
	ctx, cancel := context.WithTimeout(i.ctx, i.Deadline)
	defer cancel()
	cut := 0
	for ; cut < 10 && i.CutOff(ctx); cut++ {
		rig.Sleep(ctx, i.between(0, 300*time.Millisecond))
	}
	i.describe("%d consumers", cut)
	i.Fired = cut > 0
}
