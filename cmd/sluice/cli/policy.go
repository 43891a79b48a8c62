package cli

import (
	"context"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/queue/field"
)

func (c *client) policy() *cobra.Command {
	const path = "policies/{vhost}/{}"
	var body struct {
		Pattern    string      `json:"pattern"`
		ApplyTo    string      `json:"apply-to"`
		Priority   int         `json:"priority"`
		Definition field.Table `json:"definition"`
	}
	set := command("set POLICY PATTERN KEY=VALUE...", "Apply settings to all whose names match a regular expression", func(ctx context.Context, args []string) error {
		body.Pattern = args[1]
		for _, pair := range args[2:] {
			if err := setPair(&body.Definition, pair); err != nil {
				return fmt.Errorf("%q: %w", pair, err)
			}
		}
		return c.change(ctx, put(c.path(path, args[0]), body), "set policy "+args[0])
	})
	set.Example = "  sluice policy set bounded '^jobs' max-length=1000 overflow=reject-publish"
	set.Flags().StringVar(&body.ApplyTo, "apply-to", "all", "queues, exchanges or all")
	set.Flags().IntVar(&body.Priority, "priority", 0, "of the policies that match, the highest applies")
	return group("policy", "Set arguments by pattern, without declaring again",
		set,
		c.list("list", "List the policies", "policies/{vhost}", "name", "pattern", "apply-to", "priority", "definition"),
		c.show("show POLICY", "Show a policy", path),
		c.action("delete POLICY", "Delete a policy", http.MethodDelete, path, "deleted policy %s"),
	)
}
