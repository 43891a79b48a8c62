package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/bench"
	"github.com/sluicemq/sluice/queue/field"
)

func (c *client) bench() *cobra.Command {
	load := bench.Load{Size: 1024, Arguments: field.Table{}.Append("x-queue-type", field.String("quorum"))}
	command := command("bench", "Load any AMQP 0-9-1 broker, and print its throughput and latency", func(ctx context.Context, _ []string) error {
		switch load.Patience = c.options.Timeout; {
		case min(load.Queues, load.Publishers, load.Window, int(load.Prefetch)) < 1:
			return errors.New("--queues, --publishers, --window and --prefetch must each be at least 1")
		case load.Window > 1<<20:
			return fmt.Errorf("--window may be at most %d", 1<<20)
		case load.Consumers < 0 || !(load.Rate >= 0) || load.Duration <= 0:
			return errors.New("--consumers and --rate cannot be negative, and --duration must be more than 0")
		}
		bar := newProgress("confirmed", int64(load.Count))
		result, err := bench.Run(ctx, c.broker, load, func(confirmed uint64) { bar.add(int64(confirmed) - bar.done) })
		if bar.clear(); result == nil {
			return err
		}
		c.printResult(result)
		if result.Consumed > result.Confirmed {
			err = errors.Join(err, errors.New("more messages were consumed than confirmed"))
		}
		return errors.Join(err, c.out.Flush())
	})
	command.Long = `Load any AMQP 0-9-1 broker, and print its throughput and latency.

Messages are persistent, incompressible and confirmed, and each is acknowledged
singly. Each publisher and consumer has its own connection, and the connections
are spread over the URLs. The queues are new, and are deleted afterwards.`
	command.Example = `  sluice bench
  sluice bench --window 1 --duration 5s
  sluice bench --url amqp://mq1,amqp://mq2,amqp://mq3 --queues 10 --size 100`
	f := command.Flags()
	f.SortFlags = false
	f.DurationVar(&load.Duration, "duration", 10*time.Second, "how long to publish")
	f.Uint64Var(&load.Count, "count", 0, "publish this `number` of messages, however long that takes")
	command.MarkFlagsMutuallyExclusive("duration", "count")
	f.Func("size", "`size` of a body (default 1KiB)", func(text string) error {
		size, err := parseSize(text)
		if load.Size = int(size); err == nil && (size < bench.LeastSize || size > maxBody) {
			return fmt.Errorf("it must be from %d bytes to 128MiB", bench.LeastSize)
		}
		return err
	})
	f.IntVar(&load.Queues, "queues", 1, "`number` of queues")
	f.IntVar(&load.Publishers, "publishers", 1, "`number` of publishers for each queue")
	f.IntVar(&load.Consumers, "consumers", 1, "`number` of consumers for each queue; 0 only publishes")
	f.IntVar(&load.Window, "window", 1000, "`number` of messages that a publisher may have unconfirmed")
	f.Uint16Var(&load.Prefetch, "prefetch", 2000, "`number` of messages that a consumer may hold")
	f.Float64Var(&load.Rate, "rate", 0, "`messages` a second, from all publishers together (default: as many as the broker takes)")
	arguments := tableFlags{f, &load.Arguments}
	arguments.define("queue-type", "x-queue-type", asText, "the queues' x-queue-type (default quorum)")
	arguments.pairs("arg", "another argument of the queues")
	return command
}

func (c *client) printResult(r *bench.Result) {
	if c.json {
		writeJSON(c.out, r)
		return
	}
	c.out.line(fmt.Sprintf("%s messages/s, %s/s", humanize.Comma(int64(r.MessagesPerSecond+0.5)), humanize.IBytes(uint64(r.BytesPerSecond))))
	c.out.line(fmt.Sprintf("%d confirmed, %d refused and %d consumed in %.2f s\n", r.Confirmed, r.Refused, r.Consumed, r.Seconds))
	c.out.aligned(func(row func(...string)) {
		row("LATENCY (ms)", "P50", "P90", "P99", "P99.9", "MAX")
		latency := func(name string, l *bench.Latency) {
			if l != nil {
				row(fmt.Sprintf("%s\t%.2f\t%.2f\t%.2f\t%.2f\t%.2f", name, l.P50, l.P90, l.P99, l.P999, l.Max))
			}
		}
		latency("to confirm", r.Confirm)
		latency("to delivery", r.Delivery)
	})
}
