package cli

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// awaitLine returns the submatches in the next line that matches.
func (p *process) awaitLine(pattern string) []string {
	p.t.Helper()
	for expression := regexp.MustCompile(pattern); ; {
		if match := expression.FindStringSubmatch(rig.Receive(p.t, p.lines)); match != nil {
			return match[1:]
		}
	}
}

func TestDev(t *testing.T) {
	clients, peers, temporary := rig.Ports(t), rig.Ports(t), t.TempDir()
	port := func(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }
	args := []string{"dev", "--amqp-port", port(clients[0]), "--http-port", port(clients[3]), "--cluster-port", port(peers[0])}
	launch := func(more ...string) (dev *process, pids []int, env []string) {
		dev = start(t, []string{"TMPDIR=" + temporary}, append(args, more...)...)
		for i := range 3 {
			pid, _ := strconv.Atoi(dev.awaitLine(fmt.Sprintf(`^n%d +(\d+) +amqp://%s +http://%s$`, i+1, clients[i], clients[3+i]))[0])
			pids = append(pids, pid)
		}
		return dev, pids, dev.awaitLine(`export (SLUICE_URL=\S+)`)
	}
	interrupt := func(dev *process) {
		rig.Must(t, dev.Process.Signal(os.Interrupt))
		dev.finish(0)
		for _, address := range clients[:6] {
			listener, err := net.Listen("tcp", address)
			rig.Must(t, err)
			rig.Must(t, listener.Close())
		}
		if left, _ := os.ReadDir(temporary); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}

	dev, pids, env := launch()
	second := start(t, []string{"TMPDIR=" + temporary}, args...)
	second.finish(1)
	second.awaitNotice("--amqp-port")
	run(t, env, "queue", "declare", "q")
	run(t, env, "publish", "q", "before")
	rig.Must(t, syscall.Kill(pids[0], syscall.SIGKILL))
	dev.awaitLine(`^n1 has stopped`)
	run(t, env, "publish", "q", "after")
	rig.Must(t, dev.Process.Signal(syscall.SIGUSR1))
	dev.awaitLine(`^n1 has started again`)
	first := &rig.Node{HTTP: clients[3]}
	rig.Eventually(t, "n1", func() error { return first.Get("/readyz", nil) })
	if got := run(t, []string{urls(first)}, "browse", "q", "--bodies"); got != "before\nafter" {
		t.Errorf("n1 has %q", got)
	}
	interrupt(dev)

	kept := t.TempDir()
	dev, _, env = launch("--data-dir", kept)
	run(t, env, "queue", "declare", "kept")
	interrupt(dev)
	dev, _, env = launch("--data-dir", kept)
	run(t, env, "queue", "show", "kept")
	interrupt(dev)

	failing := start(t, []string{"TMPDIR=" + temporary}, append(args, "--", "--log-levl", "debug")...)
	failing.finish(1)
	failing.awaitNotice("did not start: unknown flag --log-levl; did you mean --log-level?")
}
