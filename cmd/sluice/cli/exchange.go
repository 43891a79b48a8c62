package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

const (
	exchangePath   = "exchanges/{vhost}/{}"
	historySizeKey = "x-history-size"
	// defaultHistorySize lets a topic show its last messages to someone who was not subscribed.
	defaultHistorySize = 10
)

func (c *client) exchange() *cobra.Command {
	body := declaration{Type: queue.Direct}
	declare := command("declare EXCHANGE", "Create an exchange, or check the one that exists", func(ctx context.Context, args []string) error {
		return c.change(ctx, put(c.path(exchangePath, args...), body), "declared exchange "+args[0])
	})
	declare.Aliases = []string{"create"}
	t := body.defineExchange(declare)
	t.flags.BoolVar(&body.AutoDelete, "auto-delete", false, "delete it with its last binding")
	t.flags.BoolVar(&body.Internal, "internal", false, "let only other exchanges publish to it")
	t.define("alternate-exchange", "alternate-exchange", asText, "the exchange that takes what matches no binding")
	return group("exchange", "Declare, inspect and delete exchanges",
		declare,
		c.list("list", "List the exchanges", "exchanges/{vhost}", "name", "type", "auto_delete", "internal", "arguments"),
		c.show("show EXCHANGE", "Show an exchange's settings", exchangePath),
		c.deletion("delete EXCHANGE", "Delete an exchange and its bindings", exchangePath, "deleted exchange %s", "if-unused"),
	)
}

func (d *declaration) defineExchange(command *cobra.Command) tableFlags {
	t := d.define(command)
	t.flags.StringVar(&d.Type, "type", d.Type, "how it routes: direct, fanout, topic, headers or x-consistent-hash")
	t.define("history-size", historySizeKey, asNumber, "how many of its last messages it keeps (x-history-size)")
	return t
}

func (c *client) topic() *cobra.Command {
	body := declaration{Type: queue.Topic}
	var consumable bool
	create := command("create TOPIC", "Create a topic: an exchange that keeps its last 10 messages", func(ctx context.Context, args []string) error {
		// Naming the distributor keeps a node's default from making the topic consumable.
		name, named := body.Arguments.Get(queue.DistributorKey).Text()
		if consumable {
			name = "ConsumableQueue"
		} else if !named {
			name = "Broadcast"
		}
		body.Arguments = body.Arguments.With(queue.DistributorKey, field.String(name))
		distributor, known := queue.FindDistributor(name)
		if known && !distributor.KeepsBacklog() && body.Arguments.Get(historySizeKey).Kind == field.Missing {
			body.Arguments = body.Arguments.With(historySizeKey, field.Int(defaultHistorySize))
		}
		return c.change(ctx, put(c.path(exchangePath, args...), body), "created topic "+args[0])
	})
	create.Aliases = []string{"declare"}
	create.Flags().BoolVar(&consumable, "consumable", false, "hand each message to one subscriber, and keep it until there is one; the limits below are its backlog's")
	defineBacklog(body.defineExchange(create))
	return group("topic", "Create and delete topics, for publish and subscribe",
		create,
		c.deletion("delete TOPIC", "Delete a topic, with its history or backlog", exchangePath, "deleted topic %s", "if-unused"),
	)
}
