package operations

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/messagejson"
)

func takeBackup(t *testing.T, n *rig.Node) []byte {
	t.Helper()
	code, file, err := n.Request(context.Background(), http.MethodGet, "/api/backup", nil)
	if err != nil || code != http.StatusOK {
		t.Fatalf("HTTP %d: %v", code, err)
	}
	return file
}

func recoverNode(t *testing.T, n *rig.Node, says ...string) {
	t.Helper()
	output, err := sluice(t, "recover", "--data-dir", n.DataDir)
	must(t, err)
	for _, text := range says {
		if !strings.Contains(output, text) {
			t.Fatalf("recover does not say %q:\n%s", text, output)
		}
	}
}

func fill(n *rig.Node, queue string, sent []string) *rig.Channel {
	ch := n.Channel()
	ch.Declare(queue, nil)
	ch.Send(queue, sent...)
	return ch
}

func TestRestoreStartsANewClusterFromALiveOne(t *testing.T) {
	t.Parallel()
	admin := rig.Admin("root", "the first password")
	old, sent := rig.Start(t, 3, admin), append(bodies(0, 5000, 100), bodies(5000, 1, 2<<20)...)
	rig.Receive(t, fill(old.Nodes[0], "q", sent).Subscribe("q", 10, nil)) // ten are held
	fill(old.Nodes[0], "leased", sent[:3])
	var lease messagejson.QueryReply
	must(t, old.Nodes[0].Do(http.MethodPost, rig.QueuePath("leased")+"/query?maxEntries=2&consumable=true&lease=3600000", nil, &lease))
	if len(lease.Messages) != 2 {
		t.Fatalf("%d messages were leased", len(lease.Messages))
	}
	_, err := old.Nodes[1].Channel().QueueDeclare("exclusive", false, false, true, false, nil)
	must(t, err)
	f := startTraffic(t, old.Nodes[0])
	confirmed, formerID := f.count.Load(), status(t, old.Nodes[0]).ID
	file := takeBackup(t, old.Others(old.Leader())[0])
	must(t, old.Nodes[0].Do(http.MethodPut, "/api/users/watcher", []byte(`{"password":"p","tags":"monitoring"}`), nil))
	watcher := &rig.Node{HTTP: old.Nodes[0].HTTP, User: "watcher", Password: "p"}
	expectError(t, watcher.Get("/api/backup", nil), "administrator")
	old.KillAll()

	c := rig.New(t, 3, admin, rig.Env("SLUICE_ADMIN_PASSWORD=one that is never used"))
	first, path := c.Nodes[0], filepath.Join(t.TempDir(), "backup")
	flipped := slices.Clone(file)
	flipped[len(file)/2] ^= 1
	for _, bad := range [][]byte{flipped, file[:len(file)-1], file[:len(file)/2], nil} {
		must(t, os.WriteFile(path, bad, 0o600))
		_, err := sluice(t, "restore", path, "--data-dir", first.DataDir)
		expectError(t, err, "damaged")
		if _, err := os.Stat(first.DataDir); !errors.Is(err, os.ErrNotExist) {
			t.Fatal("a damaged backup was written")
		}
	}
	must(t, os.WriteFile(path, file, 0o600))
	_, err = sluice(t, "restore", path, "--data-dir", first.DataDir)
	must(t, err)
	_, err = sluice(t, "restore", path, "--data-dir", first.DataDir)
	expectError(t, err, "already holds")

	c.StartAll()
	awaitVoters(t, first, "n1", "n2", "n3")
	c.Verify()
	if status(t, first).ID == formerID || first.Queue(trafficQueue).Messages < confirmed {
		t.Fatal("the cluster has its former identity, or lacks what was confirmed before the backup")
	}
	expectError(t, first.Get(rig.QueuePath("exclusive"), nil), "HTTP 404")
	first.Kill()
	expectQueue(t, c.Nodes[2], "q", sent)
	expectQueue(t, c.Nodes[2], "leased", sent[:3])
}

func TestRecoverFromOneSurvivor(t *testing.T) {
	t.Parallel()
	c, sent := rig.Start(t, 3), bodies(0, 300, 200)
	survivor, damaged := c.Nodes[0], c.Nodes[1]
	rig.Receive(t, fill(survivor, "q", sent).Subscribe("q", 5, nil))
	c.Verify()
	_, err := sluice(t, "recover", "--data-dir", survivor.DataDir)
	expectError(t, err, "locked")
	formerID := status(t, survivor).ID
	c.KillAll()
	wipe(t, c.Nodes[2])
	spoil(t, damaged, sent[10])
	for _, n := range c.Nodes {
		n.Start()
	}
	awaitUnready(t, damaged, "no majority to copy from")
	awaitUnready(t, survivor, "no leader")
	awaitUnready(t, c.Nodes[2], "no leader")

	survivor.Kill()
	recoverNode(t, survivor, "300 messages in 1 queues", "may be lost", "without this node")
	c.StartAll()
	awaitVoters(t, survivor, "n1", "n2", "n3")
	damaged.AwaitLog("may belong to another cluster")
	if status(t, damaged).ID == formerID {
		t.Fatal("the cluster has its former identity")
	}
	c.Verify()
	expectQueue(t, damaged, "q", sent)
}

func TestALoneDamagedNodeServesNothingUntilRecovered(t *testing.T) {
	t.Parallel()
	sent := bodies(0, 5000, 100)
	for name, test := range map[string]struct {
		harm func(*testing.T, *rig.Node)
		says string
		left []string
	}{
		"in the log's tail": {func(t *testing.T, n *rig.Node) { spoil(t, n, sent[4999]) }, "which follow damage", sent[:4999]},
		"in the stable store": {func(t *testing.T, n *rig.Node) {
			must(t, os.Truncate(filepath.Join(n.DataDir, "stable.db"), 100))
		}, "left no trace", sent},
		"under the snapshot": {func(t *testing.T, n *rig.Node) { spoil(t, n, sent[7]) }, "1 unreadable messages", slices.Concat(sent[:7], sent[8:])},
	} {
		t.Run(name, func(t *testing.T) {
			c := rig.Start(t, 1)
			n := c.Nodes[0]
			ch := fill(n, "q", sent[:4990])
			takeBackup(t, n) // for its snapshot
			ch.Send("q", sent[4990:4999]...)
			ch.Send("q", sent[4999])
			n.Kill()
			test.harm(t, n)
			for range 2 { // a second start must not take it for a fresh node either
				n.Start()
				awaitUnready(t, n, "run sluice recover")
				n.Kill()
			}
			recoverNode(t, n, test.says, fmt.Sprint(len(test.left), " messages"))
			c.StartAll()
			expectQueue(t, n, "q", test.left)
		})
	}
}
