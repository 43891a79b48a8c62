package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/jepsen/check"
	"github.com/sluicemq/sluice/jepsen/nemesis"
	"github.com/sluicemq/sluice/jepsen/planted"
	"github.com/sluicemq/sluice/jepsen/report"
	"github.com/sluicemq/sluice/jepsen/rig"
)

// asSuite makes the test binary the suite, so that a run needs no other build.
const asSuite = "JEPSEN_TEST_AS_SUITE"

func TestMain(m *testing.M) {
	if os.Getenv(asSuite) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func suite(t *testing.T, flags ...string) (output string, err error) {
	t.Helper()
	self, err := os.Executable()
	rig.Must(t, err)
	command := exec.Command(self, flags...)
	command.Env = append(os.Environ(), asSuite+"=1")
	text, err := command.CombinedOutput()
	return string(text), err
}

// runSuite injects each fault once. If the test fails, the report is kept.
func runSuite(t *testing.T, flags string) (result report.Result) {
	t.Helper()
	if testing.Short() {
		t.Skip("it runs a cluster under faults")
	}
	out, err := os.MkdirTemp("", "sluice-jepsen-report-")
	rig.Must(t, err)
	output, exit := suite(t, append([]string{"--out", out, "--length", "0"}, strings.Fields(flags)...)...)
	t.Log(output)
	t.Cleanup(func() {
		if !t.Failed() {
			_ = os.RemoveAll(out)
		}
	})
	text, err := os.ReadFile(filepath.Join(out, report.ResultFile))
	if err == nil {
		err = json.Unmarshal(text, &result)
	}
	if err != nil || result.Passed != (exit == nil) {
		t.Fatalf("the suite ended with %v, and its result is %+v, %v", exit, result, err)
	}
	return result
}

func mustPass(t *testing.T, flags string) {
	t.Helper()
	t.Parallel()
	result := runSuite(t, flags)
	if !result.Passed {
		t.Fatal("the run failed")
	}
	for _, v := range result.Verdicts {
		if v.Examined == 0 && (v.Name != "damage" || strings.Contains(flags, "damage-")) {
			t.Errorf("the checker %s had nothing to examine", v.Name)
		}
	}
}

// Faults share clusters, a few each, to save starting and draining one for each.
func TestEveryFault(t *testing.T) {
	t.Parallel()
	for group := range slices.Chunk(nemesis.Names(), 5) {
		faults := strings.Join(group, ",")
		t.Run(faults, func(t *testing.T) { mustPass(t, "--seed 1 --pace 200ms --fault "+faults) })
	}
}

func TestFiveNodes(t *testing.T) {
	mustPass(t, "--seed 2 --pace 200ms --nodes 5 --fault halves,bridge,damage-and-elect")
}

func TestEveryFaultThatTheKernelMakes(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("it needs root")
	}
	for _, program := range []string{"ip", "tc", "nft", "nsenter", "mkfs.ext4", "fsfreeze"} {
		rig.Tool(t, program)
	}
	rig.Tool(t, "unshare", "--net", "--mount", "losetup", "--find")
	t.Parallel()
	// These nodes have a password, so the crowd of logins after the power loss also
	// tests that a check which runs out of time is not taken for a wrong one.
	for _, faults := range []string{"isolate,halves,bridge,one-way,flapping", "delay,loss,reset,power-loss,disk-hung", "disk-full"} {
		t.Run(faults, func(t *testing.T) { mustPass(t, "--seed 3 --pace 200ms --root --fault "+faults) })
	}
}

func TestPlantedBugsAreCaught(t *testing.T) {
	t.Parallel()
	cases := map[string]struct{ flags, checker string }{
		// A restart seals the start of the log, and with large segments no snapshot refers to
		// its lost end. So the nodes come back, and only the checker can tell.
		"skipped-fsync":    {"--seed 7 --fault kill-all,none,power-loss --workload browse --pace 20ms --segment-kib 16384", "loss"},
		"early-confirm":    {"--fault isolate,isolate --workload queue", "replication"},
		"no-deduplication": {"--fault one-way,one-way --workload queue --pace 20ms", "redelivery"},
		"wiped-node-votes": {"--fault damage-and-elect --workload browse,queue --deadline 20s", "damage"},
	}
	for _, bug := range planted.Names() {
		t.Run(bug, func(t *testing.T) {
			t.Parallel()
			c := cases[bug]
			// A bug does harm only if its fault meets the right operation, which no
			// seed fixes. A run in which it did none gives the checker nothing to find.
			const runs = 6
			for run := range runs {
				result := runSuite(t, fmt.Sprint("--seed ", 4+run, " --plant ", bug, " ", c.flags))
				if slices.ContainsFunc(result.Verdicts, func(v check.Verdict) bool { return v.Name == c.checker && v.Violations > 0 }) {
					return
				}
			}
			t.Fatalf("the checker %s did not catch it in %d runs", c.checker, runs)
		})
	}
}

func TestARunWhoseFaultNeverFiredFails(t *testing.T) {
	t.Parallel()
	// Browsers hold no messages, so there is no client to cut off.
	result := runSuite(t, "--seed 5 --fault client-cut --workload browse --deadline 10s")
	if result.Passed || !strings.Contains(strings.Join(result.Problems, "\n"), "client-cut never fired") {
		t.Fatalf("%+v", result)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for flags, want := range map[string]string{
		"--fault meteor": `no fault "meteor"`, "--workload lunch": `no workload "lunch"`, "--nodes 2": "--nodes", "--segment-kib 600": "--segment-kib",
	} {
		if output, err := suite(t, strings.Fields(flags)...); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s gave %v: %s", flags, err, output)
		}
	}
}

func TestTheProductHoldsNoPartOfTheSuite(t *testing.T) {
	packages, err := exec.Command("go", "list", "-deps", "github.com/sluicemq/sluice/cmd/sluice").Output()
	if err != nil || !strings.Contains(string(packages), "sluice/cluster") || strings.Contains(string(packages), "jepsen") {
		t.Fatalf("%v: %s", err, packages)
	}
}
