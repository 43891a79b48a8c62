package broker

import (
	"crypto/rand"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

// DirectReplyTo is the pseudo-queue by which a channel gets replies without declaring a queue.
const DirectReplyTo = "amq.rabbitmq.reply-to"

// A Consumer is a channel's subscription to a queue.
type Consumer struct {
	fsm.Consume
	channel *Channel
	// What has been written to the socket, and how much of that the state
	// machine has been told of. They belong to Run.
	written, reported fsm.Credit
	listed            bool
}

// ConsumerArguments sets what the arguments of a basic.consume ask for.
func (b *Broker) ConsumerArguments(c *fsm.Consume, arguments field.Table) *queue.Error {
	if err := b.CheckDefinition(arguments); err != nil {
		return err
	}
	a := queue.ReadArguments(arguments, "a consumer of queue '"+c.Queue+"'")
	c.Priority = a.AtLeast("x-priority", 0, math.MinInt64)
	c.Timeout = a.AtLeast("x-consumer-timeout", 0, 1)
	c.Selector = a.Text("x-filter-jms-selector")
	browse := &fsm.Browse{
		Start: uint64(a.AtLeast("x-browse-start", 0, 0)), End: uint64(a.AtLeast("x-browse-end", 0, 0)),
		Offset: uint64(a.AtLeast("x-browse-offset", 0, 0)), AutoClose: a.Bool("x-filter-auto-close"),
	}
	if a.Bool("x-filter-no-consume") {
		c.Browse = browse
	}
	for _, key := range []string{"x-browse-start", "x-browse-end", "x-browse-offset", "x-filter-auto-close"} {
		if c.Browse == nil && a.Has(key) {
			a.Refuse(key, "it is for a browser, so it needs x-filter-no-consume")
		}
	}
	for _, prefix := range []string{"x-browse-", "x-filter-", "qpid."} {
		a.RefuseUnknown(prefix)
	}
	return a.Err()
}

// Consume starts a consumer, as Do would. It fills in the ID, the prefetch, the
// pace and a missing tag. The caller sets Credit.Link, to fsm.NoLimit if its
// protocol has no link credit.
func (ch *Channel) Consume(wanted fsm.Consume, done func(*Consumer, *fsm.Reply)) *queue.Error {
	c := ch.conn
	direct, checked := wanted.Queue == DirectReplyTo, c.broker.access.Load()
	if !direct {
		if err := c.prepare(&wanted); err != nil {
			return err
		}
	}
	if wanted.Tag == "" {
		wanted.Tag = fsm.ReservedPrefix + "ctag-" + rand.Text()
	}
	if ch.consumer(wanted.Tag) != nil {
		return queue.NotAllowed.Errorf("attempt to reuse consumer tag '%s'", wanted.Tag)
	}
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	if direct {
		if err := ch.declareReplyQueue(&wanted); err != nil {
			return err
		}
	}
	consumer := &Consumer{Consume: wanted, channel: ch}
	consumer.ID, consumer.Prefetch = c.broker.lastID.Add(1), ch.prefetch
	consumer.Credit.Messages, consumer.Credit.Bytes = consumer.pace()
	c.mu.Lock()
	if ch.consumers == nil {
		ch.consumers, ch.tags = map[uint64]*Consumer{}, map[string]*Consumer{}
	}
	ch.consumers[consumer.ID], ch.tags[consumer.Tag] = consumer, consumer
	c.mu.Unlock()
	// The review that followed a change since the check may have missed this consumer.
	if !direct && c.broker.access.Load() != checked {
		if err := c.Identity.May(c.Vhost(), Read, Queue, wanted.Queue); err != nil {
			consumer.forget()
			return err
		}
	}
	return ch.send(&consumer.Consume, request{done: func(reply *fsm.Reply) {
		if reply.Err != nil {
			consumer.forget()
		}
		done(consumer, reply)
	}})
}

// declareReplyQueue gives the channel a queue of its own, which goes with its consumer.
func (ch *Channel) declareReplyQueue(wanted *fsm.Consume) *queue.Error {
	switch {
	case !wanted.NoAck:
		return queue.PreconditionFailed.Errorf("reply consumer cannot acknowledge")
	case ch.replyQueue != "":
		return queue.PreconditionFailed.Errorf("reply consumer already set")
	}
	ch.replyQueue = DirectReplyTo + "." + rand.Text()
	wanted.Queue = ch.replyQueue
	definition := fsm.Definition{Name: ch.replyQueue, Exclusive: true, AutoDelete: true}
	return ch.send(&fsm.DeclareQueue{Definition: definition}, request{done: func(*fsm.Reply) {}})
}

// probeReplyQueue answers the declaration by which a server asks whether its
// caller still waits. This node knows of the queue, since the request came after it in the log.
func (ch *Channel) probeReplyQueue(name string, done func(*fsm.Reply)) (err *queue.Error) {
	if name != DirectReplyTo {
		ch.conn.broker.node.View(func(m *fsm.Machine, _ int64) { _, err = m.Queue(ch.conn.Vhost(), name) })
	}
	if err == nil {
		ch.After(func() { done(&fsm.Reply{Consumers: 1}) })
	}
	return err
}

func (ch *Channel) consumer(tag string) *Consumer {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	return ch.tags[tag]
}

// Consumers returns the channel's consumers.
func (ch *Channel) Consumers() []*Consumer {
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	return slices.Collect(maps.Values(ch.tags))
}

func (c *Consumer) forget() {
	c.channel.conn.mu.Lock()
	defer c.channel.conn.mu.Unlock()
	delete(c.channel.consumers, c.ID)
	c.freeTag()
}

// freeTag needs the connection's mu.
func (c *Consumer) freeTag() {
	if c.channel.tags[c.Tag] == c {
		delete(c.channel.tags, c.Tag)
	}
}

// Cancel ends the consumer with a tag, if there is one. Nothing is delivered to
// it after done.
func (ch *Channel) Cancel(tag string, done func()) {
	consumer := ch.consumer(tag)
	if consumer == nil {
		ch.After(done)
		return
	}
	c := ch.conn
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	c.mu.Lock()
	consumer.freeTag()
	c.mu.Unlock()
	if consumer.Queue == ch.replyQueue {
		ch.replyQueue = ""
	}
	ch.send(&fsm.Cancel{ID: consumer.ID}, request{done: func(*fsm.Reply) {
		consumer.forget()
		done()
	}})
}

// SetPrefetch bounds unacked messages, for the channel as a whole or for each
// consumer, running or still to come.
func (ch *Channel) SetPrefetch(count uint16, global bool, done func()) {
	running := len(ch.Consumers()) > 0
	ch.conn.sendMu.Lock()
	defer ch.conn.sendMu.Unlock()
	if !global {
		ch.prefetch = int(count)
	}
	answer := func(*fsm.Reply) { done() }
	if global || running {
		ch.send(&fsm.SetPrefetch{Count: count, Global: global}, request{done: answer})
	} else if !ch.closed {
		ch.after(answer)
	}
}

// Grant sets how many messages the consumer may have had in all. With drain,
// the handler's Drained is called once it has been offered all there is.
func (c *Consumer) Grant(limit uint64, drain bool) {
	c.credit(fsm.Credit{Link: limit, Drain: drain}, false)
}

func (c *Consumer) credit(credit fsm.Credit, pace bool) {
	ch := c.channel
	ch.conn.sendMu.Lock()
	defer ch.conn.sendMu.Unlock()
	if !ch.closed {
		ch.append(fsm.MaxFraming, func(batch []byte) []byte { return credit.Append(batch, ch.ID, c.ID, pace) })
	}
}

// reviewConsumers fails the channel if its user may no longer read one of its queues.
func (ch *Channel) reviewConsumers() {
	c := ch.conn
	for _, consumer := range ch.Consumers() {
		err := c.Identity.May(c.Vhost(), Read, Queue, consumer.Queue)
		if err != nil && !ch.muted && !IsReplyQueue(consumer.Queue) {
			ch.muted = true
			ch.handler.Failed(err, fsm.ByBroker)
			ch.Close(nil)
			c.sendPending()
		}
	}
}

// IsReplyQueue reports whether the queue stands behind DirectReplyTo, and is no business of an operator's.
func IsReplyQueue(name string) bool { return strings.HasPrefix(name, DirectReplyTo+".") }
