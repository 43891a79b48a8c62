// Package dev is the command that runs a three-node cluster on loopback. Each
// node is a process of its own, so that one can be killed.
package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
)

const size = 3

type cluster struct {
	amqpPort, httpPort, clusterPort uint16
	dir                             string
	temporary                       bool

	nodes []*node
	exits chan *node
}

// Command returns the dev command.
func Command() *cobra.Command {
	c := &cluster{exits: make(chan *node, size)}
	command := &cobra.Command{
		Use: "dev [-- SERVE-FLAG...]", Short: "Run a three-node cluster on loopback, to try things out",
		Long: `Run a three-node cluster on loopback, to try things out. The first node has the
default addresses, and the others the ports that follow. Kill any one, and the
cluster goes on; SIGUSR1 to this command starts it again. Ctrl-C stops the
cluster and removes its data, unless --data-dir is given.`,
		Args: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && command.ArgsLenAtDash() != 0 {
				return fmt.Errorf("unexpected argument %q; flags for the nodes go after --", args[0])
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error { return c.run(command.Context(), args) },
	}
	f := command.Flags()
	f.SortFlags = false
	f.Uint16Var(&c.amqpPort, "amqp-port", 5672, "first of three `port`s for AMQP")
	f.Uint16Var(&c.httpPort, "http-port", 15672, "first of three `port`s for HTTP")
	f.Uint16Var(&c.clusterPort, "cluster-port", 7672, "first of six `port`s for the nodes' own traffic")
	f.StringVar(&c.dir, "data-dir", "", "`directory` that keeps the data between runs (default: a temporary one)")
	return command
}

func (c *cluster) run(ctx context.Context, serveFlags []string) (err error) {
	// A closed terminal or pipe must clean up as Ctrl-C does.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	restart := make(chan os.Signal, 1)
	signal.Notify(restart, syscall.SIGUSR1)
	if err := c.plan(ctx); err != nil {
		return err
	}
	if c.temporary = c.dir == ""; c.temporary {
		if c.dir, err = os.MkdirTemp("", "sluice-dev-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(c.dir)) }()
	}
	if err := c.prepare(serveFlags); err != nil {
		return err
	}
	defer c.stop()
	for _, n := range c.nodes {
		if err := n.start(c.exits); err != nil {
			return err
		}
	}
	if err := c.awaitReady(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	c.describe()
	return c.supervise(ctx, restart)
}

func (c *cluster) awaitReady(ctx context.Context) error {
	const patience = 2 * time.Minute
	late := time.After(patience)
	for _, n := range c.nodes {
		for !n.ready(ctx) && ctx.Err() == nil {
			select {
			case failed := <-c.exits:
				if failed.running = false; !interrupted(ctx) {
					return fmt.Errorf("%s did not start: %s", failed.name, failed.lastWords())
				}
			case <-late:
				return fmt.Errorf("%s is not ready at http://%s after %s; it last said: %s", n.name, n.http, patience, n.lastWords())
			case <-time.After(50 * time.Millisecond):
			}
		}
	}
	return nil
}

// interrupted allows for Ctrl-C reaching a node before it reaches us.
func interrupted(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return true
	case <-time.After(100 * time.Millisecond):
		return false
	}
}

func (c *cluster) describe() {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	text, urls := "NODE\tPID\tAMQP\tHTTP AND CONSOLE\n", []string{}
	for _, n := range c.nodes {
		text += fmt.Sprintf("%s\t%d\tamqp://%s\thttp://%s\n", n.name, n.process.Process.Pid, n.amqp, n.http)
		urls = append(urls, "http://"+n.http)
	}
	login, fate := "guest, with the password guest", "keeps"
	if os.Getenv("SLUICE_ADMIN_PASSWORD")+os.Getenv("SLUICE_ADMIN_PASSWORD_FILE") != "" {
		login = cmp.Or(os.Getenv("SLUICE_ADMIN_USER"), "the administrator") + ", with SLUICE_ADMIN_PASSWORD"
	}
	if c.temporary {
		fate = "removes"
	}
	_, _ = fmt.Fprintf(table, `%s
The cluster is ready. Log in as %s.
For commands that go on when a node is killed, run this in another terminal:

  export SLUICE_URL=%s

Data and logs are in %s. Ctrl-C stops the cluster, and %s them.
`, text, login, strings.Join(urls, ","), c.dir, fate)
	_ = table.Flush()
}

func (c *cluster) supervise(ctx context.Context, restart <-chan os.Signal) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case n := <-c.exits:
			if n.running = false; !interrupted(ctx) {
				fmt.Printf("%s has stopped (%s). To start it again: kill -USR1 %d\n", n.name, n.process.ProcessState, os.Getpid())
			}
		case <-restart:
			for _, n := range c.nodes {
				if n.running {
					continue
				} else if err := n.start(c.exits); err != nil {
					return err
				}
				fmt.Printf("%s has started again, with PID %d\n", n.name, n.process.Process.Pid)
			}
		}
	}
}

// stop returns when every node has gone. Data that is about to be removed needs no orderly end.
func (c *cluster) stop() {
	const grace = 10 * time.Second
	how, running := syscall.SIGTERM, 0
	if c.temporary {
		how = syscall.SIGKILL
	}
	for _, n := range c.nodes {
		if n.running {
			running++
			_ = n.process.Process.Signal(how)
			defer time.AfterFunc(grace, func() { _ = n.process.Process.Kill() }).Stop()
		}
	}
	for range running {
		<-c.exits
	}
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }
