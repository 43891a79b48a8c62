package broker

import (
	"bytes"
	"cmp"
	"context"
	"sync"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

const (
	// CommandPrefix starts the routing key that makes a message to the default exchange an admin command.
	CommandPrefix = "__cmd:"
	// MaxCommandBytes bounds an admin command with its parameters, at every gateway.
	MaxCommandBytes = 64 << 10
	// maxWaitingCommands bounds one connection's commands that wait for messages.
	// Past it another that would have to wait gets an error as its reply.
	maxWaitingCommands = 10_000
)

// ErrCommandTooLarge refuses a command that passes MaxCommandBytes.
var ErrCommandTooLarge = queue.ContentTooLarge.Errorf("an admin command may have at most %d bytes", MaxCommandBytes)

// A CommandMessage is an admin command that came as a message.
type CommandMessage struct {
	// Key is the routing key without CommandPrefix.
	Key  string
	Body []byte
	// Request acts as the sender, and ends when the sender's channel does.
	Request       *Request
	MaxReplyBytes int64
	// Detach lets the sender's channel go on, for a command that is about to wait.
	Detach func() *queue.Error

	reply queue.Head
}

// commanding is a channel's state for admin commands, under the connection's sendMu.
type commanding struct {
	// command is the one whose body is arriving.
	command *CommandMessage
	// commands ends with the channel. It is nil until the first command.
	commands    context.Context
	endCommands context.CancelFunc
}

func isCommand(head *queue.Head) bool {
	return len(head.Exchange) == 0 && len(head.RoutingKey) >= len(CommandPrefix) && string(head.RoutingKey[:len(CommandPrefix)]) == CommandPrefix
}

// beginCommand takes the place of a publish whose head has been checked. Like
// writeCommand, it needs sendMu.
func (ch *Channel) beginCommand(head *queue.Head, size uint64) *queue.Error {
	replyTo := head.Properties.Get(queue.ReplyTo)
	switch {
	case ch.conn.broker.Commander == nil:
		return queue.PreconditionFailed.Errorf("this broker takes no admin commands")
	case size > MaxCommandBytes:
		return &queue.Error{Code: queue.PreconditionFailed, Text: ErrCommandTooLarge.Text}
	case ch.transactional:
		return queue.PreconditionFailed.Errorf("an admin command (%s) cannot be part of a transaction", CommandPrefix)
	case len(replyTo) == 0 || bytes.HasPrefix(replyTo, []byte(CommandPrefix)):
		return queue.PreconditionFailed.Errorf("an admin command (%s) needs a reply-to that names a queue", CommandPrefix)
	}
	var values queue.PropertyValues
	values[queue.ContentType], values[queue.CorrelationID] = []byte("application/json"), head.Properties.Get(queue.CorrelationID)
	ch.command = &CommandMessage{
		Key: string(head.RoutingKey[len(CommandPrefix):]), MaxReplyBytes: ch.conn.broker.Limits.MaxMessageSize,
		reply: queue.Head{RoutingKey: bytes.Clone(replyTo), Properties: values.Append(nil)},
	}
	ch.remaining = size
	return ch.writeCommand(nil)
}

// writeCommand takes a part of the command's body, and runs it after the last.
// It returns, as the channel's order asks, only once the command has been
// answered or has begun to wait, and lets go of sendMu until then.
func (ch *Channel) writeCommand(part []byte) *queue.Error {
	c, m := ch.conn, ch.command
	if m.Body, ch.remaining = append(m.Body, part...), ch.remaining-uint64(len(part)); ch.remaining > 0 || ch.closed {
		return nil
	}
	if ch.command = nil; ch.commands == nil {
		ch.commands, ch.endCommands = context.WithCancel(c.ctx)
	}
	if c.settling != nil {
		c.sendSettlement()
	}
	ctx, earlier := ch.commands, ch.sequence
	c.sendMu.Unlock()
	err := ch.runCommand(ctx, m, earlier)
	c.sendMu.Lock()
	if err == nil && ch.confirming && !ch.closed {
		ch.after(func(reply *fsm.Reply) {
			if reply.Err == nil {
				ch.handler.Confirmed(1)
			}
		})
	}
	return err
}

func (ch *Channel) runCommand(ctx context.Context, m *CommandMessage, earlier uint64) *queue.Error {
	c := ch.conn
	if err := c.session.Wait(ctx, earlier); err != nil {
		return inDoubt(err)
	}
	c.mu.Lock()
	err := ch.failure
	c.mu.Unlock()
	if err != nil {
		return err
	}
	if m.Request, err = c.broker.Begin(ctx, c.Identity, c.Vhost()); err != nil {
		return err
	}
	released, waiting := make(chan struct{}), false
	release := sync.OnceFunc(func() { close(released) })
	m.Detach = func() *queue.Error {
		if waiting = true; c.waitingCommands.Add(1) > maxWaitingCommands {
			return queue.ResourceError.Errorf("this connection already has %d admin commands waiting", maxWaitingCommands)
		}
		release()
		return nil
	}
	go func() {
		defer release()
		defer m.Request.End()
		if c.broker.Commander(m); waiting {
			c.waitingCommands.Add(-1)
		}
	}()
	<-released
	// If the session has ended, the command's outcome is unknown, and it must not be confirmed.
	return c.session.Err()
}

// Reply publishes the command's reply and removes what its request holds, in
// one step. If the reply has nowhere to go, it does neither.
func (m *CommandMessage) Reply(body []byte) *queue.Error {
	r := m.Request
	ch := r.channel
	if err := r.broker.refuseIfBlocked(); err != nil {
		return err
	}
	if err := cmp.Or(r.aborted(), ch.Transact(true)); err != nil {
		return err
	}
	defer func() { _ = ch.Transact(false) }() // only a strict channel refuses
	if err := ch.Publish(m.reply, true, body); err != nil {
		return err
	}
	ch.Settle(0, true, fsm.Ack)
	_, err := r.Do(&fsm.Commit{IfRouted: true})
	return err
}
