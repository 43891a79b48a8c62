package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Node is one sluice process, and what it takes to start it again. Its fields
// may be changed while it is stopped.
type Node struct {
	Name, DataDir string
	// The addresses that it listens on, and Spare ones for a test's own use.
	AMQP, HTTP, Cluster, Gossip string
	Spare                       []string
	// Expect is its bootstrap-expect. With 1 it is started without a cluster
	// key, unless Keyed is set.
	Expect int
	Keyed  bool
	// User and Password are who the rig logs in as.
	User, Password string
	// Binary, if set, is run in place of sluice.
	Binary string
	// Launcher, if set, is a command that executes its further arguments, such as nsenter.
	Launcher   []string
	Flags, Env []string
	LogPath    string

	cluster *Cluster
	mu      sync.Mutex
	process *process
}

type process struct {
	*exec.Cmd
	exited chan struct{}
}

// Add adds a node that has not been started, and will only join.
func (c *Cluster) Add(options ...Option) *Node {
	c.t.Helper()
	ports, dir := Ports(c.t), c.t.TempDir()
	n := &Node{
		Name: fmt.Sprint("n", len(c.Nodes)+1), DataDir: filepath.Join(dir, "data"), LogPath: filepath.Join(dir, "output.log"),
		AMQP: ports[0], HTTP: ports[1], Cluster: ports[2], Gossip: ports[3], Spare: ports[4:],
		User: "guest", Password: "guest", cluster: c,
	}
	for _, option := range options {
		option(n)
	}
	c.Nodes = append(c.Nodes, n)
	c.t.Cleanup(func() {
		n.Kill()
		log := n.Log()
		if c.t.Failed() {
			c.t.Logf("the end of %s's log:\n%s", n.Name, log[max(0, len(log)-6000):])
		} else if at := max(strings.Index(log, "panic: "), strings.Index(log, "DATA RACE")); at >= 0 {
			c.t.Fatalf("%s: %s", n.Name, log[at:min(len(log), at+6000)])
		}
	})
	return n
}

// Environ returns this process's environment without Sluice's settings.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "SLUICE_") })
}

// Command returns the command that starts the node.
func (n *Node) Command() *exec.Cmd {
	binary := n.Binary
	if binary == "" {
		binary = Binary(n.cluster.t)
	}
	args := []string{"serve", "--node-id", n.Name, "--data-dir", n.DataDir, "--amqp-addr", n.AMQP, "--http-addr", n.HTTP}
	env := Environ()
	if n.Expect != 1 || n.Keyed {
		args = append(args, "--cluster-addr", n.Cluster, "--gossip-addr", n.Gossip,
			"--join", n.cluster.joinList(), "--bootstrap-expect", fmt.Sprint(n.Expect))
		env = append(env, "SLUICE_CLUSTER_KEY="+Key)
	}
	line := slices.Concat(n.Launcher, []string{binary}, args, n.Flags)
	command := exec.Command(line[0], line[1:]...)
	command.Env, command.SysProcAttr = append(env, n.Env...), dieWithParent()
	return command
}

// Start starts the process, and does not wait for it to be ready.
func (n *Node) Start() {
	t := n.cluster.t
	t.Helper()
	log, err := os.OpenFile(n.LogPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Must(t, err)
	defer func() { _ = log.Close() }()
	p := &process{n.Command(), make(chan struct{})}
	p.Stdout, p.Stderr = log, log
	if err := p.Start(); err != nil {
		t.Fatalf("start %s: %v", n.Name, err)
	}
	go func() {
		_ = p.Wait() // the exit code is kept in ProcessState
		close(p.exited)
	}()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.process = p
}

func (n *Node) current() *process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process
}

// Running reports whether the process has been started and has not exited.
func (n *Node) Running() bool {
	p := n.current()
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// PID returns the process's id.
func (n *Node) PID() int { return n.current().Process.Pid }

// Signal sends a signal to the process, if it is running.
func (n *Node) Signal(signal syscall.Signal) {
	if p := n.current(); p != nil {
		_ = p.Process.Signal(signal)
	}
}

// Kill is kill -9. It returns once the process has gone.
func (n *Node) Kill() {
	if p := n.current(); p != nil {
		_ = p.Process.Kill()
		<-p.exited
	}
}

// Stop sends SIGTERM, and fails unless the process exits cleanly.
func (n *Node) Stop() {
	n.cluster.t.Helper()
	n.Signal(syscall.SIGTERM)
	if code := n.AwaitExit(); code != 0 {
		n.cluster.t.Fatalf("%s exited with %d after SIGTERM", n.Name, code)
	}
}

// AwaitExit returns the process's exit code.
func (n *Node) AwaitExit() int {
	n.cluster.t.Helper()
	p := n.current()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		n.cluster.t.Fatalf("%s is still running", n.Name)
	}
	return p.ProcessState.ExitCode()
}

// AwaitReady waits for /readyz.
func (n *Node) AwaitReady() {
	n.cluster.t.Helper()
	Eventually(n.cluster.t, n.Name+" to be ready", func() error {
		if !n.Running() {
			n.cluster.t.Fatalf("%s has exited", n.Name)
		}
		return n.Get("/readyz", nil)
	})
}

// Log returns all that the node has printed, in every run.
func (n *Node) Log() string {
	text, _ := os.ReadFile(n.LogPath)
	return string(text)
}

// AwaitLog waits until the node has printed the text.
func (n *Node) AwaitLog(text string) {
	n.cluster.t.Helper()
	Eventually(n.cluster.t, n.Name+"'s log", func() error {
		if !strings.Contains(n.Log(), text) {
			return fmt.Errorf("it does not say %q", text)
		}
		return nil
	})
}

// For returns the node as a subtest's clients see it: their failures and
// cleanups are that test's. It cannot start or stop the process.
func (n *Node) For(t T) *Node {
	return &Node{Name: n.Name, AMQP: n.AMQP, HTTP: n.HTTP, Spare: n.Spare, User: n.User, Password: n.Password, cluster: &Cluster{t: t}}
}
