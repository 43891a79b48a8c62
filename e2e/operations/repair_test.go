package operations

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// fileWith returns the log file that holds the text, and where.
func fileWith(t *testing.T, n *rig.Node, text string) (path string, offset int64) {
	t.Helper()
	rig.Eventually(t, "the message to be on "+n.Name+"'s disk", func() error {
		paths, _ := filepath.Glob(filepath.Join(n.DataDir, "log", "*.log"))
		for _, path = range paths {
			data, _ := os.ReadFile(path)
			if offset = int64(bytes.Index(data, []byte(text))); offset >= 0 {
				return nil
			}
		}
		return os.ErrNotExist
	})
	return path, offset
}

// spoil changes one byte of a stored message.
func spoil(t *testing.T, n *rig.Node, body string) {
	t.Helper()
	path, offset := fileWith(t, n, body)
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	must(t, err)
	_, err = f.WriteAt([]byte{body[3] ^ 4}, offset+3)
	must(t, errors.Join(err, f.Close()))
}

func awaitRepaired(t *testing.T, n *rig.Node) {
	t.Helper()
	n.AwaitReady()
	awaitVoters(t, n, "n1", "n2", "n3")
	rig.Eventually(t, "the set-aside data to be deleted", func() error {
		if left, _ := filepath.Glob(filepath.Join(n.DataDir, "set-aside*")); len(left) > 0 {
			return errors.New(left[0])
		}
		return nil
	})
}

func TestANodeDamagedWhileStoppedRepairsItself(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, 3)
	sent := bodies(0, 200, 500)
	ch := c.Nodes[0].Channel()
	ch.Declare("q", nil)
	ch.Send("q", sent...)
	f := startTraffic(t, c.Nodes...)
	for i, harm := range []func(n *rig.Node){
		func(n *rig.Node) { spoil(t, n, sent[100]) },
		func(n *rig.Node) { must(t, os.Truncate(fileWith(t, n, sent[100]))) },
		func(n *rig.Node) { must(t, os.Remove(filepath.Join(n.DataDir, "stable.db"))) },
		func(n *rig.Node) { must(t, os.RemoveAll(filepath.Join(n.DataDir, "log"))) },
		func(n *rig.Node) { wipe(t, n) },
	} {
		n := c.Nodes[i%3]
		c.Verify() // it has all that was sent
		n.Kill()
		harm(n)
		n.Start()
		awaitRepaired(t, n)
		f.advance(t)
	}
	c.Nodes[0].AwaitLog("has set its data aside")
	f.finish(t, c.Nodes[0])
	c.Verify()
	expectQueue(t, c.Nodes[0], "q", sent)
}

// startSealed returns a cluster whose messages are in sealed files under a
// snapshot, which no node reads as it starts.
func startSealed(t *testing.T, sent []string) *rig.Cluster {
	c := rig.Start(t, 3)
	fill(c.Nodes[0], "q", sent)
	c.Verify()
	c.KillAll()
	c.StartAll()
	for _, n := range c.Nodes {
		takeBackup(t, n)
	}
	return c
}

func TestTheScrubRepairsTwoNodesInTurn(t *testing.T) {
	t.Parallel()
	sent := bodies(0, 100, 1000)
	c := startSealed(t, sent)
	c.KillAll()
	spoil(t, c.Nodes[0], sent[10])
	spoil(t, c.Nodes[1], sent[90])
	c.Nodes[0].Start()
	c.Nodes[2].Start()
	c.Nodes[0].AwaitLog("too few of the other nodes are up")
	c.Nodes[0].Channel().Declare("it goes on serving", nil)
	c.Nodes[1].Start()
	for _, n := range c.Nodes[:2] {
		n.AwaitLog("the repair is complete")
		awaitRepaired(t, n)
	}
	c.Verify()
	expectQueue(t, c.Nodes[0], "q", sent)
}

func TestDamageMetByAConsumerIsRepairedWhileRunning(t *testing.T) {
	t.Parallel()
	sent := bodies(0, 100, 1000)
	c := startSealed(t, sent)
	n := c.Nodes[1]
	ch := n.Channel()
	spoil(t, n, sent[50])
	if deliveries, err := ch.Consume("q", "", false, false, false, false, nil); err == nil {
		for d := range deliveries { // until the node starts again
			if !slices.Contains(sent, string(d.Body)) {
				t.Fatalf("a damaged message was delivered: %.40q", d.Body)
			}
		}
	}
	n.AwaitLog("the repair is complete")
	awaitRepaired(t, n)
	expectQueue(t, n, "q", sent)
}
