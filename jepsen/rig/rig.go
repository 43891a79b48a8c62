// Package rig runs clusters of real sluice processes on loopback, for the
// end-to-end tests and the fault suite.
package rig

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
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

var built struct {
	once      sync.Once
	dir, path string
	err       error
}

// Main is the TestMain of a package that uses Binary. It removes the binary afterwards.
func Main(m *testing.M) {
	code := m.Run()
	_ = os.RemoveAll(built.dir)
	os.Exit(code)
}

// Binary returns the sluice binary: the one that SLUICE_TEST_BINARY names, or
// else one built from this checkout.
func Binary(t T) string {
	t.Helper()
	built.once.Do(func() {
		if built.path = os.Getenv("SLUICE_TEST_BINARY"); built.path != "" {
			return
		}
		if built.dir, built.err = os.MkdirTemp("", "sluice-binary-"); built.err != nil {
			return
		}
		built.path = filepath.Join(built.dir, "sluice")
		build := exec.Command("go", "build", "-o", built.path, "github.com/sluicemq/sluice/cmd/sluice")
		if output, err := build.CombinedOutput(); err != nil {
			built.err = fmt.Errorf("%w\n%s", err, output)
		}
	})
	if built.err != nil {
		t.Fatalf("build sluice: %v", built.err)
	}
	return built.path
}

// Eventually waits until check returns nil, and fails with its last error if it never does.
func Eventually(t T, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(20 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

// Ports are handed out in blocks, below the range that the kernel picks from.
// Listening on a block's first port claims it against other test processes.
const (
	firstPort, lastPort = 24000, 32000
	blockSize           = 10
)

// Ports returns nine loopback addresses that stay reserved until the test ends.
func Ports(t T) (addresses []string) {
	t.Helper()
	address := func(port int) string { return fmt.Sprint("127.0.0.1:", port) }
	for base := firstPort; base < lastPort; base += blockSize {
		if claim, err := net.Listen("tcp", address(base)); err == nil {
			t.Cleanup(func() { _ = claim.Close() })
			for port := base + 1; port < base+blockSize; port++ {
				addresses = append(addresses, address(port))
			}
			return addresses
		}
	}
	t.Fatalf("no block of ports is free")
	return nil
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
func (c *Cluster) KillAll() {
	var killing sync.WaitGroup
	for _, n := range c.Nodes {
		killing.Go(n.Kill)
	}
	killing.Wait()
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
		return fmt.Errorf("no node leads")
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

// Tool returns the path of a program for which the probe succeeds. Without it
// the test is skipped, so that Go and make are enough to run the tests; under
// SLUICE_TEST_REQUIRE_TOOLS it fails.
func Tool(t testing.TB, program string, probe ...string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err == nil && len(probe) > 0 {
		err = exec.Command(path, probe...).Run()
	}
	if err != nil && os.Getenv("SLUICE_TEST_REQUIRE_TOOLS") != "" {
		t.Fatalf("%s %v: %v", program, probe, err)
	} else if err != nil {
		t.Skipf("%s %v: %v", program, probe, err)
	}
	return path
}
