package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/transport/amqp091"
)

func (c *client) subscribe() *cobra.Command {
	r := &receiver{client: c}
	var keep time.Duration
	subscribe := command("subscribe TOPIC [PATTERN...]", "Print what is published to a topic", func(ctx context.Context, args []string) error {
		topic, patterns := args[0], args[1:]
		if len(patterns) == 0 {
			patterns = []string{"#"}
		}
		if r.queue == "" {
			r.queue = "subscription." + strings.ToLower(rand.Text()[:12])
		}
		if keep <= 0 {
			return errors.New("--keep must be more than 0")
		} else if err := checkNames(args...); err != nil {
			return err
		}
		r.declare = func(conn *amqp091.Client, again bool) error {
			return r.declareSubscription(conn, again, topic, patterns, keep)
		}
		return r.run(ctx, "sluice subscribe")
	})
	subscribe.Long = `Print what is published to a topic, under the routing keys that match a PATTERN
(default #, which is all).

The subscription is a queue that outlives its connection by --keep. When a node
is lost, the command goes on at the next URL and misses nothing. With --name, so
does a later command.`
	r.define(subscribe)
	subscribe.Flags().StringVar(&r.queue, "name", "", "the subscription's `queue`, to resume it later (default: a new name)")
	subscribe.Flags().DurationVar(&keep, "keep", time.Minute, "how long the subscription goes on collecting without us")
	return subscribe
}

func (r *receiver) declareSubscription(conn *amqp091.Client, again bool, topic string, patterns []string, keep time.Duration) error {
	// Checked first, so that a mistyped topic leaves no queue behind.
	if err := conn.CheckExchange(topic); err != nil {
		return err
	}
	if again {
		err := conn.DeclareQueue(r.queue, amqp091.Passive, nil)
		if refusal, ok := errors.AsType[*queue.Error](err); ok && refusal.Code == queue.NotFound {
			return fmt.Errorf("the subscription ended while we were away (--keep), so messages may have been missed: %w", err)
		} else if err != nil {
			return err
		}
	}
	delay := field.Table{}.Append("qpid.auto_delete_timeout", field.Int(roundUp(keep, time.Second)))
	if err := conn.DeclareQueue(r.queue, amqp091.Durable|amqp091.Exclusive, delay); err != nil || again {
		return err
	}
	for _, pattern := range patterns {
		if err := conn.Bind(r.queue, topic, pattern, nil); err != nil {
			return err
		}
	}
	notice("subscribed to %s as %s", topic, r.queue)
	return nil
}
