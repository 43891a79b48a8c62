// Package bench loads an AMQP 0-9-1 broker and measures it.
//
// Messages are persistent, incompressible and confirmed, and each is acknowledged
// singly. It uses queues of its own, which it deletes afterwards.
package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/transport/amqp091"
)

// LeastSize is the smallest body: it must hold the time of sending.
const LeastSize = 8

// A Load says what to send.
type Load struct {
	// Publishers and Consumers are for each queue. Each has its own connection.
	Queues, Publishers, Consumers int
	Arguments                     field.Table
	Size                          int
	// Window is how many messages a publisher may have unconfirmed.
	Window   int
	Prefetch uint16
	// Publishing ends after Count messages or, if that is 0, after Duration.
	Count    uint64
	Duration time.Duration
	// Rate is messages a second from all publishers together, or 0 for no limit.
	Rate float64
	// Patience is how long the broker may owe us something and give nothing.
	Patience time.Duration
}

// A Result is what a run measured. Its time runs until the last message was consumed.
type Result struct {
	Confirmed         uint64   `json:"confirmed"`
	Refused           uint64   `json:"refused"`
	Consumed          uint64   `json:"consumed"`
	Seconds           float64  `json:"seconds"`
	MessagesPerSecond float64  `json:"messages_per_second"`
	BytesPerSecond    float64  `json:"bytes_per_second"`
	Confirm           *Latency `json:"confirm_latency_ms,omitempty"`
	Delivery          *Latency `json:"delivery_latency_ms,omitempty"`
}

type run struct {
	Load
	broker *remote.Broker
	began  time.Time
	// noise is what bodies are cut from.
	noise []byte
	fail  context.CancelCauseFunc

	sent, confirmed, refused, consumed atomic.Uint64

	mu                   sync.Mutex
	confirms, deliveries histogram
	finished             time.Duration
}

func (r *run) now() time.Duration { return time.Since(r.began) }

// record adds what one connection measured, the last of it at the given time.
func (r *run) record(into, own *histogram, last time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	into.merge(own)
	r.finished = max(r.finished, last)
}

// Run applies the load. When ctx ends it stops publishing, and still gives a
// result. Progress is called now and then with the messages confirmed so far.
func Run(ctx context.Context, broker *remote.Broker, load Load, progress func(confirmed uint64)) (_ *Result, err error) {
	r := &run{Load: load, broker: broker, noise: make([]byte, 2*load.Size+4<<20)}
	_, _ = rand.Read(r.noise)
	queues, err := r.declare(ctx)
	defer func() { err = errors.Join(err, r.delete(context.WithoutCancel(ctx), queues)) }()
	if err != nil {
		return nil, err
	}
	// The connections outlast an interruption, to see the messages in flight through.
	alive, fail := context.WithCancelCause(context.WithoutCancel(ctx))
	defer fail(nil)
	r.fail = fail
	var publishers []*publisher
	var consumers []*amqp091.Client
	for _, name := range queues {
		for i := range r.Publishers + r.Consumers {
			conn, err := broker.Dial(ctx, "sluice bench")
			if err != nil {
				return nil, err
			}
			broker.Spread()
			context.AfterFunc(alive, conn.Abort)
			if i < r.Publishers {
				publishers, err = append(publishers, r.newPublisher(conn, name, len(publishers))), conn.SelectConfirms()
			} else {
				consumers, err = append(consumers, conn), conn.Consume(name, r.Prefetch, nil)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	r.drive(ctx, alive, publishers, consumers, progress)
	if err := context.Cause(alive); err != nil {
		return nil, fmt.Errorf("after %d messages were confirmed and %d consumed: %w", r.confirmed.Load(), r.consumed.Load(), err)
	}
	return r.result(), nil
}

func (r *run) drive(ctx, alive context.Context, publishers []*publisher, consumers []*amqp091.Client, progress func(uint64)) {
	r.began = time.Now()
	var publishing, consuming sync.WaitGroup
	for _, conn := range consumers {
		consuming.Go(func() { r.check(r.consume(conn)) })
	}
	for _, p := range publishers {
		publishing.Go(func() { r.check(p.publish(ctx, alive)) })
	}
	var published atomic.Bool
	go func() {
		publishing.Wait()
		published.Store(true)
	}()
	r.watch(alive, &published, progress)
	for _, conn := range consumers {
		conn.Interrupt()
	}
	publishing.Wait()
	consuming.Wait()
}

func (r *run) check(err error) {
	if err != nil {
		r.fail(err)
	}
}

// watch returns once the broker owes nothing more, or has stopped paying.
func (r *run) watch(alive context.Context, published *atomic.Bool, progress func(uint64)) {
	var before uint64
	for moved := time.Now(); alive.Err() == nil; time.Sleep(50 * time.Millisecond) {
		over := published.Load()
		confirmed, consumed := r.confirmed.Load(), r.consumed.Load()
		answered := confirmed + r.refused.Load()
		owed := answered < r.sent.Load() || r.Consumers > 0 && consumed < confirmed
		if progress(confirmed); over && !owed {
			return
		}
		if total := answered + consumed; total != before || !owed {
			before, moved = total, time.Now()
		} else if time.Since(moved) > r.Patience {
			r.fail(fmt.Errorf("nothing has come for %s (--timeout): the broker is blocked, or has dropped messages", r.Patience))
		}
	}
}

func (r *run) result() *Result {
	result := &Result{
		Confirmed: r.confirmed.Load(), Refused: r.refused.Load(), Consumed: r.consumed.Load(), Seconds: r.finished.Seconds(),
		Confirm: r.confirms.latency(), Delivery: r.deliveries.latency(),
	}
	if result.Seconds > 0 {
		result.MessagesPerSecond = float64(result.Confirmed) / result.Seconds
		result.BytesPerSecond = result.MessagesPerSecond * float64(r.Size)
	}
	return result
}

// declare returns the queues that it made, also if it fails.
func (r *run) declare(ctx context.Context) (queues []string, err error) {
	conn, err := r.broker.Dial(ctx, "sluice bench")
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	prefix := "bench." + strings.ToLower(rand.Text()[:8])
	for i := range r.Queues {
		name := fmt.Sprint(prefix, ".", i+1)
		if err := conn.DeclareQueue(name, amqp091.Durable, r.Arguments); err != nil {
			return queues, err
		}
		queues = append(queues, name)
	}
	return queues, nil
}

func (r *run) delete(ctx context.Context, queues []string) error {
	if len(queues) == 0 {
		return nil
	}
	conn, err := r.broker.Redial(ctx, "sluice bench", 0, func(conn *amqp091.Client) (err error) {
		for i := 0; i < len(queues) && err == nil; i++ {
			err = conn.DeleteQueue(queues[i])
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("the queues named like %s are left behind: %w", queues[0], err)
	}
	return conn.Close()
}
