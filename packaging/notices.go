package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const preface = `The sluice program holds the Go standard library and the modules below, unchanged.
The source of each is at its module path: "go mod download PATH@VERSION" fetches it.
`

var noticeName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice|patents)([-_][\w.-]+)?(\.md|\.txt)?$`)

// notices returns the licences of all that the program links on this platform.
func (p platform) notices() ([]byte, error) {
	listing, err := p.goCommand("list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}}\t{{.Dir}}\t{{$.Dir}}{{end}}{{end}}", program)
	if err != nil {
		return nil, err
	}
	root, err := p.goCommand("env", "GOROOT")
	if err != nil {
		return nil, err
	}
	// A package that was copied into a module may have a licence of its own, so
	// every directory from a package up to its module's is looked at.
	dirs := map[string][]string{"Go": {root}}
	if _, err := os.Stat(filepath.Join(root, "LICENSE")); err != nil {
		dirs["Go"] = []string{filepath.Dir(root)} // where Homebrew keeps it
	}
	for line := range strings.Lines(listing) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		for dir := fields[len(fields)-1]; len(fields) == 3 && len(dir) >= len(fields[1]); dir = filepath.Dir(dir) {
			dirs[fields[0]] = append(dirs[fields[0]], dir)
		}
	}
	text := []byte(preface)
	for _, module := range slices.Sorted(maps.Keys(dirs)) {
		found, err := readNotices(slices.Compact(slices.Sorted(slices.Values(dirs[module]))))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", module, err)
		}
		text = fmt.Appendf(text, "\n%s\n%s\n%s", strings.Repeat("=", 80), module, found)
	}
	return text, nil
}

// readNotices reads directories, of which the first holds the others.
func readNotices(dirs []string) (text []byte, err error) {
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.IsDir() || !noticeName.MatchString(entry.Name()) || filepath.Ext(entry.Name()) == ".go" {
				continue
			}
			path := filepath.Join(dir, entry.Name())
			content, err := os.ReadFile(path)
			if err != nil {
				return nil, err
			}
			text = fmt.Appendf(text, "\n--- %s ---\n\n%s", path[len(dirs[0])+1:], content)
		}
	}
	if text == nil {
		return nil, fmt.Errorf("there is no licence in %s", dirs[0])
	}
	return text, nil
}
