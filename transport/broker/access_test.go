package broker

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// A bench is a node in this process, so that a test can choose what happens between two steps of a client.
type bench struct {
	*Broker
	t *testing.T
}

func startBench(t *testing.T) bench {
	log := slog.New(slog.DiscardHandler)
	node, err := cluster.Open(cluster.Config{
		Name: "n", DataDir: t.TempDir(), BootstrapExpect: 1, ElectionTimeout: 200 * time.Millisecond,
		Development: true, Logger: log, Fatal: func(err error) { panic(err) },
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Close() })
	b := bench{New(node, Options{Logger: log, Limits: Limits{MaxHeaderSize: 1 << 10, MaxTableNesting: 2}}), t}
	if err := node.Start(b.Broker); err != nil {
		t.Fatal(err)
	}
	b.await("a session", func() bool { return node.Session() != nil })
	return b
}

func (b bench) await(what string, happened func() bool) {
	b.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !happened(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (b bench) check(err *queue.Error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// administer returns once the broker goes by what the commands did.
func (b bench) administer(commands ...fsm.Command) {
	b.t.Helper()
	r, err := b.Begin(b.t.Context(), Identity{broker: b.Broker, internal: true}, fsm.DefaultVhost)
	b.check(err)
	defer r.End()
	for _, command := range commands {
		_, err = r.Do(command)
		b.check(err)
	}
}

// newUser makes and logs in a user who may do everything.
func (b bench) newUser(name string) Identity {
	b.t.Helper()
	b.administer(&fsm.PutUser{Name: name}, &fsm.SetPermission{Name: name, Permission: fsm.FullPermission(fsm.DefaultVhost)})
	id, err := b.LoginVerified(b.t.Context(), name)
	b.check(err)
	return id
}

func (b bench) connect(id Identity) *Connection {
	b.t.Helper()
	c, err := b.Connect(b.t.Context(), id, fsm.DefaultVhost, Client{})
	b.check(err)
	return c
}

func (b bench) awaitExpulsion(c *Connection) {
	b.t.Helper()
	b.await("the connection's end", func() bool { return c.Context().Err() != nil })
	if err := inDoubt(context.Cause(c.Context())); err.Code != queue.ConnectionForced {
		b.t.Fatalf("the connection ended with %v", err)
	}
}

func revoke(name string) fsm.Command {
	return &fsm.SetPermission{Name: name, Permission: fsm.Permission{Vhost: fsm.DefaultVhost}, Clear: true}
}

// quiet is the Sink of a client that takes everything.
type quiet struct{}

func (quiet) Flush() error   { return nil }
func (quiet) Blocked(string) {}

func TestALoginDiesWithItsUser(t *testing.T) {
	t.Parallel()
	b := startBench(t)
	first := b.newUser("u")
	b.administer(&fsm.PutUser{Name: "u", Tags: []string{"changed"}})
	b.check(first.Enter(fsm.DefaultVhost))
	b.administer(&fsm.DeleteUser{Name: "u"})
	b.check(b.newUser("u").Enter(fsm.DefaultVhost))
	if first.Enter(fsm.DefaultVhost) == nil {
		t.Fatal("a deleted user's login has the rights of a later user of that name")
	}
}

func TestRevocationBeforeAConnectionIsRegistered(t *testing.T) {
	t.Parallel()
	b := startBench(t)
	c := b.newConnection(t.Context(), b.node.Session(), b.newUser("u"), fsm.DefaultVhost)
	c.caller.Connection = c.ID
	b.administer(revoke("u"))
	b.check(b.register(c))
	go func() { _ = c.Run(quiet{}) }() // its reason is also that of the context
	b.awaitExpulsion(c)
}

// A client that has stopped reading holds up Run, so here that is never called.
func TestRevocationOfAConnectionThatDoesNotRead(t *testing.T) {
	t.Parallel()
	b := startBench(t)
	c := b.connect(b.newUser("u"))
	defer c.release()
	b.administer(revoke("u"))
	b.awaitExpulsion(c)
}

func TestRevocationBeforeAConsumerIsRegistered(t *testing.T) {
	t.Parallel()
	b := startBench(t)
	const read = "^revoked-meanwhile$"
	c := b.connect(b.newUser("u"))
	defer c.release()
	ch := c.Channel(1, &outcome{}, true)
	b.administer(
		&fsm.DeclareQueue{Definition: fsm.Definition{Name: "revoked-meanwhile"}},
		&fsm.SetPermission{Name: "u", Permission: fsm.Permission{Vhost: fsm.DefaultVhost, Read: read}},
	)
	// The pattern's return to the cache shows that the permission has been read.
	patterns.Remove(read)
	c.sendMu.Lock()
	result := make(chan *queue.Error)
	go func() { result <- ch.Consume(fsm.Consume{Queue: "revoked-meanwhile"}, func(*Consumer, *fsm.Reply) {}) }()
	b.await("the check", func() bool { return patterns.Contains(read) })
	b.administer(&fsm.SetPermission{Name: "u", Permission: fsm.Permission{Vhost: fsm.DefaultVhost}})
	c.reviewAccess()
	c.sendMu.Unlock()
	if err := <-result; err == nil || err.Code != queue.AccessRefused || len(ch.Consumers()) > 0 {
		t.Fatalf("got %v, and %d consumers", err, len(ch.Consumers()))
	}
}
