// Package clients runs other people's clients against a real cluster: their own
// tests where they have usable ones, and otherwise jobs like their users'.
// `make clients` installs them and runs it.
package clients

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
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
	const module, recovery = "github.com/rabbitmq/amqp091-go", "^Test(Connection|Channel)Recovery"
	binary := filepath.Join(t.TempDir(), "amqp091.test")
	run(t, job(t, c.Nodes[0], "go", "test", "-c", "-tags=integration", "-o", binary, module))
	source := strings.TrimSpace(run(t, job(t, c.Nodes[0], "go", "list", "-f", "{{.Dir}}", module)))
	// Its examples dial fixed addresses, so only its tests are run. Those of recovery
	// mostly wait, so each gets a process of its own.
	selections := [][]string{{"-test.run=^Test", "-test.skip=" + recovery}}
	for name := range strings.FieldsSeq(run(t, job(t, c.Nodes[0], binary, "-test.list="+recovery))) {
		selections = append(selections, []string{"-test.run=^" + name + "$"})
	}
	url := disguise(t, c.Nodes[0])
	var running sync.WaitGroup
	var passed atomic.Int64
	for _, selection := range selections {
		running.Go(func() {
			command := job(t, c.Nodes[0], binary, append(selection, "-test.v", "-test.timeout=3m")...)
			command.Dir, command.Env = source, append(command.Env, "AMQP_URL="+url)
			output, err := command.CombinedOutput()
			// Its tests skip themselves if they cannot connect. One needs rabbitmqctl, and always does.
			skipped := bytes.Count(output, []byte("--- SKIP")) - bytes.Count(output, []byte("--- SKIP: TestConnection_Close_WhenMemoryAlarmIsActive"))
			if err != nil || skipped > 0 {
				t.Errorf("%v: %v, with %d skipped\n%s", selection, err, skipped, output)
			}
			passed.Add(int64(bytes.Count(output, []byte("\n--- PASS"))))
		})
	}
	running.Wait()
	t.Logf("%d tests passed", passed.Load())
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
			rig.Must(t, worker.Start())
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
