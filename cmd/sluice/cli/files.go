package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
	"github.com/sluicemq/sluice/cmd/sluice/serve"
)

// standardStream, as a file's name, is standard input or output.
const standardStream = "-"

func readInput(path string) ([]byte, error) {
	if path == standardStream {
		return io.ReadAll(serve.Text(os.Stdin))
	}
	return serve.ReadText(path)
}

// replaceFile has fill write a temporary file that only its owner can read, and
// gives it the name once it is whole and on disk.
func replaceFile(path string, fill func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; for standard output, write %s", path, standardStream)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (c *client) backup() *cobra.Command {
	return command("backup FILE", "Copy a live cluster's messages and definitions to a file, or to - (standard output)", func(ctx context.Context, args []string) error {
		path, request := args[0], get(c.path("backup"))
		if request.Slow = -1; path == standardStream && c.out.terminal {
			return errors.New("a backup is not text: name a file, or redirect standard output")
		}
		var size int64
		began := false
		err := c.broker.Stream(ctx, request, func(body io.Reader, length int64) error {
			bar := newProgress("backing up", length)
			bar.bytes = true
			defer bar.clear()
			fill := func(file io.Writer) (err error) {
				size, err = io.Copy(io.MultiWriter(file, bar), body)
				return err
			}
			if path != standardStream {
				return replaceFile(path, fill)
			} else if began {
				return errors.New("the backup broke off, and what was written is not whole")
			}
			began = true
			return fill(os.Stdout)
		})
		if err != nil || path == standardStream {
			return err
		}
		return report(c, struct {
			File  string `json:"file"`
			Bytes int64  `json:"bytes"`
		}{path, size}, fmt.Sprintf("wrote %s (%s)", path, humanize.IBytes(uint64(size))))
	})
}

func (c *client) definitions() *cobra.Command {
	return group("definitions", "Export and import users, vhosts, queues, exchanges, bindings and policies",
		command("export [FILE]", "Write the definitions as JSON, to a file or standard output", c.exportDefinitions),
		command("import FILE", "Add the definitions of a file, or of - (standard input)", func(ctx context.Context, args []string) error {
			body, err := readInput(args[0])
			if err != nil {
				return err
			} else if err := json.Unmarshal(body, &struct{}{}); err != nil {
				return fmt.Errorf("%s is not a JSON object: %w", args[0], err)
			}
			request := remote.Request{Method: http.MethodPost, Path: c.definitionsPath(), Body: body, Repeatable: true, Slow: -1}
			return c.change(ctx, request, "imported the definitions")
		}),
	)
}

// definitionsPath is that of the whole broker, unless a virtual host has been named.
func (c *client) definitionsPath() string {
	if c.options.Vhost != "" {
		return c.path("definitions/{vhost}")
	}
	return c.path("definitions")
}

func (c *client) exportDefinitions(ctx context.Context, args []string) error {
	answer, err := c.broker.Do(ctx, get(c.definitionsPath()))
	var indented bytes.Buffer
	if err == nil {
		err = json.Indent(&indented, answer, "", "  ")
	}
	if err != nil {
		return err
	}
	if len(args) == 0 || args[0] == standardStream {
		c.out.jsonLine(indented.Bytes())
		return c.out.Flush()
	}
	return replaceFile(args[0], func(file io.Writer) error {
		_, err := indented.WriteTo(file)
		return err
	})
}
