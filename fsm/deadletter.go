package fsm

import (
	"slices"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// WaitingQueue holds, in each vhost, the dead letters whose target is full.
// The Group of each of its rows is the ID of that target.
const WaitingQueue = "sluice.dead-letters.waiting"

// deadLetter passes on a message that has left q, if q has a dead-letter exchange.
func (m *Machine) deadLetter(q *Queue, message *queue.Message, reason queue.Reason) {
	options := q.options
	if !options.DeadLetters {
		return
	}
	e := m.reopen(new(envelope), message)
	death := queue.Death{
		Queue: q.Name, Reason: reason.String(), Exchange: string(e.head.Exchange), Seconds: m.Now / 1000,
		OriginalExpiration: string(e.head.Properties.Get(queue.Expiration)),
	}
	notes := queue.ParseNotes(message.Notes)
	for _, key := range e.keys[:len(e.keys)-len(notes.Blind)] {
		death.RoutingKeys = append(death.RoutingKeys, string(key))
	}
	notes.Record(death)
	notes.Exchange, notes.RoutingKey = options.DeadLetterExchange, death.RoutingKeys[0]
	if options.Rekeys {
		notes.RoutingKey, notes.Rekeyed, notes.Blind = options.DeadLetterKey, true, nil
	}
	letter := queue.Message{Row: message.Row, Notes: notes.Encode()}
	letter.Enqueued = m.Now
	if full := m.forward(q.vhost, &letter, false); full != nil {
		m.park(full, &letter)
	}
}

// forward routes a dead letter to all its targets, or to none and returns the
// one that has no room. A letter that has not yet waited does not go ahead of
// those that do.
func (m *Machine) forward(v *Vhost, letter *queue.Message, waited bool) (full *Queue) {
	e, notes := m.reopen(new(envelope), letter), queue.ParseNotes(letter.Notes)
	var targets []*Queue
	routed := false
	if x := v.exchanges[notes.Exchange]; x != nil {
		targets, routed = m.route(x, e)
	}
	reached := len(targets)
	targets = slices.DeleteFunc(targets, func(q *Queue) bool { return notes.Cycles(q.Name) })
	for _, q := range targets {
		if q.refuses(e.Size()) != nil || q.Awaited && !waited {
			return q
		}
	}
	m.Stats.Dropped[queue.Cycled] += uint64(reached - len(targets))
	m.Stats.Dropped[queue.Unroutable] += wire.Bit(!routed)
	for _, q := range targets {
		m.enqueue(q, e)
	}
	if len(notes.Deaths) > 1 {
		// These copies cost budget instead of earning it. Queues that dead-letter
		// to one another make a copy for each path through them, which no entry could finish.
		m.budget -= 2 * len(targets)
	}
	return nil
}

// park puts a dead letter in the waiting queue until full has room.
func (m *Machine) park(full *Queue, letter *queue.Message) {
	waiting := full.vhost.queues[WaitingQueue]
	if waiting == nil {
		waiting = m.createQueue(full.vhost, Definition{Name: WaitingQueue, Durable: true}, queue.DefaultOptions)
	}
	if !full.Awaited {
		full.Awaited, full.AwaitedFrom = true, waiting.End
	}
	letter.Enqueued, letter.Group, letter.Expiry, letter.NotBefore, letter.Priority = m.Now, full.ID, 0, 0, 0
	m.append(waiting, letter)
	m.touch(full)
}

// unpark moves on, in order, the dead letters that wait for q.
func (m *Machine) unpark(q *Queue) {
	waiting := q.vhost.queues[WaitingQueue]
	var letter queue.Message
	for waiting != nil {
		position, ok := waiting.Next(q.AwaitedFrom, queue.Ready)
		if !ok {
			break
		}
		q.AwaitedFrom = position
		waiting.Get(position, &letter)
		// One that would not fit even an empty queue stays, and holds up no other.
		oversize, _ := q.options.Limit.Exceeded(letter.Size())
		ours := letter.Group == q.ID && (oversize == "" || q.Retired || q.options.Limit.Policy < queue.Reject || q.options.Limit.Count == 0)
		if ours && !q.Retired && q.refuses(letter.Size()) != nil || !m.spend(q, 1) {
			return
		}
		q.AwaitedFrom++
		if !ours {
			continue
		}
		waiting.Hold(position, &letter.Row)
		m.remove(waiting, position, letter.Size())
		if full := m.forward(q.vhost, &letter, true); full != nil {
			m.park(full, &letter)
		}
	}
	q.Awaited, q.AwaitedFrom = false, 0
}

// leftWaiting lets the letters behind one that a client has taken from q move on.
func (m *Machine) leftWaiting(q *Queue, letter *queue.Row) {
	if letter.Group != 0 && q.Name == WaitingQueue {
		if target := m.queues[letter.Group]; target != nil {
			m.touch(target)
		}
	}
}

// emptied has every target look again for its dead letters, if q is the waiting queue.
func (m *Machine) emptied(q *Queue) {
	if q.Name != WaitingQueue {
		return
	}
	for target := range inOrder(m.queues) {
		if target.vhost == q.vhost && target.Awaited {
			target.AwaitedFrom = 0 // the positions of a successor to q start again
			m.touch(target)
		}
	}
}

// awaitAgain tells a dead letter's target that the letter is back in the
// waiting queue, from which a client had taken it.
func (m *Machine) awaitAgain(position uint64, letter *queue.Message) {
	if target := m.queues[letter.Group]; target != nil {
		if !target.Awaited || position < target.AwaitedFrom {
			target.Awaited, target.AwaitedFrom = true, position
		}
		m.touch(target)
	}
}
