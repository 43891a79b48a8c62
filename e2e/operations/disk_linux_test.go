package operations

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// smallDisk mounts a file system of its own for the test.
func smallDisk(t *testing.T, size string) string {
	rig.Tool(t, "unshare", "--mount", "true")
	dir := t.TempDir()
	must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size))
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	return dir
}

func fillToTheLastByte(t *testing.T, path string) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must(t, err)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = f.Write(block)
	}
	if must(t, f.Close()); !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
}

func TestAFullDiskBlocksPublishersAndLetsConsumersDrain(t *testing.T) {
	t.Parallel()
	dir := smallDisk(t, "400m")
	c := rig.New(t, 1, rig.Flags("--disk-free-limit", "32MiB"))
	n, filler, sent := c.Nodes[0], filepath.Join(dir, "filler"), bodies(0, 1200, 128<<10)
	n.DataDir = filepath.Join(dir, "data")
	c.StartAll()
	fill(n, "q", sent)
	for range 3 { // each start needs a new segment
		n.Kill()
		fillToTheLastByte(t, filler)
		c.StartAll()
	}
	fillToTheLastByte(t, filler)
	rig.Eventually(t, "the disk alarm", func() error {
		if s := status(t, n); !s.Nodes[0].DiskLow {
			return fmt.Errorf("%+v", s)
		}
		return nil
	})
	publisher := n.Channel()
	publisher.Declare("later", nil)
	blocked := publisher.Conn.NotifyBlocked(make(chan amqp.Blocking, 16))
	confirmation, err := publisher.PublishWithDeferredConfirm("", "later", false, false, amqp.Publishing{Body: []byte("waited")})
	must(t, err)
	if !rig.Receive(t, blocked).Active {
		t.Fatal("the publisher was not blocked")
	}

	expectQueue(t, n, "q", sent)
	// The filler stays: the room comes from what was drained.
	if rig.Receive(t, blocked).Active || !confirmation.Wait() {
		t.Fatal("the publisher was not let go on")
	}
	expectQueue(t, n, "later", []string{"waited"})
}
