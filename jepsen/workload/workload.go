// Package workload is the clients of a run. They use the broker as programs do,
// through client libraries and HTTP, and write down all that they see.
package workload

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/history"
	"github.com/sluicemq/sluice/jepsen/rig"
)

// A workload is some queues, and the clients that use them.
type workload struct {
	exchanges []exchange
	queues    []queue
	workers   []worker
	// finish, unless nil, ends the workload on a healed cluster, before its queues are drained.
	finish func(*client) error
}

type exchange struct {
	name      string
	arguments amqp.Table
}

type queue struct {
	name      string
	arguments amqp.Table
	// exchange is the fan-out exchange that it is bound to, if any.
	exchange string
	// backlog is the queue that its messages really wait in, if it subscribes to a consumable topic.
	backlog string
	rules   history.Rules
}

// A worker runs on one node until it fails or its spell is over, and is then run again.
type worker func(*client) error

var workloads = map[string]func() workload{
	"queue":       plainQueues,
	"transaction": transactions,
	"browse":      browsing,
	"query":       queries,
	"overflow":    overflow,
	"topic":       consumableTopic,
	"auto-delete": autoDelete,
	"amqp10":      overAMQP10,
}

// Names lists the workloads.
func Names() []string { return slices.Sorted(maps.Keys(workloads)) }

// Options says what to run.
type Options struct {
	Names []string
	Seed  uint64
	// Pace is the mean pause between a client's operations.
	Pace time.Duration
	// Nodes returns the cluster's present members.
	Nodes func() []*rig.Node
}

// A Load is running workloads.
type Load struct {
	options   Options
	history   *history.History
	workloads []workload
	// lastID numbers the messages, and lastChannel the channels.
	lastID      atomic.Uint64
	lastChannel atomic.Int64
	// cutOff is received from by a consumer that holds messages.
	cutOff chan struct{}

	stopping context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Start declares the workloads' queues within the deadline, and starts their clients.
func Start(ctx context.Context, h *history.History, deadline time.Duration, options Options) (*Load, error) {
	l := &Load{options: options, history: h, cutOff: make(chan struct{})}
	for _, name := range options.Names {
		l.workloads = append(l.workloads, workloads[name]())
	}
	declaring, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	if err := l.insist(declaring, l.declare); err != nil {
		return nil, fmt.Errorf("declare the queues: %w", err)
	}
	l.stopping, l.stop = context.WithCancel(ctx)
	number := 0
	for _, w := range l.workloads {
		for _, work := range w.workers {
			number++
			random, home := rand.New(rand.NewPCG(options.Seed, uint64(number))), number
			l.running.Go(func() { l.keepRunning(work, home, random) })
		}
	}
	return l, nil
}

func (l *Load) declare(c *client) error {
	ch, err := c.channel()
	for _, w := range l.workloads {
		for _, x := range w.exchanges {
			if err == nil {
				err = ch.ExchangeDeclare(x.name, amqp.ExchangeFanout, true, false, false, false, x.arguments)
			}
		}
		for _, q := range w.queues {
			if l.history.SetRules(q.name, q.rules); err == nil {
				_, err = ch.QueueDeclare(q.name, true, false, false, false, q.arguments)
			}
			if err == nil && q.exchange != "" {
				err = ch.QueueBind(q.name, "", q.exchange, false, nil)
			}
		}
	}
	return err
}

// keepRunning gives a worker one spell after another. It prefers its home node,
// so that every node has clients when a fault comes.
func (l *Load) keepRunning(work worker, home int, random *rand.Rand) {
	for l.stopping.Err() == nil {
		nodes := l.options.Nodes()
		spell := 2*time.Second + time.Duration(random.Int64N(int64(6*time.Second)))
		if l.spell(l.stopping, nodes[home%len(nodes)], random, spell, work) == nil {
			continue
		}
		rig.Sleep(l.stopping, retryPause)
		_ = l.spell(l.stopping, nodes[random.IntN(len(nodes))], random, spell/4, work)
	}
}

const retryPause = 100 * time.Millisecond

// insist runs work on one node after another until it succeeds or ctx ends.
func (l *Load) insist(ctx context.Context, work worker) error {
	for try := uint64(0); ; try++ {
		nodes, random := l.options.Nodes(), rand.New(rand.NewPCG(l.options.Seed, ^try))
		err := l.spell(ctx, nodes[random.IntN(len(nodes))], random, time.Hour, work)
		if err == nil || ctx.Err() != nil {
			return err
		}
		rig.Sleep(ctx, retryPause)
	}
}

// CutOff resets the socket of a consumer that holds messages, and reports whether it found one.
func (l *Load) CutOff(ctx context.Context) bool {
	select {
	case l.cutOff <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// Stop ends the clients, and waits for them.
func (l *Load) Stop() {
	l.stop()
	l.running.Wait()
}

// Drain consumes all that is left, after Stop and on a healed cluster.
func (l *Load) Drain(ctx context.Context) error {
	var queues []queue
	for _, w := range l.workloads {
		if queues = append(queues, w.queues...); w.finish != nil {
			if err := l.insist(ctx, w.finish); err != nil {
				return err
			}
		}
	}
	// A publish whose outcome is unknown may land behind the drain, in several
	// queues, so it ends only with a pass that finds nothing anywhere.
	for found := true; found; {
		found = false
		for _, q := range queues {
			if err := l.insist(ctx, func(c *client) error { return c.drain(q, &found) }); err != nil {
				return fmt.Errorf("%s: %w", q.name, err)
			}
		}
	}
	return nil
}
