package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/queue/field"
)

func (c *client) overview() *cobra.Command {
	return command("overview", "Show the broker's version, totals, rates and listeners", func(ctx context.Context, _ []string) error {
		return c.print(ctx, get(c.path("overview")), func(v field.Value) {
			// These are the same on every broker, and are there for RabbitMQ's tools.
			c.out.fields(field.Nested(v.Table().Without("exchange_types", "rabbitmq_version", "management_version", "rates_mode", "default_queue_type")))
		})
	})
}

func (c *client) health() *cobra.Command {
	var alive bool
	health := command("health", "Succeed if a node is ready for clients; needs no login", func(ctx context.Context, _ []string) error {
		if alive {
			return c.change(ctx, get("/healthz"), "alive")
		}
		return c.change(ctx, get("/readyz"), "ready")
	})
	health.Annotations = map[string]string{needsNoLogin: "true"}
	health.Flags().BoolVar(&alive, "alive", false, "ask only whether its process lives")
	return health
}
