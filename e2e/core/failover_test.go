package core

import (
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestPublishOnOneNodeConsumeOnAnother(t *testing.T) {
	c := rig.Start(t, 3)
	for i, from := range c.Nodes {
		name := "from-" + from.Name
		publisher := from.Channel()
		publisher.Declare(name, nil)
		deliveries := c.Nodes[(i+1)%3].Channel().Subscribe(name, 10, nil)
		startLoad(publisher, name, 100, 500).finish(t)
		expectNumbered(t, deliveries, 0, 500, 100)
	}
	c.Verify()
}

func TestLeaderLossIsOnlyAPause(t *testing.T) {
	for name, lose := range map[string]func(*rig.Node){"kill": (*rig.Node).Kill, "terminate": (*rig.Node).Stop} {
		t.Run(name, func(t *testing.T) {
			c := rig.Start(t, 3)
			leader := c.Leader()
			others := c.Others(leader)
			publisher, consumer := others[0].Channel(), others[1].Channel()
			publisher.Declare("q", nil)
			deliveries := consumer.Subscribe("q", 100, nil)
			l := startLoad(publisher, "q", 200, endless)
			expectNumbered(t, deliveries, 0, 2000, 200)
			lose(leader)
			l.advance(t, 2000)
			l.stop(t)
			expectNumbered(t, deliveries, 2000, l.sent, 200)
			consumer.Declare("q", nil) // its reply follows the acks
			if q := others[0].Queue("q"); q.Messages != 0 || q.End != uint64(l.sent) || q.Start != q.End {
				t.Fatalf("after %d messages the queue is %+v", l.sent, q)
			}
			c.StartAll()
			c.Verify()
		})
	}
}

func TestKillingEveryNodeLosesNothingConfirmed(t *testing.T) {
	c := rig.Start(t, 3)
	publisher := c.Nodes[0].Channel()
	publisher.Declare("q", nil)
	l := startLoad(publisher, "q", 8<<10, endless)
	l.advance(t, 12_000) // past a snapshot
	c.KillAll()
	<-l.done
	c.StartAll()
	q := c.Nodes[1].Queue("q")
	if q.Messages < l.confirmed.Load() || q.Messages > l.sent+1 {
		t.Fatalf("%d were confirmed and %d sent, and the queue has %d", l.confirmed.Load(), l.sent, q.Messages)
	}
	c.Verify()
	expectNumbered(t, c.Nodes[2].Channel().Subscribe("q", 500, nil), 0, q.Messages, 8<<10)
}

func TestALostNodesMessagesAreRequeued(t *testing.T) {
	c := rig.Start(t, 3)
	others := c.Others(c.Leader())
	lost, survivor := others[0], others[1].Channel()
	survivor.Declare("q", nil)
	survivor.Send("q", "a", "b")
	holder := lost.Channel()
	closed := holder.Conn.NotifyClose(make(chan *amqp.Error, 1))
	held := rig.Receive(t, holder.Subscribe("q", 1, nil))
	lost.Signal(syscall.SIGSTOP)
	deliveries := survivor.Subscribe("q", 2, nil)
	if d := rig.Receive(t, deliveries); string(d.Body) != "b" || d.Redelivered {
		t.Fatalf("got %q first", d.Body)
	}
	if d := rig.Receive(t, deliveries); string(d.Body) != "a" || !d.Redelivered {
		t.Fatalf("got %q, redelivered: %v", d.Body, d.Redelivered)
	}
	holder.Must(held.Ack(false))
	lost.Signal(syscall.SIGCONT)
	if err := rig.Receive(t, closed); err.Code != amqp.ConnectionForced {
		t.Fatalf("the lost node's client was closed with %v", err)
	}
	lost.AwaitReady()
	if q := lost.Queue("q"); q.MessagesUnacknowledged != 2 {
		t.Fatalf("a late ack took effect: %+v", q)
	}
	c.Verify()
}

func TestAMinorityConfirmsNothingAndClosesItsClients(t *testing.T) {
	c := rig.Start(t, 3)
	leader := c.Leader()
	ch := leader.Channel()
	ch.Declare("q", nil)
	closed := ch.Conn.NotifyClose(make(chan *amqp.Error, 1))
	for _, n := range c.Others(leader) {
		n.Kill()
	}
	if ch.Offer("", "q", amqp.Publishing{}) {
		t.Fatal("one node of three confirmed a message")
	}
	if err := rig.Receive(t, closed); err.Code != amqp.ConnectionForced || !strings.Contains(err.Reason, "majority") {
		t.Fatalf("closed with %v", err)
	}
	if leader.Get("/readyz", nil) == nil || leader.Get("/healthz", nil) != nil {
		t.Fatal("it should be healthy and not ready")
	}
	c.StartAll()
	leader.Channel().Send("q", "again")
}

func TestCatchUpBySnapshotUnderLoad(t *testing.T) {
	const size = 32 << 10
	c := rig.Start(t, 3)
	leader := c.Leader()
	others := c.Others(leader)
	behind, publisher := others[0], others[1].Channel()
	publisher.Declare("q", nil)
	behind.Kill()
	leader.AwaitLog("a node is not answering")
	l := startLoad(publisher, "q", size, endless)
	l.advance(t, 10_000) // more than the log keeps for an absent node
	behind.Start()
	behind.AwaitLog("installed a snapshot")
	l.stop(t)
	behind.AwaitReady()
	c.Verify()
	expectNumbered(t, behind.Channel().Subscribe("q", 100, nil), 0, l.sent, size)
}
