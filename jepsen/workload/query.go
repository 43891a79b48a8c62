package workload

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/history"
)

const leased = "leased"

// queries has one queue that is consumed under leases, and a series of small
// ones whose histories must be linearizable.
func queries() workload {
	s := &series{}
	return workload{
		queues:  []queue{{name: leased}},
		workers: append(thrice(s.run), publisher(direct(leased)), leaseholder, leaseholder),
		finish:  s.finish,
	}
}

// leaseholder lets some leases run out, and settles the rest.
func leaseholder(c *client) (err error) {
	for err == nil && c.pause() {
		const most = 8
		var p page
		since := c.history.Now()
		if err := c.request(http.MethodPost, leased, fmt.Sprint("/query?consumable=true&lease=700&maxEntries=", most), nil, &p); err != nil {
			return err
		}
		var held []history.Delivery
		var receipts []string
		channel := c.lastChannel.Add(1)
		for _, m := range p.Messages {
			id, altered := identify([]byte(m.Payload))
			receipts, held = append(receipts, m.Receipt), append(held, history.Delivery{
				Copy: history.Copy{Queue: leased, ID: id}, Node: c.node.Name, Channel: channel, Prefetch: most,
				Altered: altered, Redelivered: m.Redelivered, Since: since, At: c.history.Now(),
			})
		}
		if len(held) > 0 && !c.chance(10) {
			err = c.settleLease(held, receipts)
		}
		history.Add(c.history, &c.history.Deliveries, held...)
	}
	return err
}

func (c *client) settleLease(held []history.Delivery, receipts []string) error {
	settlement, path := history.Ack, "/ack"
	if c.chance(10) {
		settlement, path = history.Requeue, "/nack"
	}
	var reply struct{ Settled int }
	body, _ := json.Marshal(map[string][]string{"receipts": receipts})
	sent := c.history.Now()
	err := c.request(http.MethodPost, leased, path, body, &reply)
	if err == nil && reply.Settled == 0 {
		return nil // the lease had run out
	}
	for i := range held {
		if held[i].Settlement, held[i].Settled = settlement, sent; reply.Settled == len(held) {
			held[i].Committed = c.history.Now()
		}
	}
	return err
}

const (
	// callsPerQueue keeps each search for a linearization small. So does leaving
	// a queue once a call on it has an unknown outcome.
	callsPerQueue = 100
	seriesLimit   = 6
)

// A series is the queues that the linearizable calls go to, one after another.
type series struct {
	mu             sync.Mutex
	current, calls int
	finished       int
}

func seriesQueue(number int) string { return fmt.Sprint("linear-", number) }

func (s *series) next() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls++; s.calls > callsPerQueue {
		s.current, s.calls = s.current+1, 1
	}
	return s.current
}

func (s *series) leave(number int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == number {
		s.calls = callsPerQueue
	}
}

func (s *series) run(c *client) error {
	ch, err := c.confirming()
	for declared := -1; err == nil && c.active.Err() == nil; {
		// The calls come in runs, so that those of different clients overlap.
		if c.chance(4) {
			c.pause()
		}
		number := s.next()
		verb := []history.Verb{history.Enqueue, history.Enqueue, history.Enqueue, history.Take, history.Browse, history.Declare}[c.random.IntN(6)]
		if declared != number && verb != history.Browse {
			verb, declared = history.Declare, number
		}
		if _, err = c.call(ch, seriesQueue(number), verb); err != nil {
			s.leave(number)
		}
	}
	return err
}

// finish empties each queue, which shows what its unknown calls did.
func (s *series) finish(c *client) error {
	for s.finished <= s.current {
		seen, err := c.call(confirming{}, seriesQueue(s.finished), history.Browse)
		if err == nil && seen.First == seen.Next {
			s.finished++
		} else if err == nil {
			_, err = c.call(confirming{}, seen.Queue, history.Take)
		}
		if err == nil {
			err = c.active.Err()
		}
		if err != nil {
			return fmt.Errorf("empty %s: %w", seen.Queue, err)
		}
	}
	return nil
}

func (c *client) call(ch confirming, queue string, verb history.Verb) (call history.Call, err error) {
	c.history.SetRules(queue, history.Rules{Limit: seriesLimit})
	call = history.Call{Op: c.begin(), Queue: queue, Verb: verb}
	defer func() { history.Add(c.history, &c.history.Calls, call) }()
	var p page
	switch verb {
	case history.Enqueue:
		id := c.lastID.Add(1)
		call.IDs = []uint64{id}
		if err = ch.send(direct(queue), bodyOf(id, 0)); err == nil {
			err = c.await(ch, &call.Op)
		}
		return call, err
	case history.Declare:
		var q amqp.Queue
		q, err = ch.QueueDeclare(queue, true, false, false, false, amqp.Table{"qpid.max_count": seriesLimit})
		call.Ready = q.Messages
	case history.Take:
		call.Most = 1 + c.random.IntN(4)
		err = c.request(http.MethodPost, queue, fmt.Sprint("/query?consumable=true&maxEntries=", call.Most), nil, &p)
	case history.Browse:
		call.Most = seriesLimit
		if err = c.request(http.MethodGet, queue, fmt.Sprint("/browse?limit=", call.Most), nil, &p); notFound(err) {
			call.Absent, err = true, nil
		}
		call.First, call.Next = p.Start, p.End
	}
	for _, m := range p.Messages {
		id, _ := identify([]byte(m.Payload))
		call.IDs = append(call.IDs, id)
	}
	c.end(&call.Op, err)
	return call, err
}
