package cli

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
)

func (c *client) admin() *cobra.Command {
	l := &listing{client: c}
	admin := command("admin COMMAND...", "Run an admin command, such as 'get queue/orders/?entries'", func(ctx context.Context, args []string) error {
		// The command may itself ask to wait.
		request := remote.Request{Method: http.MethodPost, Path: c.path("admin/{vhost}"), Body: []byte(strings.Join(args, " ")), Slow: -1}
		answer, err := remote.Fetch[json.RawMessage](ctx, c.broker, request)
		if err != nil {
			return err
		}
		var p page
		if c.json || json.Unmarshal(answer, &p) != nil || p.Messages == nil {
			return c.printAnswer(answer, c.out.fields)
		}
		if err := l.print(&p); err != nil {
			return err
		}
		if receipts := p.receipts(); len(receipts) > 0 {
			c.out.line(safe("receipts: " + strings.Join(receipts, " ")))
		}
		defer l.remark(&p)
		return c.out.Flush()
	})
	admin.Example = `  sluice admin 'get queue/orders/?entries="maxEntries=2"'
  sluice admin 'get topic/news/?historyQueueEntries'
  sluice admin 'set queue/orders/?dispatcherActive=false'`
	l.define(admin.Flags())
	return admin
}
