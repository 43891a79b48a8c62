package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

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
