package cli

import (
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func (p *process) feed(lines []string) {
	p.t.Helper()
	_, err := io.WriteString(p.in, strings.Join(lines, "\n")+"\n")
	rig.Must(p.t, err)
}

// expect reads until each of the lines has come, in order. Repeats are allowed.
func (p *process) expect(lines []string) {
	p.t.Helper()
	for len(lines) > 0 {
		if got := rig.Receive(p.t, p.lines); got == lines[0] {
			lines = lines[1:]
		} else if got > lines[0] {
			p.t.Fatalf("got %s, and never %s", strings.TrimLeft(got, "0"), strings.TrimLeft(lines[0], "0"))
		}
	}
}

func TestCommandsGoOnWhenTheirNodeIsKilled(t *testing.T) {
	cluster := rig.Start(t, 3)
	leader := cluster.Leader()
	others := cluster.Others(leader)
	env := []string{urls(leader, others[0], others[1])}
	ch := others[0].Channel()
	ch.Declare("stock", nil)
	stock := numbers(0, 3000)
	ch.Send("stock", stock...)
	run(t, env, "topic", "create", "news")

	subscriber := start(t, env, "subscribe", "news", "--keep", "10m", "--name", "mine")
	subscriber.awaitNotice("subscribed")
	publisher := start(t, env, "publish", "--topic", "news")
	browser := start(t, env, "browse", "stock", "--bodies", "--page-size", "100")
	browsed := []string{rig.Receive(t, browser.lines)}
	publisher.feed(numbers(0, 10))
	subscriber.expect(numbers(0, 10)) // a slow producer's lines are not held back

	// What is written to a frozen node cannot have been confirmed, so it must be sent again.
	leader.Signal(syscall.SIGSTOP)
	publisher.feed(numbers(10, 200))
	leader.Kill()
	publisher.feed(numbers(200, 5000))
	if got := publisher.finish(0); !slices.Equal(got, []string{"published 5000 messages"}) {
		t.Fatalf("the publisher said %q", got)
	}
	subscriber.expect(numbers(10, 5000))
	rig.Must(t, subscriber.Process.Signal(os.Interrupt))
	subscriber.finish(0)
	if q := others[0].Queue("mine"); q.Messages != 0 || q.DeleteInMillis == nil {
		t.Errorf("the subscription has %d messages, and its countdown is %v", q.Messages, q.DeleteInMillis)
	}
	if browsed = append(browsed, browser.finish(0)...); !slices.Equal(browsed, stock) || browser.stderr() != "" {
		t.Errorf("browsed %d of %d messages", len(browsed), len(stock))
	}

	if status := run(t, env, "cluster", "status"); !strings.Contains(status, " down ") || !strings.Contains(status, " leader ") {
		t.Errorf("the status is:\n%s", status)
	}
	verify := start(t, env, "cluster", "verify")
	verify.finish(1)
	verify.awaitNotice("1 node gave no digest")

	leader.Start()
	leader.AwaitReady()
	run(t, env, "cluster", "step-down")
	leader = cluster.Leader()
	last := cluster.Others(leader)[0]
	last.Kill()
	run(t, []string{urls(leader)}, "cluster", "remove", last.Name)
	if status := run(t, env, "cluster", "status"); strings.Contains(status, last.Name+" ") {
		t.Errorf("after %s was removed, the status is:\n%s", last.Name, status)
	}
}

func TestWhatChangesUnderACommandIsReported(t *testing.T) {
	n := rig.Start(t, 1).Nodes[0]
	env, ch := []string{urls(n)}, n.Channel()
	fill := func(name string) {
		ch.Declare(name, nil)
		ch.Send(name, numbers(0, 3000)...)
	}

	t.Run("a browse counts what it missed, and stops at its first end", func(t *testing.T) {
		fill("shrinking")
		browser := start(t, env, "browse", "shrinking", "--bodies", "--page-size", "2000")
		rig.Receive(t, browser.lines) // it is now held up inside its first page
		run(t, env, "query", "shrinking", "--consume", "--max-entries", "2500")
		ch.Send("shrinking", "late")
		if rest := browser.finish(0); !slices.Equal(rest, append(numbers(1, 2000), numbers(2500, 3000)...)) {
			t.Errorf("%d more lines came", len(rest))
		}
		browser.awaitNotice("missed 500 messages (positions 2000 to 2499)")
	})

	t.Run("a browse follows, but not into another queue of that name", func(t *testing.T) {
		ch.Declare("followed", nil)
		browser := start(t, env, "browse", "followed", "--bodies", "--follow")
		for _, line := range numbers(0, 2) {
			ch.Send("followed", line)
			browser.expect([]string{line})
		}
		rig.Must(t, browser.Process.Signal(syscall.SIGSTOP))
		run(t, env, "queue", "delete", "followed")
		ch.Declare("followed", nil)
		rig.Must(t, browser.Process.Signal(syscall.SIGCONT))
		browser.finish(1)
	})

	t.Run("a query whose reader leaves takes nothing", func(t *testing.T) {
		fill("kept")
		query := start(t, env, "query", "kept", "--consume", "--max-entries", "-1", "--lease", "1h")
		rig.Receive(t, query.lines)
		if q := n.Queue("kept"); q.MessagesUnacknowledged != 3000 {
			t.Errorf("while it writes, it holds %d messages", q.MessagesUnacknowledged)
		}
		rig.Must(t, query.out.Close())
		query.finish(1)
		if q := n.Queue("kept"); q.MessagesReady != 3000 {
			t.Errorf("%d messages are ready", q.MessagesReady)
		}
	})

	t.Run("a consumer ends with its queue", func(t *testing.T) {
		ch.Declare("doomed", amqp.Table{})
		consumer := start(t, env, "consume", "doomed")
		ch.Send("doomed", "1")
		consumer.expect([]string{"1"})
		run(t, env, "queue", "delete", "doomed")
		consumer.finish(1)
		consumer.awaitNotice("was deleted")
	})

	t.Run("a subscriber says if its subscription has ended", func(t *testing.T) {
		subscriber := start(t, env, "subscribe", "amq.topic", "--name", "brief")
		subscriber.awaitNotice("subscribed")
		ch.Offer("amq.topic", "k", amqp.Publishing{Body: []byte("1")})
		subscriber.expect([]string{"1"})
		rig.Must(t, subscriber.Process.Signal(syscall.SIGSTOP))
		n.Kill()
		n.Start()
		n.AwaitReady()
		run(t, env, "queue", "delete", "brief")
		rig.Must(t, subscriber.Process.Signal(syscall.SIGCONT))
		subscriber.finish(1)
		subscriber.awaitNotice("messages may have been missed")
	})
}
