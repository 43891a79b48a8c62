// Package planted builds the suite with a bug in its nodes, to show that the
// suite can fail. A bug is an edit that the compiler is given in place of a
// source file, so the product holds no trace of it.
package planted

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const module = "github.com/sluicemq/sluice"

// An edit replaces text that occurs exactly once in a package.
type edit struct{ pkg, old, new string }

var bugs = map[string][]edit{
	// The log is synced only when a segment is full. The mark stays truthful,
	// or the loss would show as damage and not go unnoticed.
	"skipped-fsync": {
		{"cluster/store", "s.writeErr = g.file.Sync()", "if g.tableAt != 0 { s.writeErr = g.file.Sync() }"},
		{"cluster/store", "m.serial, m.offset = g.serial, uint64(g.recordsEnd(end))", ""},
	},
	// A publish is confirmed as it is sent towards the log.
	"early-confirm": {
		{"transport/broker", "func (ch *Channel) sendPublish(body []byte) {", `func (ch *Channel) sendPublish(body []byte) {
			if ch.publish.Flags&fsm.Confirm != 0 {
				ch.publish.Flags &^= fsm.Confirm
				ch.conn.Post(func() { ch.handler.Confirmed(1) })
			}`},
	},
	// A batch that is sent again is applied again.
	"no-deduplication": {
		{"fsm", "header.sequence != e.Sequence+1", "header.sequence > e.Sequence+1"},
		{"fsm", "e.Sequence++", "e.Sequence = max(e.Sequence, header.sequence)"},
	},
	// A node's Raft identity follows from its path, so it outlives the data.
	"wiped-node-votes": {
		{"cluster/store", "rand.Text()[:16]", "rand.Text()[:0] + filepath.Base(filepath.Dir(s.options.Path))"},
	},
}

// Names lists the bugs.
func Names() []string { return slices.Sorted(maps.Keys(bugs)) }

// Build writes a binary of the suite with a bug to a directory, and returns its
// path. It must be run within a checkout.
func Build(ctx context.Context, bug, dir string) (string, error) {
	if bugs[bug] == nil {
		return "", fmt.Errorf("there is no bug %q; choose from %s", bug, strings.Join(Names(), ", "))
	}
	sources, err := editedSources(ctx, bug)
	if err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp("", "sluice-planted-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, text := range sources {
		overlay.Replace[path] = filepath.Join(scratch, fmt.Sprint(len(overlay.Replace), ".go"))
		err = errors.Join(err, os.WriteFile(overlay.Replace[path], []byte(text), 0o600))
	}
	overlayPath := filepath.Join(scratch, "overlay.json")
	overlayText, _ := json.Marshal(overlay)
	binary, absErr := filepath.Abs(filepath.Join(dir, bug))
	if err := errors.Join(err, absErr, os.WriteFile(overlayPath, overlayText, 0o600)); err != nil {
		return "", err
	}
	if output, err := exec.CommandContext(ctx, "go", "build", "-overlay", overlayPath, "-o", binary, module+"/jepsen").CombinedOutput(); err != nil {
		return "", fmt.Errorf("plant %s: %w\n%s", bug, err, output)
	}
	return binary, nil
}

// editedSources returns the files that a bug changes, by path.
func editedSources(ctx context.Context, bug string) (map[string]string, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return nil, fmt.Errorf("find the source: %w", err)
	}
	sources := map[string]string{}
	for _, e := range bugs[bug] {
		if err := e.apply(strings.TrimSpace(string(root)), sources); err != nil {
			return nil, fmt.Errorf("plant %s: %w", bug, err)
		}
	}
	return sources, nil
}

// apply makes the edit in sources, which holds the files edited so far.
func (e edit) apply(root string, sources map[string]string) error {
	paths, _ := filepath.Glob(filepath.Join(root, e.pkg, "*.go"))
	found := 0
	for _, path := range paths {
		text, edited := sources[path]
		if !edited {
			data, err := os.ReadFile(path)
			if text = string(data); err != nil {
				return err
			}
		}
		if n := strings.Count(text, e.old); n > 0 && !strings.HasSuffix(path, "_test.go") {
			found, sources[path] = found+n, strings.Replace(text, e.old, e.new, 1)
		}
	}
	if found != 1 {
		return fmt.Errorf("%s has %q %d times, and not once: bring jepsen/planted up to date", e.pkg, e.old, found)
	}
	return nil
}
