package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// A process is a command that runs while a test acts on the cluster.
type process struct {
	*exec.Cmd
	t   *testing.T
	in  io.WriteCloser
	out *os.File
	// lines is its standard output. Until they are taken, it is held up.
	lines   chan string
	errPath string
	exited  chan struct{}
}

func urls(nodes ...*rig.Node) string {
	var list []string
	for _, n := range nodes {
		list = append(list, "http://"+n.HTTP)
	}
	return "SLUICE_URL=" + strings.Join(list, ",")
}

// command returns sluice with the given variables as its only settings.
func command(t testing.TB, environment []string, args ...string) *exec.Cmd {
	t.Helper()
	command := exec.Command(rig.Binary(t), args...)
	command.Env = append(rig.Environ(), environment...)
	return command
}

func start(t *testing.T, environment []string, args ...string) *process {
	t.Helper()
	p := &process{
		Cmd: command(t, environment, args...), t: t,
		lines: make(chan string), errPath: filepath.Join(t.TempDir(), "stderr"), exited: make(chan struct{}),
	}
	stderr, err := os.Create(p.errPath)
	rig.Must(t, err)
	out, stdout, err := os.Pipe()
	rig.Must(t, err)
	p.in, err = p.StdinPipe()
	rig.Must(t, err)
	p.out, p.Stdout, p.Stderr = out, stdout, stderr
	rig.Must(t, p.Start())
	_, _ = stdout.Close(), stderr.Close()
	go func() {
		_ = p.Wait()
		close(p.exited)
	}()
	go func() {
		defer close(p.lines)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			select {
			case p.lines <- lines.Text():
			case <-t.Context().Done():
			}
		}
	}()
	t.Cleanup(func() {
		_ = p.Process.Kill()
		<-p.exited
		if _ = out.Close(); t.Failed() {
			t.Logf("sluice %v said:\n%s", args, p.stderr())
		}
	})
	return p
}

func (p *process) stderr() string {
	text, _ := os.ReadFile(p.errPath)
	return string(text)
}

func (p *process) awaitNotice(text string) {
	p.t.Helper()
	rig.Eventually(p.t, "a notice", func() error {
		if !strings.Contains(p.stderr(), text) {
			return fmt.Errorf("there is no %q", text)
		}
		return nil
	})
}

// finish returns the rest of the output, and fails unless the exit code is the given one.
func (p *process) finish(code int) (rest []string) {
	p.t.Helper()
	_ = p.in.Close()
	defer time.AfterFunc(rig.Patience, func() { _ = p.Process.Kill() }).Stop()
	for line := range p.lines {
		rest = append(rest, line)
	}
	if <-p.exited; p.ProcessState.ExitCode() != code {
		p.t.Fatalf("sluice %v: %s, not %d", p.Args[1:], p.ProcessState, code)
	}
	return rest
}

// run returns the output of a command that must succeed.
func run(t *testing.T, environment []string, args ...string) string {
	t.Helper()
	return strings.Join(start(t, environment, args...).finish(0), "\n")
}

// numbers returns the lines from first up to end, padded so that a few hundred fill a pipe.
func numbers(first, end int) (lines []string) {
	for n := first; n < end; n++ {
		lines = append(lines, fmt.Sprintf("%0200d", n))
	}
	return lines
}
