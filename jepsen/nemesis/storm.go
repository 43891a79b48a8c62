package nemesis

import (
	"context"
	"sync"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/jepsen/testbed"
)

// storm strikes again before the cluster has recovered, so that nodes die while
// they start, vote, cut their logs and catch up. Filler keeps segments turning
// over and snapshots coming meanwhile.
func storm(i *injection) {
	ctx, calm := context.WithTimeout(i.ctx, i.between(6*time.Second, 12*time.Second))
	defer calm()
	var filling sync.WaitGroup
	for _, n := range i.Bed.Members() {
		filling.Go(func() {
			for ; ctx.Err() == nil; rig.Sleep(ctx, 200*time.Millisecond) {
				_ = publish(ctx, n, 2, fillerSize) // it fails as often as not
			}
		})
	}
	blows := 0
	for ; ctx.Err() == nil; blows++ {
		i.strike(i.shuffled())
		rig.Sleep(ctx, i.between(10*time.Millisecond, 700*time.Millisecond))
	}
	i.Bed.Network.Set(nil)
	filling.Wait()
	i.describe("%d blows", blows)
}

func (i *injection) strike(nodes []*rig.Node) {
	some := nodes[:1+i.Random.IntN(3)/2]
	switch i.Random.IntN(8) {
	case 0:
		i.kill(some...)
		start(some...)
	case 1, 2:
		i.expectRunning(some...)
		i.Bed.Disks.CutPower(some, i.Random.Uint64())
		start(some...)
	case 3:
		nodes[0].Signal(syscall.SIGSTOP)
		rig.Sleep(i.ctx, i.between(0, 600*time.Millisecond))
		nodes[0].Signal(syscall.SIGCONT)
	case 4:
		i.Bed.Network.Set(apart(some, without(nodes, some...)))
	case 5:
		i.Bed.Network.Set(towards(some, nodes, pick(i.Random, []testbed.Condition{testbed.Cut, testbed.Mute, testbed.Resetting})))
	default:
		i.Bed.Network.Set(nil)
	}
}
