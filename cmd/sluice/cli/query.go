package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
	"github.com/sluicemq/sluice/transport/httpapi"
)

type query struct {
	listing
	parameters  url.Values
	entries     int64
	consume     bool
	wait, lease time.Duration
}

func (c *client) query() *cobra.Command {
	q := &query{listing: listing{client: c}, parameters: url.Values{}}
	query := command("query QUEUE", "Read or take a batch of messages, in delivery order", q.run)
	query.Long = `Read a batch of messages, in delivery order. With --consume it also takes them:
they are leased, written out, and only then acknowledged, so a failure in
between returns them to the queue.`
	f := query.Flags()
	q.define(f)
	f.Int64Var(&q.entries, "max-entries", 1, "at most this `number` of messages; -1 is as many as one reply holds")
	f.Func("max-bytes", "at most this `size` of bodies, together", func(text string) error {
		size, err := parseSize(text)
		q.parameters.Set("maxBytes", fmt.Sprint(size))
		return err
	})
	f.Func("selector", "only messages that match this JMS `expression`", func(text string) error {
		q.parameters.Set("selector", text)
		return nil
	})
	f.BoolVar(&q.consume, "consume", false, "remove the messages, once they have been written out")
	f.BoolVar(&q.consume, "consumable", false, "the API's name for --consume")
	f.DurationVar(&q.wait, "wait", 0, "wait this long for the batch to fill; a negative time, such as -1s, is without end")
	f.DurationVar(&q.lease, "lease", time.Minute, "with --consume, the time that writing may take")
	return query
}

func (q *query) run(ctx context.Context, args []string) error {
	path := q.path(queuePath, args...)
	q.parameters.Set("maxEntries", fmt.Sprint(q.entries))
	if q.wait < 0 {
		q.parameters.Set("waitingDelay", "-1")
	} else {
		q.parameters.Set("waitingDelay", fmt.Sprint(roundUp(q.wait, time.Millisecond)))
	}
	if q.consume {
		q.parameters.Set("consumable", "true")
		q.parameters.Set("lease", fmt.Sprint(roundUp(q.lease, time.Millisecond)))
		signal.Ignore(syscall.SIGPIPE) // we must live to give the messages back
	}
	// What a lost answer had leased returns by itself, so asking again is safe.
	request := remote.Request{Method: http.MethodPost, Path: path + "/query", Query: q.parameters, Repeatable: true, Slow: q.wait}
	answer, err := q.broker.Do(ctx, request)
	if err != nil {
		return err
	}
	p, err := q.decode(request, answer)
	if err != nil {
		return err
	}
	if q.clip = !q.consume; q.consume {
		err = q.take(context.WithoutCancel(ctx), path, &p)
	} else if err = q.print(&p); err == nil {
		err = q.out.Flush()
	}
	if err == nil {
		q.remark(&p)
	}
	return err
}

func (q *query) take(ctx context.Context, path string, p *page) error {
	receipts := p.receipts()
	if len(receipts) == 0 {
		return nil
	}
	err := q.print(p)
	if err == nil {
		err = q.out.commit()
	}
	if err != nil {
		_, _ = q.settle(ctx, path+"/nack", receipts) // failing that, the lease runs out
		return fmt.Errorf("%w; the messages stay in the queue", err)
	}
	settled, err := q.settle(ctx, path+"/ack", receipts)
	if err == nil && settled < len(receipts) {
		err = errors.New("their lease had ended (--lease)")
	}
	if err != nil {
		return fmt.Errorf("%s written but perhaps not removed, and may come again: %w", count(len(receipts)-settled, "message"), err)
	}
	return nil
}

func (c *client) settle(ctx context.Context, path string, receipts []string) (int, error) {
	request := post(path, httpapi.ReceiptsJSON{Receipts: receipts})
	request.Repeatable = true
	reply, err := remote.Fetch[httpapi.SettledJSON](ctx, c.broker, request)
	return int(reply.Settled), err
}

func (c *client) settlement(verb, short string) *cobra.Command {
	return command(verb+" QUEUE RECEIPT...", short, func(ctx context.Context, args []string) error {
		receipts := slices.Compact(slices.Sorted(slices.Values(args[1:])))
		settled, err := c.settle(ctx, c.path(queuePath+"/"+verb, args[0]), receipts)
		if err != nil {
			return err
		} else if settled < len(receipts) {
			return fmt.Errorf("settled %d of %s; the others were no longer leased", settled, count(len(receipts), "message"))
		}
		return report(c, httpapi.SettledJSON{Settled: uint64(settled)}, "settled "+count(settled, "message"))
	})
}
