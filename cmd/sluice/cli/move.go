package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
	"github.com/sluicemq/sluice/transport/broker"
	"github.com/sluicemq/sluice/transport/httpapi"
)

// moveStep is how many messages one request moves, so that progress shows and Ctrl-C acts soon.
const moveStep = 10_000

func (c *client) move(use, short string) *cobra.Command {
	var step httpapi.MoveJSON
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
		text := "moved " + count(total.Moved, "message")
		if total.Skipped > 0 {
			text += fmt.Sprintf("; %d more had no queue to return to", total.Skipped)
		}
		return report(c, total, text)
	})
	move.Flags().StringVar(&step.Selector, "selector", "", "only messages that match this JMS `expression`")
	move.Flags().Uint64Var(&limit, "limit", 0, "at most this `number` of messages (default: all that are ready now)")
	return move
}

func (c *client) moveUpTo(ctx context.Context, path string, step httpapi.MoveJSON, most uint64) (total broker.Moved, err error) {
	bar := newProgress("moving", int64(most))
	defer bar.clear()
	total.More = most > 0
	for size := uint64(moveStep); total.More && total.Moved < most; {
		step.Limit = new(min(size, most-total.Moved))
		request := post(path+"/move", step)
		if step.Selector != "" || step.Redrive {
			request.Slow = -1 // it may have to pass over the whole queue
		}
		reply, err := remote.Fetch[broker.Moved](ctx, c.broker, request)
		if err != nil {
			return total, err
		}
		// Each request passes again over all that the earlier ones left. Doubling keeps that linear.
		if step.Selector != "" || reply.Skipped > 0 {
			size *= 2
		}
		total = broker.Moved{Moved: total.Moved + reply.Moved, More: reply.More, Skipped: reply.Skipped}
		if bar.add(int64(reply.Moved)); reply.Moved == 0 {
			break
		}
	}
	return total, nil
}
