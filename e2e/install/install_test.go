// Package install tests the ways of getting the program: from a release archive, and with go install.
package install

import (
	"crypto/sha256"
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
)

const checkout = "../.."

func run(t *testing.T, dir string, environment []string, program string, args ...string) string {
	t.Helper()
	command := exec.Command(program, args...)
	command.Dir = dir
	command.Env = append(rig.Environ(), environment...)
	var complaints strings.Builder
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s%s", program, args, err, output, &complaints)
	}
	return strings.TrimSpace(string(output))
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	rig.Must(t, err)
	return string(data)
}

// exercise runs a broker in an empty directory, passes a message through it, and returns its version.
func exercise(t *testing.T, binary string) string {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	n := rig.Start(t, 1, func(n *rig.Node) { n.Binary = binary }).Nodes[0]
	sluice := func(args ...string) string { return run(t, dir, []string{"SLUICE_URL=" + n.HTTP}, binary, args...) }
	sluice("queue", "declare", "q")
	sluice("publish", "q", "hello")
	if got := sluice("consume", "q", "--count", "1"); got != "hello" {
		t.Errorf("consumed %q", got)
	}
	version := strings.TrimPrefix(sluice("--version"), "sluice version ")
	if overview := sluice("overview", "--json"); !strings.Contains(overview, fmt.Sprintf(`"product_version":%q`, version)) {
		t.Errorf("the program is %s, and its broker says %s", version, overview)
	}
	return version
}

func TestArchive(t *testing.T) {
	out, name := t.TempDir(), fmt.Sprintf("sluice-v9.8.7-%s-%s", runtime.GOOS, runtime.GOARCH)
	run(t, checkout, nil, rig.Tool(t, "make"), "dist", "VERSION=v9.8.7", "DIST="+out, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
	want := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256([]byte(read(t, out, name+".tar.gz"))), name)
	if got := read(t, out, "SHA256SUMS"); got != want {
		t.Errorf("the checksums are %q, not %q", got, want)
	}
	run(t, out, nil, rig.Tool(t, "tar"), "-xzf", name+".tar.gz")
	binary, notices := filepath.Join(out, name, "sluice"), read(t, out, name, "THIRD-PARTY-NOTICES.txt")
	info, err := buildinfo.ReadFile(binary)
	rig.Must(t, err)
	for _, module := range info.Deps {
		if !strings.Contains(notices, module.Path+"@"+module.Version+"\n\n--- ") {
			t.Errorf("there is no notice for %s", module.Path)
		}
	}
	if !strings.Contains(notices, "Mozilla Public License") || !strings.Contains(notices, "The Go Authors") {
		t.Error("the notices lack the licence of Raft or of Go")
	}
	if file, err := elf.Open(binary); err == nil {
		if libraries, _ := file.ImportedLibraries(); len(libraries) > 0 {
			t.Errorf("the program needs %v", libraries)
		}
		_ = file.Close()
	}
	if version := exercise(t, binary); version != "v9.8.7" {
		t.Errorf("the version is %s", version)
	}
}

func TestGoInstallFromAClone(t *testing.T) {
	git := rig.Tool(t, "git", "rev-parse", "HEAD")
	clone, bin := t.TempDir(), t.TempDir()
	run(t, clone, nil, git, "clone", "--quiet", "file://"+run(t, checkout, nil, git, "rev-parse", "--show-toplevel"), ".")
	// With these settings it is built mostly from what the archive left in the cache.
	// The go command's default for -buildvcs is named, since GOFLAGS may turn it off.
	run(t, clone, []string{"GOBIN=" + bin, "CGO_ENABLED=0"}, "go", "install", "-trimpath", "-buildvcs=auto", "./cmd/sluice")
	commit, tags := run(t, clone, nil, git, "rev-parse", "HEAD"), run(t, clone, nil, git, "tag", "--points-at", "HEAD")
	rig.Must(t, os.RemoveAll(clone))
	if version := exercise(t, filepath.Join(bin, "sluice")); !strings.HasSuffix(version, commit[:12]) && !slices.Contains(strings.Fields(tags), version) {
		t.Errorf("the version %s names neither the commit %s nor its tag", version, commit)
	}
}
