package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
	"github.com/sluicemq/sluice/transport/amqp091"
	"github.com/sluicemq/sluice/transport/messagejson"
)

// A receiver writes out a queue's messages, and acknowledges each only after that.
type receiver struct {
	*client
	queue           string
	arguments       field.Table
	count           uint64
	prefetch        uint16
	idle, reconnect time.Duration
	// declare, unless nil, readies the queue on each connection.
	declare func(conn *amqp091.Client, again bool) error

	written uint64
	bar     *progress
	// envelope is what --json last printed after a payload, and envelopeOf what that came from.
	envelope, envelopeOf, scratch []byte
}

func (r *receiver) define(command *cobra.Command) {
	f := command.Flags()
	f.Uint64VarP(&r.count, "count", "n", 0, "stop after this `number` of messages (default: go on until interrupted)")
	f.DurationVar(&r.idle, "idle", 0, "stop once no message has come for this long")
	f.Uint16Var(&r.prefetch, "prefetch", 2000, "most messages held at once")
	f.DurationVar(&r.reconnect, "reconnect", 5*time.Minute, "how long to try again after losing the connection")
	tableFlags{f, &r.arguments}.define("selector", "x-filter-jms-selector", asText, "only messages that match this JMS `expression`")
}

func (c *client) consume() *cobra.Command {
	r := &receiver{client: c}
	consume := command("consume QUEUE", "Take a queue's messages as they come, and print their bodies", func(ctx context.Context, args []string) error {
		r.queue = args[0]
		return r.run(ctx, "sluice consume")
	})
	r.define(consume)
	return consume
}

func (r *receiver) done() bool { return r.count > 0 && r.written == r.count }

// window is the prefetch that asks for no more than --count, so that the
// messages beyond it are not marked as redelivered.
func (r *receiver) window() uint16 {
	if r.count == 0 {
		return r.prefetch
	}
	return uint16(min(uint64(r.prefetch), r.count-r.written))
}

func (r *receiver) run(ctx context.Context, name string) error {
	if r.prefetch == 0 {
		return errors.New("--prefetch must be at least 1")
	} else if err := checkNames(r.queue); err != nil {
		return err
	}
	r.bar = newProgress("received", int64(r.count))
	r.bar.off = r.bar.off || r.out.terminal || r.count == 0 && r.idle == 0
	defer r.bar.clear()
	for patience, again := time.Duration(0), false; ; patience, again = r.reconnect, true {
		conn, err := r.broker.Redial(ctx, name, patience, func(conn *amqp091.Client) error {
			if r.declare != nil {
				if err := r.declare(conn, again); err != nil {
					return err
				}
			}
			return conn.Consume(r.queue, r.window(), r.arguments)
		})
		if err != nil {
			return err
		}
		err = r.receive(ctx, conn)
		if failure := r.out.Flush(); failure != nil {
			return fmt.Errorf("%w; the messages that were not written stay in the queue", failure)
		}
		if _, final := errors.AsType[finalError](err); err == nil || final || !remote.Transient(err) {
			return err
		} else if r.done() || ctx.Err() != nil {
			return fmt.Errorf("the last messages were written but perhaps not removed, and may come again: %w", err)
		}
		r.bar.clear()
		notice("connection lost (%v); reconnecting, and the last messages may come again", err)
	}
}

// A finalError is one that another connection would not cure.
type finalError struct{ error }

// receive uses up one connection.
func (r *receiver) receive(ctx context.Context, conn *amqp091.Client) error {
	defer context.AfterFunc(ctx, conn.Interrupt)()
	idle := time.AfterFunc(time.Hour, conn.Interrupt)
	defer idle.Stop()
	rest := func() {
		if idle.Stop(); r.idle > 0 {
			idle.Reset(r.idle)
		}
	}
	var last, acked uint64
	window := r.window()
	settle := func() error {
		if last == acked {
			return nil
		} else if err := r.out.commit(); err != nil {
			return finalError{err}
		}
		if r.done() {
			conn.Cancel()
		} else if r.window() < window {
			window = r.window()
			conn.SetPrefetch(window)
		}
		conn.Ack(last, true)
		r.bar.add(int64(last - acked))
		acked = last
		rest()
		return conn.Flush()
	}
	rest()
	for conn.BeforeWait = settle; !r.done(); {
		e, err := conn.Next()
		switch {
		case errors.Is(err, amqp091.ErrInterrupted):
			return errors.Join(settle(), conn.Close())
		case err != nil:
		case e.Kind == amqp091.Cancelled:
			err = finalError{fmt.Errorf("the broker has cancelled the consumer: queue %s was deleted", r.queue)}
		case e.Kind == amqp091.Delivered:
			if last == acked {
				idle.Stop() // time spent on a slow reader is not idleness
			}
			last, err = e.Tag, r.write(e)
		}
		if err != nil {
			conn.Abort()
			return err
		}
	}
	return errors.Join(settle(), conn.Close())
}

func (r *receiver) write(e *amqp091.Event) error {
	if r.written++; !r.json {
		r.out.body(e.Body)
		return nil
	}
	// Most messages differ from the one before only in their bodies.
	r.scratch = strconv.AppendBool(wire.AppendShort(wire.AppendShort(r.scratch[:0], e.Exchange), e.RoutingKey), e.Redelivered)
	if r.scratch = append(r.scratch, e.Properties...); !bytes.Equal(r.scratch, r.envelopeOf) {
		r.scratch, r.envelopeOf = r.envelopeOf, r.scratch
		var err error
		r.envelope, err = json.Marshal(struct {
			Properties  messagejson.Properties `json:"properties"`
			Exchange    string                 `json:"exchange"`
			RoutingKey  string                 `json:"routing_key"`
			Redelivered bool                   `json:"redelivered"`
		}{messagejson.NewProperties(e.Properties), string(e.Exchange), string(e.RoutingKey), e.Redelivered})
		if err != nil {
			return finalError{err}
		}
	}
	// The two objects are joined into one.
	payload, _ := json.Marshal(messagejson.NewPayload(e.Body)) // it holds only strings
	r.scratch = append(append(append(r.scratch[:0], payload[:len(payload)-1]...), ','), r.envelope[1:]...)
	r.out.jsonLine(r.scratch)
	return nil
}
