// Package rig runs clusters of real sluice processes on loopback, for the
// end-to-end tests and the fault suite.
package rig

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

// Patience is how long Eventually waits. It is generous, because it is reached only by a failure.
const Patience = 60 * time.Second

// Key is the cluster key of every rig.
const Key = "a-cluster-key-for-tests-on-loopback"

// T is the part of testing.TB that the rig needs.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Cleanup(func())
	Failed() bool
	TempDir() string
}

// Must fails the test if there is an error.
func Must(t T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatalf("%v", err)
	}
}

// A Cluster is nodes that join each other.
type Cluster struct {
	Nodes []*Node
	t     T
}

// An Option changes a node before it first starts.
type Option func(*Node)

// Flags adds flags to serve.
func Flags(flags ...string) Option { return func(n *Node) { n.Flags = append(n.Flags, flags...) } }

// Env adds environment variables.
func Env(variables ...string) Option { return func(n *Node) { n.Env = append(n.Env, variables...) } }

// Admin gives the cluster a first administrator, whom the rig then logs in as.
func Admin(user, password string) Option {
	return func(n *Node) {
		n.User, n.Password = user, password
		n.Env = append(n.Env, "SLUICE_ADMIN_USER="+user, "SLUICE_ADMIN_PASSWORD="+password)
	}
}

// New returns a cluster whose nodes, named n1 and up, have not been started.
func New(t T, size int, options ...Option) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	for range size {
		c.Add(options...).Expect = size
	}
	return c
}

// Start returns a cluster that is ready. Its processes are killed when the test ends.
func Start(t T, size int, options ...Option) *Cluster {
	t.Helper()
	c := New(t, size, options...)
	c.StartAll()
	return c
}

// StartAll starts the nodes that are not running, and waits until all are ready.
func (c *Cluster) StartAll() {
	c.t.Helper()
	for _, n := range c.Nodes {
		if !n.Running() {
			n.Start()
		}
	}
	for _, n := range c.Nodes {
		n.AwaitReady()
	}
}

// KillAll kills every node at once.
func (c *Cluster) KillAll() { Together(c.Nodes, (*Node).Kill) }

// Together runs a function for all the nodes at once.
func Together(nodes []*Node, run func(*Node)) {
	var running sync.WaitGroup
	for _, n := range nodes {
		running.Go(func() { run(n) })
	}
	running.Wait()
}

func (c *Cluster) joinList() string {
	var addresses []string
	for _, n := range c.Nodes {
		addresses = append(addresses, n.Gossip)
	}
	return strings.Join(addresses, ",")
}

// Leader waits for a running node that says that it leads.
func (c *Cluster) Leader() (leader *Node) {
	c.t.Helper()
	Eventually(c.t, "a leader", func() error {
		for _, leader = range c.Nodes {
			var status struct{ Leader string }
			if leader.Running() && leader.Get("/api/cluster", &status) == nil && status.Leader == leader.Name {
				return nil
			}
		}
		return errors.New("no node leads")
	})
	return leader
}

// Others returns the nodes but one.
func (c *Cluster) Others(but *Node) (others []*Node) {
	for _, n := range c.Nodes {
		if n != but {
			others = append(others, n)
		}
	}
	return others
}

// Verify fails unless every node has the same digest. It waits only for nodes to answer.
func (c *Cluster) Verify() {
	c.t.Helper()
	var result struct {
		Consistent      bool
		Digests, Errors map[string]string
	}
	Eventually(c.t, "every node's digest", func() error {
		result.Digests, result.Errors = nil, nil
		err := c.Leader().Do(http.MethodGet, "/api/cluster/verify", nil, &result)
		if err == nil && len(result.Errors) > 0 {
			err = fmt.Errorf("%v", result.Errors)
		}
		return err
	})
	if !result.Consistent {
		c.t.Fatalf("the replicas differ: %v", result.Digests)
	}
}
