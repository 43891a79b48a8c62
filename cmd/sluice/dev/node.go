package dev

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
)

type node struct {
	name, log                   string
	amqp, http, cluster, gossip string
	arguments, environment      []string

	process *exec.Cmd
	running bool
}

// plan gives out the addresses. It tries each first: if another broker had one,
// that broker's answers would pass for our node's.
func (c *cluster) plan(ctx context.Context) (err error) {
	claim := func(flag string, first uint16, offset int) string {
		address := fmt.Sprint("127.0.0.1:", int(first)+offset)
		if first == 0 {
			err = fmt.Errorf("--%s cannot be 0", flag)
		} else if listener, failure := new(net.ListenConfig).Listen(ctx, "tcp", address); failure == nil {
			_ = listener.Close()
		} else if err == nil {
			err = fmt.Errorf("%w; stop what is there, or choose other ports with --%s", failure, flag)
		}
		return address
	}
	for i := range size {
		c.nodes = append(c.nodes, &node{
			name: fmt.Sprint("n", i+1), amqp: claim("amqp-port", c.amqpPort, i), http: claim("http-port", c.httpPort, i),
			cluster: claim("cluster-port", c.clusterPort, 2*i), gossip: claim("cluster-port", c.clusterPort, 2*i+1),
		})
	}
	return err
}

// prepare makes the cluster key, unless an earlier run has, and each node's command line.
func (c *cluster) prepare(serveFlags []string) error {
	key := c.path("cluster-key")
	_, err := os.Stat(key)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(c.dir, 0o700); err == nil {
			err = os.WriteFile(key, []byte(rand.Text()), 0o600)
		}
	}
	// Settings meant for another broker must not reach these nodes.
	environment := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "SLUICE_") && !strings.HasPrefix(variable, "SLUICE_ADMIN_")
	})
	environment = append(environment, "SLUICE_CLUSTER_KEY_FILE="+key)
	var join []string
	for _, n := range c.nodes {
		join = append(join, n.gossip)
	}
	for _, n := range c.nodes {
		n.log, n.environment = c.path(n.name+".log"), environment
		n.arguments = append([]string{
			"serve", "--node-id", n.name, "--data-dir", c.path(n.name), "--amqp-addr", n.amqp, "--http-addr", n.http,
			"--cluster-addr", n.cluster, "--gossip-addr", n.gossip, "--join", strings.Join(join, ","), "--bootstrap-expect", fmt.Sprint(size),
		}, serveFlags...)
	}
	return err
}

// start sends the node to exits when its process has ended.
func (n *node) start(exits chan<- *node) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	log, err := os.OpenFile(n.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	process := exec.Command(program, n.arguments...)
	process.Env, process.Stdout, process.Stderr, process.SysProcAttr = n.environment, log, log, endWithParent()
	if err := process.Start(); err != nil {
		return err
	}
	n.process, n.running = process, true
	go func() {
		_ = process.Wait() // ProcessState says how it ended
		exits <- n
	}()
	return nil
}

func (n *node) ready(ctx context.Context) bool {
	broker, err := remote.New(remote.Options{URLs: n.http, Timeout: time.Second})
	if err == nil {
		_, err = broker.Do(ctx, remote.Request{Method: http.MethodGet, Path: "/readyz"})
	}
	return err == nil
}

func (n *node) lastWords() string {
	log, _ := os.ReadFile(n.log)
	text := strings.TrimSpace(string(log))
	return strings.TrimPrefix(text[strings.LastIndexByte(text, '\n')+1:], "sluice: ")
}
