package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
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

// A binding is one as the API takes and gives it.
type binding struct {
	Key       string      `json:"routing_key"`
	Arguments field.Table `json:"arguments"`
	ID        string      `json:"properties_key,omitempty"`
}

func (c *client) binding() *cobra.Command {
	return group("binding", "Bind queues and exchanges to exchanges",
		c.changeBinding("create", "Bind a queue to an exchange", func(ctx context.Context, path string, b binding) error {
			request := post(path, b)
			request.Repeatable = true
			return c.change(ctx, request, "created the binding")
		}),
		c.list("list", "List the bindings", "bindings/{vhost}", "source", "routing_key", "destination", "type=destination_type", "arguments"),
		c.changeBinding("delete", "Remove a binding", c.unbind),
	)
}

func (c *client) changeBinding(verb, short string, run func(ctx context.Context, path string, b binding) error) *cobra.Command {
	var b binding
	var toExchange bool
	change := command(verb+" EXCHANGE DESTINATION [KEY]", short, func(ctx context.Context, args []string) error {
		kind := "q"
		if toExchange {
			kind = "e"
		}
		if len(args) > 2 {
			b.Key = args[2]
		}
		return run(ctx, c.path("bindings/{vhost}/e/{}/{}/{}", args[0], kind, args[1]), b)
	})
	change.Flags().BoolVar(&toExchange, "to-exchange", false, "the destination is an exchange, not a queue")
	tableFlags{change.Flags(), &b.Arguments}.pairs("arg", "an argument of the binding")
	return change
}

func (c *client) unbind(ctx context.Context, path string, wanted binding) error {
	bindings, err := remote.Fetch[[]binding](ctx, c.broker, get(path))
	if err != nil {
		return err
	}
	err = errors.New("there is no such binding")
	for _, b := range bindings {
		if b.Key == wanted.Key && b.Arguments.Equal(wanted.Arguments) {
			return c.change(ctx, remote.Request{Method: http.MethodDelete, Path: path + "/" + remote.Escape(b.ID)}, "deleted the binding")
		}
		err = fmt.Errorf("%w; there is one with the key %q and the arguments %s", err, b.Key, field.Nested(b.Arguments))
	}
	return err
}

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
