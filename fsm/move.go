package fsm

import (
	"slices"

	"github.com/sluicemq/sluice/queue"
)

// Move moves ready messages to another queue in one step: all that are still
// there, or none if one of them cannot go. It drops nothing, so a ring has only
// the room that is free. Its reply has Messages.
type Move struct {
	Queue   string
	QueueID uint64
	// Positions come from a Scan.
	Positions []uint64
	// Destination is where they go. With Redrive they go instead to the queue
	// that last dead-lettered each, which must be among Allowed, under the
	// exchange and routing key that they had there.
	Destination string   `codec:",omitempty"`
	Redrive     bool     `codec:",omitempty"`
	Allowed     []string `codec:",omitempty"`
}

func (r *Move) apply(c *call) *queue.Error {
	source, err := c.accessible(r.Queue)
	if err != nil {
		return err
	}
	if !r.Redrive {
		if _, err = r.target(c, nil); err != nil {
			return err
		}
	}
	var moving []Delivery
	var targets []*Queue
	growth := map[*Queue]queue.Size{}
	c.pick(source, r.QueueID, r.Positions, func(d *Delivery) bool {
		var target *Queue
		if target, err = r.target(c, d); err == nil {
			growth[target] = growth[target].Plus(d.Size())
			err = target.lacksRoom(growth[target])
		}
		moving, targets = append(moving, *d), append(targets, target)
		return err == nil
	})
	if err != nil {
		return err
	}
	for i := range moving {
		d := &moving[i]
		source.Hold(d.Position, &d.Row)
		c.leftWaiting(source, &d.Row)
		c.remove(source, d.Position, d.Size())
		c.enqueue(targets[i], c.reopen(&c.incoming, &d.Message))
	}
	c.reply.Messages = uint64(len(moving))
	return nil
}

// target returns where a message goes, and readdresses one that is redriven.
func (r *Move) target(c *call, d *Delivery) (*Queue, *queue.Error) {
	name := r.Destination
	if r.Redrive {
		notes := queue.ParseNotes(d.Notes)
		if len(notes.Deaths) == 0 || !slices.Contains(r.Allowed, notes.Deaths[0].Queue) {
			return nil, queue.PreconditionFailed.Errorf("the message at position %d has no queue to be redriven to", d.Position)
		}
		last := notes.Deaths[0]
		name, notes.Exchange, notes.RoutingKey = last.Queue, last.Exchange, last.RoutingKeys[0]
		d.Notes = notes.Encode()
	}
	if name == r.Queue {
		return nil, queue.PreconditionFailed.Errorf("messages cannot be moved from queue '%s' to itself", name)
	}
	return c.Queue(c.Caller.Vhost, name)
}
