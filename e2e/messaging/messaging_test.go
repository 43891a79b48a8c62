// Package messaging tests what applications use beyond plain queues, against real processes.
//
// Most rules are scripts for a transcript.Player, in testdata:
//
//	alike     hold for RabbitMQ too, and are played against one if its URL is given
//	own       hold only for Sluice
//	failover  lose the leader at their line "---", and keep their connections
//	restart   lose every node at their line "---"
package messaging

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/e2e/transcript"
	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

type script struct {
	name   string
	acts   []string
	player transcript.Player
	failed bool
}

func load(t *testing.T, urls []string, directories ...string) (scripts []*script) {
	for _, directory := range directories {
		paths, _ := filepath.Glob(filepath.Join("testdata", directory, "*.txt"))
		if len(paths) == 0 {
			t.Fatalf("no scripts in %s", directory)
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s := &script{name: path, acts: strings.Split(string(text), "\n---\n")}
			s.player = transcript.Player{Prefix: rand.Text()[:6] + "-", URLs: urls}
			t.Cleanup(s.player.Close)
			scripts = append(scripts, s)
		}
	}
	return scripts
}

// play plays one act of all the scripts at once, since they mostly wait for timers.
func play(t *testing.T, scripts []*script, act int) {
	var playing sync.WaitGroup
	for _, s := range scripts {
		playing.Go(func() {
			if s.failed {
				return
			}
			if err := s.player.Play(s.acts[act]); err != nil {
				s.failed = true
				t.Errorf("%s: %v", s.name, err)
			}
		})
	}
	playing.Wait()
}

func urls(nodes []*rig.Node) (urls []string) {
	for _, n := range nodes {
		urls = append(urls, n.URL())
	}
	return urls
}

func TestScripts(t *testing.T) {
	c := rig.Start(t, 3)
	play(t, load(t, urls(c.Nodes), "alike", "own"), 0)
	c.Verify()
}

func TestScriptsHoldForRabbitMQ(t *testing.T) {
	url := os.Getenv(transcript.RabbitMQVariable)
	if url == "" {
		t.Skipf("%s is not set", transcript.RabbitMQVariable)
	}
	play(t, load(t, []string{url}, "alike"), 0)
}

func TestStateSurvivesFailover(t *testing.T) {
	c := rig.Start(t, 3)
	leader := c.Leader()
	scripts := load(t, urls(c.Others(leader)), "failover", "restart")
	play(t, scripts, 0)
	leader.Kill()
	for _, s := range scripts {
		if strings.Contains(s.name, "restart") {
			s.player.Close()
		}
	}
	play(t, scripts, 1)
	c.StartAll()
	c.Verify()
}

func TestStateSurvivesRestart(t *testing.T) {
	for name, before := range map[string]func(*testing.T, *rig.Cluster){"from the log": func(*testing.T, *rig.Cluster) {}, "from a snapshot": forceSnapshot} {
		t.Run(name, func(t *testing.T) {
			c := rig.Start(t, 3)
			scripts := load(t, urls(c.Nodes), "restart")
			play(t, scripts, 0)
			before(t, c)
			c.Verify()
			c.KillAll()
			c.StartAll()
			c.Verify()
			for _, s := range scripts {
				s.player.Close()
			}
			play(t, scripts, 1)
			c.Verify()
		})
	}
}

// forceSnapshot enqueues more rows than a node leaves out of a snapshot.
func forceSnapshot(t *testing.T, c *rig.Cluster) {
	ch := c.Nodes[0].Channel()
	for i := range 100 {
		ch.Declare(fmt.Sprint("filler", i), nil)
		ch.Must(ch.QueueBind(fmt.Sprint("filler", i), "", "amq.fanout", true, nil))
	}
	for range 3000 {
		ch.Must(ch.Publish("amq.fanout", "", false, false, amqp.Publishing{}))
	}
	for _, n := range c.Nodes {
		rig.Eventually(t, "a snapshot on "+n.Name, func() error {
			if found, _ := filepath.Glob(filepath.Join(n.DataDir, "*", "*.snap*")); len(found) == 0 {
				return os.ErrNotExist
			}
			return nil
		})
	}
}
