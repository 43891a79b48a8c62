package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
	"github.com/sluicemq/sluice/transport/httpapi"
)

func (c *client) definitions() *cobra.Command {
	return group("definitions", "Export and import users, vhosts, queues, exchanges, bindings and policies",
		command("export [FILE]", "Write the definitions as JSON, to a file or standard output", c.exportDefinitions),
		c.importDefinitions(),
	)
}

func (c *client) importDefinitions() *cobra.Command {
	var skip bool
	load := command("import FILE", "Add the definitions of a file, or of - (standard input)", func(ctx context.Context, args []string) error {
		body, err := readInput(args[0])
		if err != nil {
			return err
		} else if err := json.Unmarshal(body, &struct{}{}); err != nil {
			return fmt.Errorf("%s is not a JSON object: %w", args[0], err)
		}
		answer, err := c.broker.Do(ctx, remote.Request{
			Method: http.MethodPost, Path: c.definitionsPath(), Query: url.Values{"skip_unsupported": {strconv.FormatBool(skip)}},
			Body: body, Repeatable: true, Slow: -1,
		})
		if refusal, ok := errors.AsType[*remote.Refusal](err); ok {
			refusal.Reason = strings.Replace(refusal.Reason, "skip_unsupported=true", "--skip-unsupported", 1)
		}
		var remarks httpapi.ImportJSON
		if err == nil && len(answer) > 0 {
			err = json.Unmarshal(answer, &remarks)
		}
		if err != nil {
			return err
		}
		for _, skipped := range remarks.Skipped {
			notice("skipped: %s", skipped)
		}
		for _, note := range remarks.Notes {
			notice("note: %s", note)
		}
		return c.reportDone("imported the definitions")
	})
	load.Flags().BoolVar(&skip, "skip-unsupported", false, "leave out what cannot be honoured, name it, and import the rest")
	return load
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
