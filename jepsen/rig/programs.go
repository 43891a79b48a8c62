package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var built struct {
	once      sync.Once
	dir, path string
	err       error
}

// Main is the TestMain of a package that uses Binary. It removes the binary afterwards.
func Main(m *testing.M) {
	code := m.Run()
	_ = os.RemoveAll(built.dir)
	os.Exit(code)
}

// Binary returns the sluice binary: the one that SLUICE_TEST_BINARY names, or
// else one built from this checkout.
func Binary(t T) string {
	t.Helper()
	built.once.Do(func() {
		if built.path = os.Getenv("SLUICE_TEST_BINARY"); built.path != "" {
			return
		}
		if built.dir, built.err = os.MkdirTemp("", "sluice-binary-"); built.err != nil {
			return
		}
		built.path = filepath.Join(built.dir, "sluice")
		build := exec.Command("go", "build", "-o", built.path, "github.com/sluicemq/sluice/cmd/sluice")
		if output, err := build.CombinedOutput(); err != nil {
			built.err = fmt.Errorf("%w\n%s", err, output)
		}
	})
	if built.err != nil {
		t.Fatalf("build sluice: %v", built.err)
	}
	return built.path
}

// Tool returns the path of a program for which the probe succeeds. Without it
// the test is skipped, so that Go and make are enough to run the tests; under
// SLUICE_TEST_REQUIRE_TOOLS it fails.
func Tool(t testing.TB, program string, probe ...string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err == nil && len(probe) > 0 {
		err = exec.Command(path, probe...).Run()
	}
	if err != nil && os.Getenv("SLUICE_TEST_REQUIRE_TOOLS") != "" {
		t.Fatalf("%s %v: %v", program, probe, err)
	} else if err != nil {
		t.Skipf("%s %v: %v", program, probe, err)
	}
	return path
}
