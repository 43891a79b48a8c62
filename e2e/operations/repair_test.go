package operations

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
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
