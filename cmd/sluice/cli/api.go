package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
)

func (c *client) api() *cobra.Command {
	api := command("api METHOD PATH [BODY]", "Call any resource of the HTTP API, and print the answer", func(ctx context.Context, args []string) error {
		request := remote.Request{Method: strings.ToUpper(args[0]), Path: args[1]}
		if !strings.HasPrefix(request.Path, "/") {
			request.Path = c.path(request.Path)
		}
		var err error
		if len(args) > 2 && args[2] == standardStream {
			request.Body, err = readInput(standardStream)
		} else if len(args) > 2 {
			request.Body = []byte(args[2])
		}
		if err != nil {
			return err
		}
		answer, err := c.broker.Do(ctx, request)
		if err != nil {
			return err
		}
		if !c.out.terminal {
			_, _ = c.out.Write(answer)
			return c.out.Flush()
		}
		for line := range strings.Lines(string(answer)) {
			c.out.line(safe(strings.TrimSuffix(line, "\n")))
		}
		return c.out.Flush()
	})
	api.Long = `Call any resource of the HTTP API, and print the answer. A PATH without a leading
slash is under /api/, and {vhost} in it stands for the virtual host. A BODY of -
is read from standard input.`
	api.Example = `  sluice api GET nodes
  sluice api PUT 'queues/{vhost}/orders' '{"durable": true}'`
	return api
}
