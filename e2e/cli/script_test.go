// Package cli tests the command line against real processes.
package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// TestScripts runs each script against a node of its own. Nothing listens at $DEAD.
func TestScripts(t *testing.T) {
	scripts, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(scripts) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	bin := t.TempDir()
	rig.Must(t, os.Symlink(rig.Binary(t), filepath.Join(bin, "sluice")))
	for _, script := range scripts {
		t.Run(strings.TrimSuffix(filepath.Base(script), ".txtar"), func(t *testing.T) {
			n := rig.Start(t, 1).Nodes[0]
			testscript.Run(t, testscript.Params{Files: []string{script}, Setup: func(env *testscript.Env) error {
				env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
				env.Setenv("SLUICE_URL", "http://"+n.HTTP)
				env.Setenv("HTTP", n.HTTP)
				env.Setenv("AMQP", n.AMQP)
				env.Setenv("DEAD", n.Spare[0])
				return nil
			}})
		})
	}
}
