// Packaging writes the release archives and their checksums. It is run by make dist, from the checkout's root.
package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const program = "./cmd/sluice"

func main() {
	version := flag.String("version", "dev", "the version to stamp in")
	out := flag.String("out", "dist", "the directory to write to")
	flag.Parse()
	if err := release(*version, *out, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func release(version, out string, platforms []string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, text := range platforms {
		var p platform
		p.os, p.arch, _ = strings.Cut(text, "/")
		name := fmt.Sprintf("sluice-%s-%s-%s", strings.ReplaceAll(version, "/", "-"), p.os, p.arch)
		files, err := p.contents(version)
		if err != nil {
			return fmt.Errorf("%s: %w", text, err)
		}
		data, err := archive(name, files)
		if err != nil {
			return err
		}
		name += ".tar.gz"
		if err := os.WriteFile(filepath.Join(out, name), data, 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), name)
		fmt.Println(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

type platform struct{ os, arch string }

func (p platform) goCommand(arguments ...string) (string, error) {
	command := exec.Command("go", arguments...)
	command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch), os.Stderr
	output, err := command.Output()
	return strings.TrimSpace(string(output)), err
}

// contents returns an archive's files, by name.
func (p platform) contents(version string) (map[string][]byte, error) {
	dir, err := os.MkdirTemp("", "sluice-dist-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary := filepath.Join(dir, "sluice")
	if _, err := p.goCommand("build", "-trimpath", "-ldflags", "-s -w -X main.version="+version, "-o", binary, program); err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	if files["sluice"], err = os.ReadFile(binary); err != nil {
		return nil, err
	}
	if files["THIRD-PARTY-NOTICES.txt"], err = p.notices(); err != nil {
		return nil, err
	}
	for _, pattern := range []string{"README.md", "CHANGELOG.md", "LICENSE*", "docs", "deploy"} {
		matches, _ := filepath.Glob(pattern)
		for _, match := range matches {
			if err := filepath.WalkDir(match, func(name string, entry fs.DirEntry, err error) error {
				if err == nil && entry.Type().IsRegular() && filepath.Ext(name) != ".go" {
					files[filepath.ToSlash(name)], err = os.ReadFile(name)
				}
				return err
			}); err != nil {
				return nil, err
			}
		}
	}
	return files, nil
}

// archive leaves out owners and the clock, so that one commit always gives the same bytes.
func archive(root string, files map[string][]byte) ([]byte, error) {
	var data bytes.Buffer
	zipper := gzip.NewWriter(&data)
	w := tar.NewWriter(zipper)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: path.Join(root, name), Size: int64(len(files[name])), Mode: 0o644, ModTime: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
		if name == "sluice" {
			header.Mode = 0o755
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(w.Close(), zipper.Close())
	return data.Bytes(), err
}
