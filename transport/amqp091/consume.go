package amqp091

import (
	"cmp"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

func (ch *channel) qos(a *arguments) *queue.Error {
	size, count, global := a.Uint32(), a.Uint16(), a.bits()[0]
	if size != 0 {
		return queue.NotImplemented.Errorf("prefetch_size!=0 (%d)", size)
	}
	err := a.malformed(basicQos)
	if err == nil {
		ch.inner.SetPrefetch(count, global, ch.empty(false, basicQosOk))
	}
	return err
}

func (ch *channel) consume(a *arguments) *queue.Error {
	name, _, err := ch.queueName(a)
	tag, bits := a.text(), a.bits()
	wanted := fsm.Consume{Queue: name, Tag: tag, NoAck: bits[1], Exclusive: bits[2], Credit: fsm.Credit{Link: fsm.NoLimit}}
	table := a.Long()
	if err := cmp.Or(err, a.malformed(basicConsume), ch.broker.ConsumerArguments(&wanted, table)); err != nil {
		return err
	}
	return ch.inner.Consume(wanted, func(consumer *broker.Consumer, reply *fsm.Reply) {
		if reply.Err != nil {
			ch.sendClose(reply.Err, basicConsume)
		} else if !bits[3] && !ch.closeSent {
			ch.reply(basicConsumeOk).text(consumer.Tag).end()
		}
	})
}

func (ch *channel) cancel(a *arguments) *queue.Error {
	tag, noWait := a.text(), a.bits()[0]
	err := a.malformed(basicCancel)
	if err == nil {
		ch.inner.Cancel(tag, ch.answer(noWait, func() { ch.reply(basicCancelOk).text(tag).end() }))
	}
	return err
}

func (ch *channel) get(a *arguments) *queue.Error {
	name, _, err := ch.queueName(a)
	if err != nil {
		return err
	}
	take := &fsm.Take{Queue: name, Bounds: fsm.Bounds{Entries: 1, Bytes: -1}, NoAck: a.bits()[0]}
	return ch.do(a, take, false, func(reply *fsm.Reply) {
		if len(reply.Deliveries) == 0 {
			ch.reply(basicGetEmpty).text("").end()
		} else if m := ch.conn.Open(&reply.Deliveries[0]); m != nil {
			ch.reply(basicGetOk).longlong(m.Tag).bit(m.Redelivered()).bytes(m.Exchange).bytes(m.RoutingKey).count(reply.Messages).end()
			ch.sendContent(m)
		}
	})
}

func (ch *channel) settle(m method, a *arguments) *queue.Error {
	tag, bits := a.Uint64(), a.Uint8()
	multiple, requeue, outcome := bits&1 != 0, bits&2 != 0, fsm.Ack
	if m == basicReject {
		multiple, requeue = false, multiple
	}
	if m != basicAck {
		ch.rejectedBy.Store(uint32(m))
		if outcome = fsm.Reject; requeue {
			outcome = fsm.Requeue
		}
	}
	switch {
	case a.Err() != nil:
		return a.malformed(m)
	case tag == 0 && !multiple:
		return queue.PreconditionFailed.Errorf("unknown delivery tag 0")
	}
	ch.inner.Settle(tag, multiple, outcome)
	return nil
}

// Deliver implements broker.Handler.
func (ch *channel) Deliver(consumer *broker.Consumer, m *broker.Message) {
	if !ch.closeSent {
		ch.out.method(ch.number, basicDeliver).text(consumer.Tag).longlong(m.Tag).bit(m.Redelivered()).bytes(m.Exchange).bytes(m.RoutingKey).end()
		ch.sendContent(m)
	}
}

func (ch *channel) sendContent(m *broker.Message) {
	ch.out.header(ch.number, m.BodySize, m.Annotated())
	_ = m.WriteBody(func(part []byte) { ch.out.body(ch.number, part) }) // a failure aborts the connection
}

// Cancelled implements broker.Handler.
func (ch *channel) Cancelled(consumer *broker.Consumer) {
	if (ch.notifyCancel || consumer.Browse != nil) && !ch.closeSent {
		ch.reply(basicCancel).text(consumer.Tag).bit(true).end()
	}
}

// Drained implements broker.Handler. AMQP 0-9-1 never asks for a drain.
func (*channel) Drained(*broker.Consumer, uint64) {}
