package core

import (
	"fmt"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func expectReady(t *testing.T, ch *rig.Channel, count int) {
	t.Helper()
	if q, err := ch.QueueDeclarePassive("q", true, false, false, false, nil); err != nil || q.Messages != count {
		t.Fatalf("%d messages are confirmed, and the answer is %+v, %v", count, q, err)
	}
}

func TestReadsAreCurrentAndWriteNothing(t *testing.T) {
	c := rig.Start(t, 3)
	var channels []*rig.Channel
	for _, n := range c.Nodes {
		channels = append(channels, n.Channel())
	}
	channels[0].Declare("q", nil)
	channels[0].Declare("empty", nil)
	for count := 1; count <= 450; count++ {
		channels[count%3].Send("q", "m")
		expectReady(t, channels[count/3%3], count)
	}

	lastIndex := func() (index uint64) {
		var status struct {
			Nodes []struct {
				Applied uint64 `json:"applied_index"`
			}
		}
		channels[0].Must(c.Nodes[0].Get("/api/cluster", &status))
		for _, n := range status.Nodes {
			index = max(index, n.Applied)
		}
		return index
	}
	rig.Eventually(t, "reads that write nothing", func() error {
		before := lastIndex()
		for i, ch := range channels {
			expectReady(t, ch, 450)
			ch.Declare("q", nil)
			ch.Must(ch.ExchangeDeclare("amq.direct", amqp.ExchangeDirect, true, false, false, false, nil))
			ch.Must(ch.QueueBind("q", "key", "amq.direct", false, nil))
			_, _, err := ch.Get("empty", false)
			ch.Must(err)
			c.Nodes[i].Queue("q")
		}
		if after := lastIndex(); after != before {
			return fmt.Errorf("the log went from %d to %d", before, after)
		}
		return nil
	})

	before := lastIndex()
	channels[0].Must(c.Nodes[0].Get("/api/aliveness-test/%2F", nil))
	if lastIndex() == before {
		t.Fatal("the aliveness test committed nothing")
	}
}

func TestAThawedLeaderReadsWhatItMissed(t *testing.T) {
	c := rig.Start(t, 3)
	c.Nodes[0].Channel().Declare("q", nil)
	for count := 1; count <= 3; count++ {
		leader := c.Leader()
		stale, other := leader.Channel(), c.Others(leader)[0].Channel()
		expectReady(t, stale, count-1)
		leader.Signal(syscall.SIGSTOP)
		other.Send("q", "m")
		leader.Signal(syscall.SIGCONT)
		expectReady(t, stale, count)
	}
}
