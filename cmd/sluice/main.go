// Sluice is a clustered message broker, and its command line.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli"
	"github.com/sluicemq/sluice/cmd/sluice/dev"
	"github.com/sluicemq/sluice/cmd/sluice/offline"
	"github.com/sluicemq/sluice/cmd/sluice/serve"
)

// version is set by the linker in a release.
var version string

// buildVersion falls back on what the go command recorded from the checkout.
func buildVersion() string {
	if version != "" {
		return version
	} else if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

func newRoot(version string) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use: "sluice", Short: "A clustered message broker whose queues are replicated by Raft",
		Version: version, SilenceUsage: true, SilenceErrors: true,
	}
	root.AddGroup(&cobra.Group{ID: "node", Title: "Running a broker:"})
	for _, command := range append([]*cobra.Command{serve.Command(version, nil), dev.Command()}, offline.Commands()...) {
		command.GroupID = "node"
		root.AddCommand(command)
	}
	cli.AddTo(root)
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { _, _ = os.Stdout.WriteString("sluice version " + version + "\n") },
	})
	cli.NameMistakes(root)
	return root
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := newRoot(buildVersion()).ExecuteContext(ctx); err != nil {
		if errors.Is(err, context.Canceled) && ctx.Err() != nil {
			err = errors.New(strings.Replace(err.Error(), context.Canceled.Error(), "interrupted", 1))
		}
		cli.Complain(err)
		os.Exit(1)
	}
}
