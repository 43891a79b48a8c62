package cli

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/queue/field"
)

const queuePath = "queues/{vhost}/{}"

func (c *client) queue() *cobra.Command {
	return group("queue", "Declare, inspect, empty and delete queues",
		c.declareQueue(),
		c.list("list", "List the queues", "queues/{vhost}",
			"name", "ready=messages_ready", "unacked=messages_unacknowledged", "delayed=messages_delayed", "consumers", "paused", "arguments"),
		c.show("show QUEUE", "Show a queue's counters and settings", queuePath),
		c.action("purge QUEUE", "Drop a queue's messages, except those that consumers hold", http.MethodDelete, queuePath+"/contents", "purged queue %s"),
		c.deletion("delete QUEUE", "Delete a queue and its messages", queuePath, "deleted queue %s", "if-empty", "if-unused"),
		c.action("pause QUEUE", "Stop delivering to a queue's consumers", http.MethodPost, queuePath+"/pause", "paused queue %s"),
		c.action("resume QUEUE", "Deliver to a queue's consumers again", http.MethodPost, queuePath+"/resume", "resumed queue %s"),
		c.move("move QUEUE DESTINATION", "Move ready messages to another queue"),
		c.move("redrive QUEUE", "Send dead letters back to the queues that they came from"),
		c.settlement("ack", "Remove leased messages"),
		c.settlement("nack", "Return leased messages to their queue"),
	)
}

// A declaration is the body that declares a queue or an exchange.
type declaration struct {
	Type       string      `json:"type,omitempty"`
	Durable    bool        `json:"durable"`
	AutoDelete bool        `json:"auto_delete"`
	Internal   bool        `json:"internal,omitempty"`
	Arguments  field.Table `json:"arguments"`
}

func (d *declaration) define(command *cobra.Command) tableFlags {
	f := command.Flags()
	f.SortFlags = false
	f.BoolVar(&d.Durable, "durable", true, "the flag that AMQP clients must repeat; everything is stored either way")
	arguments := tableFlags{f, &d.Arguments}
	arguments.pairs("arg", "any argument")
	return arguments
}

// defineBacklog defines what a queue and a consumable topic's backlog both take.
func defineBacklog(t tableFlags) {
	t.define("max-count", "qpid.max_count", asNumber, "most unsettled messages; more are refused (qpid.max_count)")
	t.define("max-size", "qpid.max_size", asSize, "most bytes of unsettled messages (qpid.max_size)")
	t.define("policy-type", "qpid.policy_type", asText, "at those two limits: reject or ring (qpid.policy_type)")
	t.define("max-length", "x-max-length", asNumber, "most ready messages; the oldest are dropped (x-max-length)")
	t.define("max-length-bytes", "x-max-length-bytes", asSize, "most bytes of ready messages (x-max-length-bytes)")
	t.define("overflow", "x-overflow", asText, "at those two limits: drop-head, reject-publish or reject-publish-dlx (x-overflow)")
	t.define("message-ttl", "x-message-ttl", asMillis, "how long a message may wait (x-message-ttl)")
	t.define("delivery-limit", "x-delivery-limit", asNumber, "how often a message may come back (x-delivery-limit)")
	t.define("dead-letter-exchange", "x-dead-letter-exchange", asText, "where rejected and expired messages go (x-dead-letter-exchange)")
	t.define("dead-letter-routing-key", "x-dead-letter-routing-key", asText, "their routing key there (x-dead-letter-routing-key)")
	t.flags.Func("dead-letter-queue", "a `queue` for them, in place of an exchange and a key", func(name string) error {
		*t.table = t.table.With("x-dead-letter-exchange", field.String("")).With("x-dead-letter-routing-key", field.String(name))
		return nil
	})
}

func (c *client) declareQueue() *cobra.Command {
	var body declaration
	declare := command("declare QUEUE", "Create a queue, or check the one that exists", func(ctx context.Context, args []string) error {
		return c.change(ctx, put(c.path(queuePath, args...), body), "declared queue "+args[0])
	})
	declare.Aliases = []string{"create"}
	t := body.define(declare)
	defineBacklog(t)
	t.define("max-priority", "x-max-priority", asNumber, "highest priority that messages may have (x-max-priority)")
	t.define("single-active-consumer", "x-single-active-consumer", asBool, "deliver to one consumer at a time (x-single-active-consumer)")
	t.flags.BoolVar(&body.AutoDelete, "auto-delete", false, "delete it when its last consumer leaves")
	t.define("auto-delete-timeout", "qpid.auto_delete_timeout", asSeconds, "delete it this long after its last consumer leaves (qpid.auto_delete_timeout)")
	t.define("expires", "x-expires", asMillis, "delete it after this long without use (x-expires)")
	return declare
}
