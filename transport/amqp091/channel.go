package amqp091

import (
	"sync/atomic"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

type channel struct {
	*connection
	number uint16
	inner  *broker.Channel
	// failing is set once we have decided to close the channel. Its frames are
	// then discarded until the client's close-ok.
	failing atomic.Bool
	// rejectedBy is whichever of basic.reject and basic.nack came last. The log does not tell them apart.
	rejectedBy atomic.Uint32

	// These belong to the goroutine that reads.
	lastQueue     string
	transactional bool
	content       content

	// These belong to the goroutine that writes. Confirms up to confirmed are
	// due, and those up to sent have been written.
	closeSent       bool
	confirmed, sent uint64
}

// endsConnection reports whether AMQP makes the code a connection error.
func endsConnection(code queue.Code) bool {
	return code >= queue.FrameError || code == queue.ConnectionForced
}

// handle returns the errors that end the connection, and deals with the others.
func (ch *channel) handle(kind byte, a *arguments) *queue.Error {
	m := ch.cause
	closing := kind == frameMethod && (m == channelClose || m == channelCloseOk)
	var err *queue.Error
	switch {
	case closing:
		ch.close(m)
	case ch.failing.Load():
	case kind != frameMethod:
		ch.cause, m = basicPublish, basicPublish
		err = ch.readContent(kind, a)
	case ch.content.expected != 0:
		err = queue.UnexpectedFrame.Errorf("expected the content of a publish on channel %d, and got method %s", ch.number, m)
	default:
		err = ch.method(m, a)
	}
	if err == nil || endsConnection(err.Code) {
		return err
	}
	ch.failing.Store(true)
	ch.inner.Close(func() { ch.sendClose(err, m) })
	return nil
}

func (ch *channel) close(m method) {
	if m == channelClose {
		ch.inner.Close(func() { ch.reply(channelCloseOk).end() })
	} else if ch.failing.Load() {
		ch.inner.Close(nil)
	} else {
		return // it answers an earlier channel of this number
	}
	delete(ch.channels, ch.number)
	ch.last = nil
}

// sendClose tells the client of the channel's first error.
func (ch *channel) sendClose(err *queue.Error, cause method) {
	switch {
	case ch.closeSent:
	case endsConnection(err.Code):
		ch.conn.Abort(err)
	default:
		ch.failing.Store(true)
		ch.sendAck()
		ch.out.close(ch.number, channelClose, err, cause)
		ch.closeSent = true
	}
}

// reply begins a method frame, behind any confirms that are due.
func (ch *channel) reply(m method) *writer {
	ch.sendAck()
	return ch.out.method(ch.number, m)
}

// answer returns a callback that writes a reply, unless it is not wanted or
// the channel has failed.
func (ch *channel) answer(noWait bool, write func()) func() {
	return func() {
		if !noWait && !ch.closeSent {
			write()
		}
	}
}

// empty returns a callback that writes a reply with no fields.
func (ch *channel) empty(noWait bool, ok method) func() {
	return ch.answer(noWait, func() { ch.reply(ok).end() })
}

// do sends a well-formed method's command, and has write answer it.
func (ch *channel) do(a *arguments, command fsm.Command, noWait bool, write func(*fsm.Reply)) *queue.Error {
	cause := ch.cause
	if err := a.malformed(cause); err != nil {
		return err
	}
	return ch.inner.Do(command, func(reply *fsm.Reply) {
		if reply.Err != nil {
			ch.sendClose(reply.Err, cause)
		} else if !noWait && !ch.closeSent {
			write(reply)
		}
	})
}

// doEmpty is do for a reply with no fields.
func (ch *channel) doEmpty(a *arguments, command fsm.Command, noWait bool, ok method) *queue.Error {
	return ch.do(a, command, noWait, func(*fsm.Reply) { ch.reply(ok).end() })
}

func (ch *channel) method(m method, a *arguments) *queue.Error {
	switch m {
	case basicPublish:
		return ch.beginContent(a)
	case basicAck, basicNack, basicReject:
		return ch.settle(m, a)
	case basicQos:
		return ch.qos(a)
	case basicConsume:
		return ch.consume(a)
	case basicCancel:
		return ch.cancel(a)
	case basicGet:
		return ch.get(a)
	case basicRecover, basicRecoverAsync:
		if !a.bits()[0] {
			return queue.NotImplemented.Errorf("requeue=false")
		}
		return ch.doEmpty(a, &fsm.Recover{}, m == basicRecoverAsync, basicRecoverOk)
	case exchangeDeclare, exchangeDelete, exchangeBind, exchangeUnbind:
		return ch.exchangeMethod(m, a)
	case queueDeclare:
		return ch.declareQueue(a)
	case queueBind, queueUnbind, queuePurge, queueDelete:
		return ch.queueMethod(m, a)
	case confirmSelect, txSelect, txCommit, txRollback:
		return ch.modeMethod(m, a)
	case channelFlow:
		if !a.bits()[0] {
			return queue.NotImplemented.Errorf("active=false")
		}
		ch.inner.After(ch.answer(false, func() { ch.reply(channelFlowOk).bit(true).end() }))
	case accessRequest: // from AMQP 0-8; some clients still send it
		ch.inner.After(ch.answer(false, func() { ch.reply(accessRequestOk).short(1).end() }))
	case channelFlowOk, basicCancelOk:
	case channelOpen:
		return queue.ChannelError.Errorf("second 'channel.open' seen")
	default:
		return queue.CommandInvalid.Errorf("unknown or unexpected method %s", m)
	}
	return nil
}

func (ch *channel) modeMethod(m method, a *arguments) (err *queue.Error) {
	switch {
	case m == confirmSelect:
		if err = ch.inner.Confirm(); err == nil {
			ch.inner.After(ch.empty(a.bits()[0], confirmSelectOk))
		}
	case m == txSelect:
		if err = ch.inner.Transact(true); err == nil {
			ch.transactional = true
			ch.inner.After(ch.empty(false, txSelectOk))
		}
	case !ch.transactional:
		err = queue.PreconditionFailed.Errorf("channel is not transactional")
	case m == txCommit:
		err = ch.doEmpty(a, &fsm.Commit{}, false, txCommitOk)
	default:
		err = ch.doEmpty(a, &fsm.Rollback{}, false, txRollbackOk)
	}
	return err
}

// Failed implements broker.Handler.
func (ch *channel) Failed(err *queue.Error, cause fsm.Cause) {
	ch.sendClose(err, map[fsm.Cause]method{
		fsm.ByPublish: basicPublish, fsm.BySettlement: basicAck, fsm.ByRejection: method(ch.rejectedBy.Load()),
	}[cause])
}
