package operations

import (
	"archive/zip"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/cluster/store"
	"github.com/sluicemq/sluice/jepsen/rig"
)

var writeFormat = flag.Bool("write-format", false, "store a data directory of the present format in testdata; never replace one that has been released")

var (
	storedAdmin = rig.Admin("root", "stored")
	// storedBacklog fills index pages, and ends with a message in several chunks.
	storedBacklog = append(bodies(0, 10_000, 20), bodies(10_000, 1, 1<<20)...)
	storedTail    = bodies(20_000, 20, 100)
)

// writeStored makes a directory with a snapshot, and with a log after it.
func writeStored(t *testing.T, path string) {
	n := rig.Start(t, 1, storedAdmin).Nodes[0]
	addUser := func(name string) {
		must(t, n.Do(http.MethodPut, "/api/users/"+name, []byte(`{"password":"secret","tags":""}`), nil))
		must(t, n.Do(http.MethodPut, "/api/permissions/%2F/"+name, []byte(`{"configure":".*","write":".*","read":".*"}`), nil))
	}
	addUser("early")
	ch := fill(n, "backlog", storedBacklog)
	ch.Declare("dead", nil)
	ch.Declare("work", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	must(t, ch.ExchangeDeclare("events", "topic", true, false, false, false, nil))
	must(t, ch.QueueBind("work", "early.#", "events", false, nil))
	reject := func(body string) {
		ch.Offer("events", "early.a", amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"kept": int32(7)}})
		d, _, err := ch.Get("work", false)
		must(t, err)
		must(t, d.Reject(false))
		ch.Declare("dead", nil) // its reply follows the rejection
	}
	reject("early")
	takeBackup(t, n) // for its snapshot
	addUser("late")
	must(t, ch.QueueBind("work", "late.*", "events", false, nil))
	ch.Send("backlog", storedTail...)
	reject("late")
	n.Kill()

	must(t, os.Remove(filepath.Join(n.DataDir, "log", "reserve")))
	file, err := os.Create(path)
	must(t, err)
	archive := zip.NewWriter(file)
	must(t, archive.AddFS(os.DirFS(n.DataDir)))
	must(t, archive.Close())
	must(t, file.Close())
}

func TestStoredDirectoriesOpenWhole(t *testing.T) {
	t.Parallel()
	for version := 1; version <= store.FormatVersion; version++ {
		path := fmt.Sprintf("testdata/format-%d.zip", version)
		if *writeFormat && version == store.FormatVersion {
			writeStored(t, path)
		}
		archive, err := zip.OpenReader(path)
		must(t, err)
		c := rig.New(t, 1)
		n := c.Nodes[0]
		must(t, os.CopyFS(n.DataDir, archive))
		must(t, archive.Close())
		n.User, n.Password = "root", "stored"
		c.StartAll()
		c.Verify()
		expectQueue(t, n, "backlog", append(storedBacklog, storedTail...))
		for _, name := range []string{"early", "late"} {
			n.User, n.Password = name, "secret"
			ch := n.Channel()
			d, _, err := ch.Get("dead", true)
			if err != nil || string(d.Body) != name || d.Headers["kept"] != int32(7) || d.Headers["x-first-death-reason"] != "rejected" {
				t.Fatalf("the %s dead letter is %+v: %v", name, d, err)
			}
			ch.Offer("events", name+".b", amqp.Publishing{})
			if _, routed, err := ch.Get("work", true); !routed {
				t.Fatalf("the %s binding is gone: %v", name, err)
			}
		}
	}
}
