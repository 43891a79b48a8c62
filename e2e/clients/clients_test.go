// Package clients runs other people's clients against a real cluster: their own
// tests where they have usable ones, and otherwise jobs like their users'.
// `make clients` installs them and runs it.
package clients

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// python is Debian's, which has Debian's packages.
const python = "/usr/bin/python3"

func TestMain(m *testing.M) { rig.Main(m) }

func start(t *testing.T, options ...rig.Option) *rig.Cluster {
	if os.Getenv("SLUICE_TEST_CLIENTS") == "" {
		t.Skip("run by make clients")
	}
	return rig.Start(t, 3, options...)
}

// job returns a program that finds the broker in AMQP_URL.
func job(t *testing.T, n *rig.Node, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = "testdata"
	command.Env = append(os.Environ(), "AMQP_URL="+n.URL()+"/", "PYTHONDONTWRITEBYTECODE=1")
	return command
}

func run(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

func TestAMQP091GoOwnTests(t *testing.T) {
	// Its recovery tests close connections through the management API at this
	// address, which must therefore be our node's and no other broker's.
	const management = "127.0.0.1:15672"
	c := start(t, func(n *rig.Node) {
		if n.Name != "n1" {
			return
		}
		probe, err := net.Listen("tcp", management)
		if err != nil {
			t.Fatalf("amqp091-go's tests need %s: %v", management, err)
		}
		_ = probe.Close()
		n.HTTP = management
	})
	// Its examples dial fixed addresses, so only its tests are run.
	output := run(t, job(t, c.Nodes[0], "go", "test", "-count=1", "-v", "-tags=integration", "-run=^Test", "github.com/rabbitmq/amqp091-go"))
	// Its integration tests skip themselves if they cannot connect.
	for line := range strings.Lines(output) {
		if strings.Contains(line, "--- SKIP") && !strings.Contains(line, "WhenMemoryAlarmIsActive") { // it needs rabbitmqctl
			t.Error(line)
		}
	}
	t.Logf("%d tests passed", strings.Count(output, "\n--- PASS"))
	c.Verify()
}

func TestJobs(t *testing.T) {
	c := start(t)
	t.Run("pika", func(t *testing.T) {
		run(t, job(t, c.Nodes[0], rig.Tool(t, python, "-c", "import pika"), "pika_job.py"))
	})
	t.Run("amqplib", func(t *testing.T) {
		run(t, job(t, c.Nodes[1], rig.Tool(t, "node"), "amqplib/job.mjs"))
	})
	t.Run("celery", func(t *testing.T) {
		rig.Tool(t, python, "-c", "import celery")
		// Two workers on two nodes, so that they find each other as well.
		for _, n := range c.Nodes[1:] {
			log := filepath.Join(t.TempDir(), "worker.log")
			worker := job(t, n, python, "-m", "celery", "--app=celery_job", "worker", "--hostname="+n.Name+"@test",
				"--pool=prefork", "--concurrency=1", "--loglevel=warning", "--logfile="+log)
			worker.Cancel = func() error { return worker.Process.Signal(syscall.SIGTERM) }
			worker.WaitDelay = rig.Patience
			if err := worker.Start(); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() {
				_ = worker.Wait() // it reports the cancellation
				if text, _ := os.ReadFile(log); t.Failed() || strings.Contains(string(text), "Traceback") {
					t.Errorf("the worker's log:\n%s", text)
				}
			})
		}
		run(t, job(t, c.Nodes[0], python, "celery_job.py"))
	})
	c.Verify()
}
