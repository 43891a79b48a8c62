package workload

import (
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/history"
)

const deleteAfter = time.Second

// autoDelete makes one queue after another with a delay, uses it, leaves it,
// comes back around the time that it is due, and watches it go.
func autoDelete() workload {
	e := &ephemera{used: map[string]bool{}}
	w := workload{finish: e.finish}
	for range 3 {
		w.workers = append(w.workers, (&tenant{ephemera: e}).run)
	}
	return w
}

// ephemera is the queues that have been used, and have not been seen to go.
type ephemera struct {
	mu   sync.Mutex
	used map[string]bool
}

func (e *ephemera) note(queue string, exists bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.used[queue] = true; !exists {
		delete(e.used, queue)
	}
}

func (e *ephemera) record(c *client, queue string, op history.Op, err error) (exists bool, _ error) {
	if exists = !notFound(err); !exists {
		err = nil
		e.note(queue, false)
	}
	c.end(&op, err)
	history.Add(c.history, &c.history.Probes, history.Probe{Op: op, Queue: queue, Exists: exists})
	return exists, err
}

// watch looks at a queue over HTTP, which is not a use, until it has gone or the time is up.
func (e *ephemera) watch(c *client, queue string, until time.Time) (exists bool, err error) {
	for {
		op := c.begin()
		_, err = c.left(queue)
		if exists, err = e.record(c, queue, op, err); !exists || err != nil || time.Now().After(until) || !c.pause() {
			return exists, err
		}
	}
}

func (e *ephemera) finish(c *client) error {
	for queue := range e.used {
		if exists, err := e.watch(c, queue, time.Now().Add(time.Hour)); err != nil {
			return err
		} else if exists {
			return fmt.Errorf("%s has not been deleted", queue)
		}
	}
	return nil
}

// A tenant keeps its queue from one node to the next.
type tenant struct {
	*ephemera
	queue     string
	exclusive bool
}

func (t *tenant) run(c *client) error {
	if t.queue == "" {
		ch, err := c.channel()
		if err != nil {
			return err
		}
		name, exclusive := fmt.Sprint("ephemeral-", ch.id), c.chance(2)
		c.history.SetRules(name, history.Rules{DeleteAfter: deleteAfter})
		if _, err := ch.QueueDeclare(name, true, false, exclusive, false, amqp.Table{"qpid.auto_delete_timeout": int(deleteAfter.Seconds())}); err != nil {
			return ch.explain(err)
		}
		t.queue, t.exclusive = name, exclusive
	}
	exists, err := t.use(c)
	if exists && err == nil {
		exists, err = t.watch(c, t.queue, time.Now().Add(time.Duration(c.random.Int64N(int64(2*deleteAfter)))))
	}
	if !exists {
		t.queue = ""
	}
	return err
}

// use consumes for a while, which claims an exclusive queue, and then hangs up.
func (t *tenant) use(c *client) (exists bool, err error) {
	op := c.begin()
	s, err := c.subscribe(consumer{queue: queue{name: t.queue}, prefetch: 1})
	if t.exclusive && refusedWith(err, amqp.ResourceLocked) {
		return true, nil // its last connection has yet to be given up
	}
	if exists, err = t.record(c, t.queue, op, err); !exists || err != nil {
		return exists, err
	}
	t.note(t.queue, true)
	s.use.Exclusive = t.exclusive
	defer c.recordUse(s)
	for err = c.confirmUse(s); err == nil && !c.chance(10) && c.pause(); {
		err = c.confirmUse(s)
	}
	if err == nil {
		err, c.conn = c.conn.Close(), nil
	}
	return true, err
}
