package core

import (
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestDiskIsGivenBackAroundOldMessages(t *testing.T) {
	const size, rounds, each = 64 << 10, 32, 200 // 400 MiB, with an old message in every segment
	c := rig.Start(t, 1)
	n := c.Nodes[0]
	ch := n.Channel()
	ch.Declare("old", nil)
	ch.Declare("bulk", nil)
	for round := range int64(rounds) {
		ch.Send("old", string(numbered(round, 100)))
		startLoad(ch, "bulk", size, each).finish(t)
	}
	// A delivery that is stuck in a socket must outlive its queue's purge.
	stalled := openRaw(t, n, 0)
	stalled.send(methodOf(1, 60, 20, "\x00\x00"+short("bulk")+short("tag")+"\x02"+long("")))
	stalled.await(60, 21)
	_, err := ch.QueuePurge("bulk", false)
	ch.Must(err)
	rig.Eventually(t, "the disk to be given back", func() error {
		if used := n.DiskUse(); used > (150+64)<<20 { // 64 MiB are the reserve for a full disk
			return fmt.Errorf("%d MiB are in use", used>>20)
		}
		return nil
	})
	for i := range n.Queue("bulk").Dropped["auto_ack"] {
		stalled.await(60, 60)
		_, _, _ = stalled.next()
		if _, body, err := stalled.next(); string(body) != string(numbered(int64(i%each), size)) {
			t.Fatalf("stuck message %d is wrong: %v", i, err)
		}
	}
	n.Kill()
	c.StartAll()
	expectNumbered(t, n.Channel().Subscribe("old", 10, nil), 0, rounds, 100)
}

func TestABacklogOfStoredPagesSurvivesARestart(t *testing.T) {
	const count = 300_000 // more rows than wait in memory for a snapshot
	c := rig.Start(t, 1)
	n := c.Nodes[0]
	ch := n.Channel()
	ch.Declare("q", nil)
	startLoad(ch, "q", 8, count).finish(t)
	n.Stop()
	c.StartAll()
	expectNumbered(t, n.Channel().Subscribe("q", 2000, nil), 0, count, 8)
}
