// Jepsen is Sluice's fault suite. It runs a cluster of real processes under
// load, injects faults, heals it, drains it, and checks what its clients saw.
//
// Its serve command is sluice's own, on a test file system and clock; the suite
// runs its nodes with it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/serve"
	"github.com/sluicemq/sluice/jepsen/nemesis"
	"github.com/sluicemq/sluice/jepsen/planted"
	"github.com/sluicemq/sluice/jepsen/testbed"
	"github.com/sluicemq/sluice/jepsen/workload"
)

// options is what the flags say.
type options struct {
	faults, workloads      []string
	seed                   uint64
	length, pace, deadline time.Duration
	nodes, segmentKiB      int
	root, sandboxed        bool
	plant, out             string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	o := &options{}
	root := &cobra.Command{
		Use: "jepsen", Short: "Run Sluice under faults, and check what its clients saw", Args: cobra.NoArgs,
		Long: fmt.Sprintf("Run Sluice under faults, and check what its clients saw.\n\nFaults: %s, %s\n\nWorkloads: %s\n\nBugs to plant: %s",
			nemesis.Mixed, strings.Join(nemesis.Names(), ", "), strings.Join(workload.Names(), ", "), strings.Join(planted.Names(), ", ")),
		SilenceUsage: true, SilenceErrors: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(command *cobra.Command, _ []string) error { return o.run(command.Context()) },
	}
	f := root.Flags()
	f.SortFlags = false
	f.StringSliceVar(&o.faults, "fault", []string{nemesis.Mixed}, "`faults` to inject in turn")
	f.StringSliceVar(&o.workloads, "workload", workload.Names(), "`workloads` to run side by side")
	f.Uint64Var(&o.seed, "seed", 0, "seed of the faults and the workloads (default: a random one)")
	f.DurationVar(&o.length, "length", time.Minute, "time in which to start faults; each is injected at least once")
	f.IntVar(&o.nodes, "nodes", 3, "nodes to start with: 3, 4 or 5")
	f.BoolVar(&o.root, "root", false, "use network namespaces and loop mounts; needs root on Linux")
	f.DurationVar(&o.pace, "pace", 100*time.Millisecond, "mean pause between a client's operations")
	f.DurationVar(&o.deadline, "deadline", time.Minute, "time that a healed cluster has to recover, and to drain")
	f.IntVar(&o.segmentKiB, "segment-kib", 512, "size of a log segment, a power of two from 512; small ones make snapshots frequent")
	f.StringVar(&o.plant, "plant", "", "build the nodes with a `bug`, to see the suite catch it")
	f.StringVar(&o.out, "out", "", "`directory` for the report, the history and the logs (default: a new one in jepsen/runs)")
	f.BoolVar(&o.sandboxed, "sandboxed", false, "")
	node := serve.Command("jepsen", testbed.Adjust)
	node.Hidden, f.Lookup("sandboxed").Hidden = true, true
	root.AddCommand(node)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "jepsen:", err)
		os.Exit(1)
	}
}
