package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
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

// deletion returns a command that deletes something, with a flag for each condition that the API takes.
func (c *client) deletion(use, short, pattern, done string, conditions ...string) *cobra.Command {
	wanted := make([]bool, len(conditions))
	deletion := command(use, short, func(ctx context.Context, args []string) error {
		request := remote.Request{Method: http.MethodDelete, Path: c.path(pattern, args...), Query: url.Values{}}
		for i, condition := range conditions {
			request.Query.Set(condition, strconv.FormatBool(wanted[i]))
		}
		return c.change(ctx, request, fmt.Sprintf(done, args[0]))
	})
	for i, condition := range conditions {
		deletion.Flags().BoolVar(&wanted[i], condition, false, "fail unless it is "+condition[len("if-"):])
	}
	return deletion
}

type moveRequest struct {
	Destination string `json:"destination,omitempty"`
	Redrive     bool   `json:"redrive,omitempty"`
	Selector    string `json:"selector,omitempty"`
	Limit       uint64 `json:"limit"`
}

type moveReply struct {
	Moved uint64 `json:"moved"`
	More  bool   `json:"more"`
}

// moveStep is how many messages one request moves, so that progress shows and Ctrl-C acts soon.
const moveStep = 10_000

func (c *client) move(use, short string) *cobra.Command {
	var step moveRequest
	var limit uint64
	move := command(use, short, func(ctx context.Context, args []string) error {
		if step.Redrive = len(args) == 1; !step.Redrive {
			step.Destination = args[1]
		}
		path := c.path(queuePath, args[0])
		source, err := remote.Fetch[struct {
			Ready uint64 `json:"messages_ready"`
		}](ctx, c.broker, get(path))
		if err != nil {
			return err
		}
		// Messages that fail again come straight back, and must not keep a redrive going for ever.
		most := min(limit, source.Ready)
		if limit == 0 {
			most = source.Ready
		}
		total, err := c.moveUpTo(ctx, path, step, most)
		if err != nil {
			return fmt.Errorf("after moving %s: %w", count(total.Moved, "message"), err)
		}
		return report(c, total, "moved "+count(total.Moved, "message"))
	})
	move.Flags().StringVar(&step.Selector, "selector", "", "only messages that match this JMS `expression`")
	move.Flags().Uint64Var(&limit, "limit", 0, "at most this `number` of messages (default: all that are ready now)")
	return move
}

func (c *client) moveUpTo(ctx context.Context, path string, step moveRequest, most uint64) (total moveReply, err error) {
	bar := newProgress("moving", int64(most))
	defer bar.clear()
	for total.More = most > 0; total.More && total.Moved < most; {
		step.Limit = min(moveStep, most-total.Moved)
		reply, err := remote.Fetch[moveReply](ctx, c.broker, post(path+"/move", step))
		if err != nil {
			return total, err
		}
		total = moveReply{total.Moved + reply.Moved, reply.More}
		if bar.add(int64(reply.Moved)); reply.Moved == 0 {
			break
		}
	}
	return total, nil
}
