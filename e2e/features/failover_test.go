package features

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
	"github.com/sluicemq/sluice/transport/messagejson"
)

// startDoomed returns a cluster, its leader, and a scene on the other nodes.
func startDoomed(t *testing.T) (*rig.Cluster, *rig.Node, *scene) {
	t.Parallel()
	cluster := rig.Start(t, 3)
	leader := cluster.Leader()
	return cluster, leader, newScene(t, cluster.Others(leader)...)
}

func TestReadsContinueAcrossALeaderKill(t *testing.T) {
	cluster, leader, s := startDoomed(t)
	all := numbers(0, 300)
	s.fill(nil, strings.Join(all, " "))
	s.ch.Declare("leased", nil)
	s.ch.Send("leased", "a")
	s.ch.Declare("awaited", nil)
	doomed := newScene(t, leader)
	leased := doomed.query("leased", "consumable=true&lease=3600000").Messages
	waiting := s.startQuery(t.Context(), "awaited", "consumable=true&waitingDelay=-1")
	browser := s.nodes[1].Channel().Subscribe("awaited", 0, amqp.Table{"x-filter-no-consume": true})

	page := doomed.browse(s.q, "limit=100")
	leader.Kill()
	var seen []messagejson.Message
	for node := 0; len(page.Messages) > 0; node++ {
		equal(s, "missed", page.Missed, 0)
		seen = append(seen, page.Messages...)
		page = s.on(node).browse(s.q, fmt.Sprintf("limit=70&queue_id=%d&start=%d&end=%d&offset=%d", page.QueueID, page.Start, page.End, seen[len(seen)-1].Offset+1))
	}
	equal(s, "the browse", payloads(seen), strings.Join(all, " "))
	equal(s, "acks of a dead node's lease", s.settle("leased", "ack", leased...), 1)
	s.ch.Send("awaited", "b")
	equal(s, "the waiting query", summary(rig.Receive(s, waiting)), "b")
	s.expect(browser, "b")

	// With no majority, only a local read is answered.
	s.nodes[0].Queue(s.q)
	cluster.Others(leader)[1].Kill()
	s.answers(http.StatusServiceUnavailable, http.MethodGet, rig.QueuePath(s.q)+"/browse", "")
	equal(s, "a local browse", payloads(s.browse(s.q, "limit=2&consistency=local").Messages), "0 1")
	equal(s, "a local query", summary(s.query(s.q, "consistency=local")), "0 +")
}

func TestShutdownEndsWaitingQueries(t *testing.T) {
	t.Parallel()
	node := rig.Start(t, 1, withConsole).Nodes[0]
	s := newScene(t, node)
	s.fill(nil, "a")
	socket := s.rawQuery("maxEntries=2&consumable=true&waitingDelay=-1")
	c := s.console()
	s.letWait(s.q)
	node.Stop()
	answer := make([]byte, 999)
	n, _ := socket.Read(answer)
	s.mentions(string(answer[:n]), "503", "shutting down")
	equal(s, "the console's last words", c.rest(), "")
}

func TestKilledSubscribersSettleEachMessageOnce(t *testing.T) {
	const count = 1500
	cluster, leader, s := startDoomed(t)
	backlog := s.topic("topic", nil)
	for _, body := range numbers(0, count) {
		s.must(s.ch.Publish(s.q, "job", false, false, text(body)))
	}
	s.await(backlog, func(q httpapi.QueueJSON) bool { return q.Messages == count })

	// A subscriber acks some messages, sees that take effect, and dies holding others.
	var mu sync.Mutex
	var acked []string
	work := func(n *rig.Node, quota int) (socket net.Conn, err error) {
		conn, err := amqp.DialConfig(n.URL(), amqp.Config{Dial: func(network, address string) (_ net.Conn, err error) {
			socket, err = net.Dial(network, address)
			return socket, err
		}})
		if err != nil {
			return nil, err
		}
		ch, err := conn.Channel()
		if err != nil {
			return nil, err
		}
		q, _ := ch.QueueDeclare("", false, true, true, false, nil)
		_, _ = ch.QueueBind(q.Name, "#", s.q, false, nil), ch.Qos(10, 0, false)
		deliveries, err := ch.Consume(q.Name, "", false, false, false, false, nil)
		for ; err == nil && quota > 0; quota-- {
			d := <-deliveries
			err = d.Ack(false)
			mu.Lock()
			acked = append(acked, string(d.Body))
			mu.Unlock()
		}
		if err == nil {
			_, err = ch.QueueDeclarePassive(q.Name, false, true, true, false, nil)
		}
		return socket, err
	}
	_, err := work(leader, 60)
	s.must(err)
	const workers, lives = 4, 6
	results := make(chan error, workers)
	for w := range workers {
		go func() {
			for life := range lives {
				socket, err := work(s.nodes[(w+life)%2], 60)
				if err != nil {
					results <- err
					return
				}
				_ = socket.Close()
				if w == 0 && life == 1 {
					leader.Kill()
				}
			}
			results <- nil
		}()
	}
	for range workers {
		s.must(rig.Receive(s, results))
	}
	s.eachOnce(acked, count)
	equal(s, "backlog", s.nodes[0].Queue(backlog).Messages, 0)
	cluster.StartAll()
	cluster.Verify()
}

func TestDelaysAcrossFailover(t *testing.T) {
	const seconds = 5
	cluster, leader, s := startDoomed(t)
	for _, name := range []string{"idle", "reused", "orphan"} {
		s.ch.Declare(name, delay(seconds))
		s.ch.Send(name, "a")
	}
	doomed := leader.Channel()
	doomed.Subscribe("orphan", 0, nil)
	s.must(second(doomed.QueueDeclare("owned", true, false, true, false, delay(seconds))))
	doomed.Send("owned", "a")
	s.use("idle", nil)
	s.outlast(1)
	term := func() uint64 {
		for _, n := range call[httpapi.ClusterJSON](s, http.MethodGet, "/api/cluster", "").Nodes {
			if n.ID == s.nodes[0].Name {
				return n.Term
			}
		}
		return 0
	}
	s.use("reused", nil)
	// Load may have moved the leadership since the start, and then no delay begins afresh.
	before, killed := term(), time.Now()
	leader.Kill()
	s.expect(s.ch.Subscribe("reused", 0, nil), "a")
	afresh := term() > before && s.exists("idle")

	// The claim waits for the owner's node to be given up.
	claimant := s.nodes[1].Channel()
	s.must(second(claimant.QueueDeclare("owned", true, false, true, false, delay(seconds))))
	s.expect(claimant.Subscribe("owned", 0, nil), "a")
	if afresh {
		s.lasts("idle", killed, seconds*time.Second)
	}
	s.lasts("orphan", killed, seconds*time.Second)
	cluster.StartAll()

	// Every digest is of one index, so a deletion at different ones would show.
	s.ch.Declare("watched", delay(1))
	s.use("watched", nil)
	for s.exists("watched") {
		cluster.Verify()
	}
	cluster.Verify()
	for _, n := range cluster.Nodes {
		on := newScene(t, n)
		equal(s, "idle, reused and owned exist", fmt.Sprint(on.exists("idle"), on.exists("reused"), on.exists("owned")), "false true true")
	}
}
