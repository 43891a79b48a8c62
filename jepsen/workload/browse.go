package workload

import (
	"fmt"
	"net/http"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/history"
)

// A page is the reply to a browse or a query.
type page struct {
	Start, End uint64
	Messages   []struct {
		Position         uint64
		Payload, Receipt string
		Redelivered      bool
	}
}

const archive = "archive"

// browsing reads a queue that is consumed only by the drain, which must find it
// all there and unmarked. It is also the backlog that snapshots carry and damage hits.
func browsing() workload {
	return workload{
		queues:  []queue{{name: archive}},
		workers: []worker{publisher(direct(archive)), new(browser).overHTTP, new(browser).overAMQP},
	}
}

// A browser keeps its place from one node to the next.
type browser struct {
	id   int64
	next uint64
}

func (b *browser) see(c *client, position uint64, body []byte) {
	if b.id == 0 {
		b.id = c.lastChannel.Add(1)
	}
	id, altered := identify(body)
	history.Add(c.history, &c.history.Sightings, history.Sighting{
		Copy: history.Copy{Queue: archive, ID: id}, Browser: b.id, Position: position, Altered: altered, At: c.history.Now(),
	})
	b.next = position + 1
}

func (b *browser) overHTTP(c *client) error {
	for c.pause() {
		var p page
		if err := c.request(http.MethodGet, archive, fmt.Sprintf("/browse?offset=%d&limit=50", b.next), nil, &p); err != nil {
			return err
		}
		for _, m := range p.Messages {
			b.see(c, m.Position, []byte(m.Payload))
		}
	}
	return nil
}

func (b *browser) overAMQP(c *client) error {
	ch, err := c.channel()
	if err != nil {
		return err
	}
	arguments := amqp.Table{"x-filter-no-consume": true, "x-browse-offset": int64(b.next)}
	deliveries, err := ch.Consume(archive, "", true, false, false, false, arguments)
	for err == nil {
		select {
		case d, open := <-deliveries:
			if !open {
				return ch.failure()
			}
			start, _ := d.Headers["x-browse-start"].(int64)
			offset, _ := d.Headers["x-browse-offset"].(int64)
			b.see(c, uint64(start+offset), d.Body)
		case <-c.active.Done():
			return nil
		}
	}
	return ch.explain(err)
}
