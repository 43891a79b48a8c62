package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/jepsen/check"
	"github.com/sluicemq/sluice/jepsen/history"
	"github.com/sluicemq/sluice/jepsen/nemesis"
	"github.com/sluicemq/sluice/jepsen/planted"
	"github.com/sluicemq/sluice/jepsen/report"
	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/jepsen/testbed"
	"github.com/sluicemq/sluice/jepsen/workload"
)

func known(kind string, given, names []string) error {
	if len(given) == 0 {
		return fmt.Errorf("name at least one %s", kind)
	}
	for _, name := range given {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no %s %q; choose from %s", kind, name, strings.Join(names, ", "))
		}
	}
	return nil
}

func (o *options) check() error {
	switch {
	case o.nodes < 3 || o.nodes > 5:
		return errors.New("--nodes must be 3, 4 or 5")
	case o.segmentKiB < 512 || o.segmentKiB&(o.segmentKiB-1) != 0:
		return errors.New("--segment-kib must be a power of two from 512")
	case o.pace < 0:
		return errors.New("--pace cannot be negative")
	case o.root && os.Geteuid() != 0:
		return errors.New("--root needs root")
	}
	o.workloads = slices.Compact(slices.Sorted(slices.Values(o.workloads)))
	return errors.Join(known("fault", o.faults, append(nemesis.Names(), nemesis.Mixed)), known("workload", o.workloads, workload.Names()))
}

func (o *options) run(ctx context.Context) error {
	self, err := os.Executable()
	if err := errors.Join(err, o.check()); err != nil {
		return err
	}
	if o.root && !o.sandboxed {
		return runInSandbox(ctx, self)
	}
	o.seed = cmp.Or(o.seed, 1+rand.Uint64N(1e9))
	o.out = cmp.Or(o.out, filepath.Join("jepsen", "runs", fmt.Sprintf("%s-%d", time.Now().Format("20060102-150405"), o.seed)))
	if logs, _ := filepath.Glob(filepath.Join(o.out, "n*.log")); len(logs) > 0 {
		return fmt.Errorf("%s already holds a run", o.out)
	}
	if err := os.MkdirAll(o.out, 0o755); err != nil {
		return err
	}
	if o.plant != "" {
		if self, err = planted.Build(ctx, o.plant, o.out); err != nil {
			return err
		}
		defer func() { _ = os.Remove(self) }()
	}
	fmt.Println(o.command())
	h := history.New()
	within(h, func(s *scope) { o.exercise(ctx, s, self) })
	o.findCrashes(h)
	for _, name := range o.faults {
		if !slices.ContainsFunc(h.Faults, func(f history.Fault) bool { return f.Fired && (f.Name == name || name == nemesis.Mixed) }) {
			h.Problemf("the fault %s never fired", name)
		}
	}
	result := report.Summarize(o.command(), h, check.All(h))
	if err := report.Write(o.out, result, h); err != nil {
		return err
	}
	if fmt.Print(result.Text()); !result.Passed {
		return fmt.Errorf("the run failed; see %s", filepath.Join(o.out, report.Page))
	}
	fmt.Println("passed; see", filepath.Join(o.out, report.Page))
	return nil
}

func runInSandbox(ctx context.Context, self string) error {
	command := exec.CommandContext(ctx, self, append(os.Args[1:], "--sandboxed")...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) } // it has disks to thaw
	if err := testbed.Sandbox(command); err != nil {
		return err
	}
	return command.Run()
}

// command returns the flags that repeat the run.
func (o *options) command() string {
	line := fmt.Sprintf("--fault %s --workload %s --seed %d --length %v --nodes %d --pace %v --segment-kib %d",
		strings.Join(o.faults, ","), strings.Join(o.workloads, ","), o.seed, o.length, o.nodes, o.pace, o.segmentKiB)
	if o.root {
		line += " --root"
	}
	if o.plant != "" {
		line += " --plant " + o.plant
	}
	return line
}

func (o *options) exercise(ctx context.Context, s *scope, binary string) {
	bed := testbed.New(s, testbed.Options{
		Size: o.nodes, Binary: binary, Logs: o.out, SegmentSize: o.segmentKiB << 10,
		Root: o.root, Tmpfs: slices.Equal(o.faults, []string{"disk-full"}),
	})
	for _, n := range bed.Members() {
		n.Start()
	}
	n := &nemesis.Nemesis{
		Bed: bed, History: s.history, Random: rand.New(rand.NewPCG(o.seed, 0)), Deadline: o.deadline, SegmentSize: o.segmentKiB << 10, Logf: s.Logf,
	}
	rig.Must(s, n.Recover(ctx))
	load, err := workload.Start(ctx, s.history, o.deadline, workload.Options{Names: o.workloads, Seed: o.seed, Pace: o.pace, Nodes: bed.Members})
	rig.Must(s, err)
	defer load.Stop()
	n.CutOff = load.CutOff
	rig.Must(s, n.Run(ctx, o.faults, o.length))
	load.Stop()
	draining, cancel := context.WithTimeout(ctx, o.deadline)
	defer cancel()
	if err := load.Drain(draining); err != nil {
		s.Fatalf("the drain did not finish: %v", err)
	}
	rig.Must(s, n.Recover(ctx))
}

var crash = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE).*`)

// findCrashes also finds those of a node that a fault then started again.
func (o *options) findCrashes(h *history.History) {
	logs, _ := filepath.Glob(filepath.Join(o.out, "n*.log"))
	for _, path := range logs {
		if text, _ := os.ReadFile(path); crash.Match(text) {
			h.Problemf("%s: %s", filepath.Base(path), crash.Find(text))
		}
	}
}
