package amqp091

import (
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

func (ch *channel) exchangeMethod(m method, a *arguments) *queue.Error {
	a.Uint16()
	name := a.name()
	switch m {
	case exchangeDeclare:
		kind, bits := a.text(), a.bits()
		definition := fsm.ExchangeDefinition{Name: name, Type: kind, Durable: bits[1], AutoDelete: bits[2], Internal: bits[3], Arguments: a.Long()}
		return ch.doEmpty(a, &fsm.DeclareExchange{ExchangeDefinition: definition, Passive: bits[0]}, bits[4], exchangeDeclareOk)
	case exchangeDelete:
		bits := a.bits()
		return ch.doEmpty(a, &fsm.DeleteExchange{Name: name, IfUnused: bits[0]}, bits[1], exchangeDeleteOk)
	}
	binding := queue.Binding{Destination: name, ToExchange: true, Source: a.name(), Key: a.text()}
	noWait := a.bits()[0]
	if binding.Arguments = a.Long(); m == exchangeBind {
		return ch.doEmpty(a, &fsm.Bind{Binding: binding}, noWait, exchangeBindOk)
	}
	return ch.doEmpty(a, &fsm.Unbind{Binding: binding}, noWait, exchangeUnbindOk)
}

// queueName reads the reserved field and a queue's name. An empty name means
// the queue that the channel last declared.
func (ch *channel) queueName(a *arguments) (name string, implied bool, err *queue.Error) {
	a.Uint16()
	if name = a.name(); name != "" {
		return name, false, nil
	}
	if err = a.malformed(ch.cause); err == nil && ch.lastQueue == "" {
		err = queue.NotFound.Errorf("no previously declared queue")
	}
	return ch.lastQueue, true, err
}

func (ch *channel) declareQueue(a *arguments) *queue.Error {
	a.Uint16()
	name, bits := a.name(), a.bits()
	declare := &fsm.DeclareQueue{
		Definition: fsm.Definition{Name: name, Durable: bits[1], Exclusive: bits[2], AutoDelete: bits[3], Arguments: a.Long()},
		Passive:    bits[0],
	}
	if declare.Passive && name == "" {
		declare.Name = ch.lastQueue
	}
	err := ch.do(a, declare, bits[4], func(reply *fsm.Reply) {
		ch.reply(queueDeclareOk).text(declare.Name).count(reply.Messages).count(reply.Consumers).end()
	})
	ch.lastQueue = declare.Name
	return err
}

func (ch *channel) queueMethod(m method, a *arguments) *queue.Error {
	name, implied, err := ch.queueName(a)
	if err != nil {
		return err
	}
	counted := func(ok method) func(*fsm.Reply) {
		return func(reply *fsm.Reply) { ch.reply(ok).count(reply.Messages).end() }
	}
	switch m {
	case queuePurge:
		return ch.do(a, &fsm.PurgeQueue{Name: name}, a.bits()[0], counted(queuePurgeOk))
	case queueDelete:
		bits := a.bits()
		return ch.do(a, &fsm.DeleteQueue{Name: name, IfUnused: bits[0], IfEmpty: bits[1]}, bits[2], counted(queueDeleteOk))
	}
	binding := queue.Binding{Destination: name, Source: a.name(), Key: a.text()}
	if implied && binding.Key == "" {
		binding.Key = name
	}
	if m == queueUnbind {
		binding.Arguments = a.Long()
		return ch.doEmpty(a, &fsm.Unbind{Binding: binding}, false, queueUnbindOk)
	}
	noWait := a.bits()[0]
	binding.Arguments = a.Long()
	return ch.doEmpty(a, &fsm.Bind{Binding: binding}, noWait, queueBindOk)
}
