// Package offline holds the commands that work on a stopped node's files.
package offline

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/cluster/backup"
	"github.com/sluicemq/sluice/cmd/sluice/cli"
	"github.com/sluicemq/sluice/cmd/sluice/serve"
)

// Commands returns restore, recover and secrets.
func Commands() []*cobra.Command {
	return []*cobra.Command{restoreCommand(), recoverCommand(), secretsCommand()}
}

// onDataDir gives a command the data directory, from the flag or its variable, and prints what it returns.
func onDataDir(command *cobra.Command, run func(ctx context.Context, dir string, args []string) (string, error)) *cobra.Command {
	dir := command.Flags().String("data-dir", cmp.Or(os.Getenv(serve.Variable("data-dir")), serve.DefaultDataDir), "the node's data `directory`")
	command.RunE = func(command *cobra.Command, args []string) error {
		text, err := run(command.Context(), *dir, args)
		if err == nil {
			_, err = io.WriteString(command.OutOrStdout(), text)
		}
		return err
	}
	return command
}

func restoreCommand() *cobra.Command {
	return onDataDir(&cobra.Command{
		Use: "restore FILE", Short: "Make a new cluster's first node from a backup", Args: cobra.ExactArgs(1),
		Long: `Make a new cluster's first node from a backup, in an empty data directory.
The whole backup is checked before anything is written. Afterwards start this
node, and then the others with empty data directories: they will join it.`,
	}, func(ctx context.Context, dir string, args []string) (string, error) {
		if err := cluster.CheckRestorable(dir); err != nil {
			return "", err
		}
		var header backup.Header
		err := readFile(ctx, args[0], "checking", func(file io.Reader) (err error) {
			if header, err = backup.Verify(file); err != nil {
				return fmt.Errorf("%s: %w; nothing was written", args[0], err)
			}
			return nil
		})
		if err != nil {
			return "", err
		}
		var result cluster.Rebuilt
		err = readFile(ctx, args[0], "restoring", func(file io.Reader) (err error) {
			result, err = cluster.Restore(dir, file)
			return err
		})
		return fmt.Sprintf("Restored %s, as of %s.\n%s", contents(&result), moment(header.TakenMillis), nextSteps(&result)), err
	})
}

// readFile has read go through a file, with a progress bar, until it is interrupted.
func readFile(ctx context.Context, path, title string, read func(io.Reader) error) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, which a backup must be, to be checked first", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	add, end := cli.ByteBar(title, info.Size())
	defer end()
	return read(io.TeeReader(file, counter{ctx, add}))
}

type counter struct {
	ctx context.Context
	add func(int)
}

func (c counter) Write(data []byte) (int, error) {
	c.add(len(data))
	return len(data), c.ctx.Err()
}

func recoverCommand() *cobra.Command {
	return onDataDir(&cobra.Command{
		Use: "recover", Short: "Make a new cluster from one stopped node, when the majority is lost for good", Args: cobra.NoArgs,
		Long: `Make a new cluster from all that can be read on one stopped node, when the
majority of its cluster is lost for good. It says what may be lost, and keeps
the former data beside the new, so it needs room for a copy.`,
	}, func(_ context.Context, dir string, _ []string) (string, error) {
		end := func() {}
		result, err := cluster.Recover(dir, func(total int64) (add func(int)) {
			add, end = cli.ByteBar("recovering", total)
			return add
		})
		end()
		return fmt.Sprintf("Recovered %s, up to log entry %d (%s).\n%sThe former data is kept in %s/former-*; delete it when you are satisfied.\n%s",
			contents(&result), result.Index, moment(result.TimeMillis), losses(&result), dir, nextSteps(&result)), err
	})
}

func losses(r *cluster.Rebuilt) string {
	var lines []string
	if r.FormerMembers != 1 {
		lines = append(lines, "whatever the former cluster confirmed after that entry without this node")
	}
	if r.LostEntries > 0 {
		lines = append(lines, fmt.Sprintf("the %d log entries after it, which follow damage", r.LostEntries))
	} else if r.Damaged {
		lines = append(lines, "any later log entries of which the damage left no trace")
	}
	for _, queue := range slices.Sorted(maps.Keys(r.LostMessages)) {
		lines = append(lines, fmt.Sprintf("%d unreadable messages of %q, which were dropped", r.LostMessages[queue], queue))
	}
	if len(lines) == 0 {
		lines = append(lines, "nothing that is known: this was the only node, and no damage was found")
	}
	return "What may be lost:\n  - " + strings.Join(lines, "\n  - ") +
		"\nMessages whose acks are lost will be delivered again, and publishes that were never confirmed may appear.\n"
}

func contents(r *cluster.Rebuilt) string {
	return fmt.Sprintf("%d messages in %d queues", r.Messages, r.Queues)
}

func moment(millis int64) string { return time.UnixMilli(millis).UTC().Format(time.RFC3339) }

func nextSteps(r *cluster.Rebuilt) string {
	return fmt.Sprintf("This is now the only node of the new cluster %s. Start it, and then any others with empty data directories.\n", r.Cluster)
}
