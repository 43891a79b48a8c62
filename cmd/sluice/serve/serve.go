// Package serve is the command that runs a node: it reads the settings and
// wires the parts together.
package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/transport/admin"
	"github.com/sluicemq/sluice/transport/broker"
)

// Command returns the serve command. Adjust, unless nil, has the last word on
// the node's configuration: it is how a test binary injects faults.
func Command(version string, adjust func(*cluster.Config)) *cobra.Command {
	s := &settings{broker: broker.Options{Version: version}}
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker node",
		Long: `Run a broker node. With no flags it is a cluster of one, on loopback.

Each flag is also an environment variable (--data-dir is SLUICE_DATA_DIR) and a
key in the --config file. Secrets are never flags; they come from
SLUICE_CLUSTER_KEY, SLUICE_ADMIN_USER and SLUICE_ADMIN_PASSWORD, or from the
files that the same names with _FILE point to.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if err := fill(command.Flags(), &s.configFile); err != nil {
				return err
			}
			if err := s.complete(); err != nil {
				return err
			}
			if s.node.Logger, err = s.logger(); err != nil {
				return err
			}
			s.broker.Logger, s.node.Fatal = s.node.Logger, fatal(s.node.Logger)
			if adjust != nil {
				adjust(&s.node)
			}
			return s.run(command.Context())
		},
	}
	s.define(command.Flags())
	return command
}

// fatal returns what ends the process when its storage cannot be trusted. Only
// its first caller acts, and none returns.
func fatal(log *slog.Logger) func(error) {
	var first sync.Mutex
	return func(err error) {
		first.Lock()
		if errors.Is(err, cluster.ErrRestart) {
			log.Warn("starting again", "reason", err)
			if path, pathErr := os.Executable(); pathErr == nil {
				err = syscall.Exec(path, os.Args, os.Environ())
			}
		}
		log.Error("stopping", "error", err)
		os.Exit(1)
	}
}

func (s *settings) run(ctx context.Context) (err error) {
	if s.adminPassword != "" {
		s.node.Administrator = &fsm.User{
			Name: s.adminUser, Tags: []string{broker.AdministratorTag},
			PasswordHash: broker.HashPassword(s.adminPassword), HashingAlgorithm: broker.HashingAlgorithm,
		}
	}
	if err := errors.Join(s.loadTLS(), s.definitions.read(&s.broker)); err != nil {
		return err
	}
	s.broker.Unprepared = s.definitions.plan != nil
	paceCollector()
	node, err := cluster.Open(s.node)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	// A node that has a cluster, or only joins one, may find users in it.
	if s.needsUser() && !s.definitions.haveUser() && node.ClusterID() == "" && s.node.BootstrapExpect > 0 {
		return s.errNoUser()
	}
	clients, err := s.listenForClients(ctx)
	if err != nil {
		return err
	}
	s.broker.Commander = admin.AnswerMessage
	b := broker.New(node, s.broker)
	if err := node.Start(b); err != nil {
		return err
	}
	shutDown := s.serveClients(ctx, b, clients)
	defer shutDown()
	b.Logger.Info("started", "node", node.Name(), "version", b.Version, "amqp", s.amqpAddress, "http", s.httpAddress, "data", s.node.DataDir)
	if err := s.definitions.load(ctx, b); err != nil {
		return err
	}
	return s.await(ctx, node)
}

func (s *settings) needsUser() bool { return s.exposed() != "" && s.adminPassword == "" }

func (s *settings) errNoUser() error {
	return fmt.Errorf("%s is not a loopback address, so guest cannot log in, and there is no other user: set SLUICE_ADMIN_PASSWORD", s.exposed())
}

// await returns when the node is told to stop, or turns out to have no user to let in.
func (s *settings) await(ctx context.Context, node *cluster.Node) error {
	for s.needsUser() && ctx.Err() == nil {
		if node.Session() == nil {
			time.Sleep(20 * time.Millisecond)
			continue
		}
		seeded := false
		if node.View(func(m *fsm.Machine, _ int64) { seeded = m.Seeded }); seeded {
			break
		}
		return s.errNoUser()
	}
	<-ctx.Done()
	return nil
}
