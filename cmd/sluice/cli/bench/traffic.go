package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/amqp091"
)

var persistent = queue.Properties(nil).With(queue.DeliveryMode, []byte{2})

type publisher struct {
	*run
	conn  *amqp091.Client
	queue string
	// index is its place among all publishers, which take turns at the count and the rate.
	index, among uint64
	// sentAt is a ring, by message number, of times plus one. Zero is a message that has its answer.
	sentAt []atomic.Int64
	// settled is how many messages, from the first on, have their answer.
	settled atomic.Uint64
	room    chan struct{}
}

func (r *run) newPublisher(conn *amqp091.Client, name string, index int) *publisher {
	return &publisher{
		run: r, conn: conn, queue: name, index: uint64(index), among: uint64(r.Queues * r.Publishers),
		sentAt: make([]atomic.Int64, r.Window), room: make(chan struct{}, 1),
	}
}

func (p *publisher) publish(ctx, alive context.Context) error {
	heard := make(chan struct{})
	go func() {
		defer close(heard)
		p.check(p.listen())
	}()
	sent := p.send(ctx, alive)
	p.await(alive, sent)
	p.conn.Interrupt()
	<-heard
	return p.conn.Close()
}

// await returns when that many messages have their answer, or the run has failed.
func (p *publisher) await(alive context.Context, settled uint64) {
	for p.settled.Load() < settled && alive.Err() == nil {
		_ = p.conn.Flush() // the listener learns why
		select {
		case <-p.room:
		case <-alive.Done():
		}
	}
}

func (p *publisher) send(ctx, alive context.Context) (n uint64) {
	body, window := make([]byte, p.Size), uint64(p.Window)
	for ; ctx.Err() == nil && alive.Err() == nil; n++ {
		turn := n*p.among + p.index
		if p.Count > 0 && turn >= p.Count {
			break
		}
		if n >= window {
			p.await(alive, n-window+1)
		}
		now := p.now()
		at := now
		if p.Rate > 0 {
			// Latency counts from when a message was due, or a stall would hide the messages that it held up.
			at = time.Duration(min(float64(turn)/p.Rate*float64(time.Second), math.MaxInt64/2))
		}
		if p.Count == 0 && max(at, now) >= p.Duration {
			break
		}
		if at > now {
			_ = p.conn.Flush()
			select {
			case <-time.After(at - now):
				at = p.now() // our own timer's lateness is not the broker's
			case <-ctx.Done():
				return n
			case <-alive.Done():
			}
		}
		copy(body, p.noise[rand.IntN(len(p.noise)-len(body)):])
		binary.BigEndian.PutUint64(body, uint64(at))
		p.sentAt[n%window].Store(int64(at) + 1)
		p.sent.Add(1)
		p.conn.Publish("", p.queue, persistent, body)
	}
	return n
}

func (p *publisher) listen() error {
	var latencies histogram
	var last time.Duration
	var settled uint64
	defer func() { p.record(&p.confirms, &latencies, last) }()
	p.conn.BeforeWait = func() error {
		p.settled.Store(settled)
		select {
		case p.room <- struct{}{}:
		default:
		}
		return nil
	}
	// highest is the greatest tag answered so far: only below it can an empty slot mean an answer.
	for window, highest := uint64(p.Window), uint64(0); ; {
		e, err := p.conn.Next()
		switch {
		case errors.Is(err, amqp091.ErrInterrupted):
			return nil
		case err != nil:
			return err
		case e.Kind == amqp091.Returned:
			return fmt.Errorf("a message came back: %s", e.Reason)
		case e.Kind != amqp091.Acked && e.Kind != amqp091.Nacked || e.Tag <= settled:
			continue
		case e.Tag > settled+window:
			return fmt.Errorf("the broker confirmed message %d, which was not sent", e.Tag)
		}
		first, answered := e.Tag-1, uint64(0)
		if e.Multiple {
			first = settled
		}
		last, highest = p.now(), max(highest, e.Tag)
		for n := first; n < e.Tag; n++ {
			if at := p.sentAt[n%window].Swap(0); at != 0 {
				if answered++; e.Kind == amqp091.Acked {
					latencies.add(last - time.Duration(at-1))
				}
			}
		}
		if e.Kind == amqp091.Acked {
			p.confirmed.Add(answered)
		} else {
			p.refused.Add(answered)
		}
		for settled < highest && p.sentAt[settled%window].Load() == 0 {
			settled++
		}
	}
}

func (r *run) consume(conn *amqp091.Client) error {
	var latencies histogram
	var last time.Duration
	defer func() { r.record(&r.deliveries, &latencies, last) }()
	for conn.BeforeWait = conn.Flush; ; {
		e, err := conn.Next()
		switch {
		case errors.Is(err, amqp091.ErrInterrupted):
			return conn.Close()
		case err != nil:
			return err
		case e.Kind == amqp091.Cancelled:
			return errors.New("the broker cancelled a consumer")
		case e.Kind != amqp091.Delivered:
			continue
		case len(e.Body) != r.Size:
			return fmt.Errorf("a message of %d bytes came, and those sent have %d", len(e.Body), r.Size)
		}
		last = r.now()
		latencies.add(last - time.Duration(binary.BigEndian.Uint64(e.Body)))
		conn.Ack(e.Tag, false)
		r.consumed.Add(1)
	}
}
