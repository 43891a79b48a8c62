// Package operations tests what an operator does, and what a node does without
// one, against real processes.
package operations

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
)

func TestMain(m *testing.M) { rig.Main(m) }

var must = rig.Must

func keyed(n *rig.Node) { n.Keyed = true }

func wipe(t *testing.T, n *rig.Node) {
	t.Helper()
	n.Kill()
	must(t, os.RemoveAll(n.DataDir))
}

func status(t *testing.T, n *rig.Node) (s httpapi.ClusterJSON) {
	t.Helper()
	rig.Eventually(t, n.Name+"'s view of the cluster", func() error { return n.Get("/api/cluster", &s) })
	return s
}

// awaitVoters waits until the members are exactly these, and all are alive and vote.
func awaitVoters(t *testing.T, n *rig.Node, names ...string) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint("the voters ", names), func() error {
		nodes := status(t, n).Nodes
		if !slices.EqualFunc(nodes, names, func(m httpapi.NodeJSON, name string) bool { return m.ID == name && m.Voter && m.Alive }) {
			return fmt.Errorf("the members are %+v", nodes)
		}
		return nil
	})
}

// awaitUnready waits until /readyz fails with the text in its reason.
func awaitUnready(t *testing.T, n *rig.Node, text string) {
	t.Helper()
	rig.Eventually(t, n.Name+" to say why it is not ready", func() error {
		if err := n.Get("/readyz", nil); err == nil || !strings.Contains(err.Error(), text) {
			return fmt.Errorf("wanted %q, and got %w", text, err)
		}
		return nil
	})
}

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("wanted an error that says %q, and got %v", text, err)
	}
}

// sluice runs a command to its end. A failure's error includes the output.
func sluice(t *testing.T, args ...string) (string, error) {
	t.Helper()
	output, err := exec.Command(rig.Binary(t), args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, output)
	}
	return string(output), err
}
