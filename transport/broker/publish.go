package broker

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
)

const (
	// leastStaged is the least that a message counts for in a transaction: about
	// the memory that every node spends on it until the commit.
	leastStaged = 256
)

// publishing is a channel's publish in progress, under the connection's sendMu.
type publishing struct {
	publish   fsm.Publish
	remaining uint64
	chunks    int
	// staged is the size of the open transaction.
	staged int64
	// permitted is the exchange that was last found writable, under permittedBy.
	permitted   []byte
	permittedBy *access
}

// Confirm has each later publish confirmed or refused.
func (ch *Channel) Confirm() *queue.Error {
	ch.conn.sendMu.Lock()
	defer ch.conn.sendMu.Unlock()
	if ch.transactional {
		return queue.PreconditionFailed.Errorf("cannot switch from tx to confirm mode")
	}
	ch.confirming = true
	return nil
}

// Transact has later publishes and settlements wait for an fsm.Commit, or not.
func (ch *Channel) Transact(on bool) *queue.Error {
	ch.conn.sendMu.Lock()
	defer ch.conn.sendMu.Unlock()
	if on && ch.confirming && ch.strict {
		return queue.PreconditionFailed.Errorf("cannot switch from confirm to tx mode")
	}
	ch.transactional = on
	return nil
}

// Mode returns the channel's settings.
func (ch *Channel) Mode() (confirming, transactional bool, prefetch int) {
	ch.conn.sendMu.Lock()
	defer ch.conn.sendMu.Unlock()
	return ch.confirming, ch.transactional, ch.prefetch
}

// Publish publishes a whole message. An error means that it was not sent, and
// that it takes no place among the channel's confirms.
func (ch *Channel) Publish(head queue.Head, mandatory bool, body []byte) *queue.Error {
	err := ch.BeginPublish(head, mandatory, uint64(len(body)))
	if err == nil && len(body) > 0 {
		err = ch.WriteBody(body)
	}
	return err
}

// BeginPublish starts a message whose body will come by WriteBody, unless it has
// none. Neither keeps the caller's memory. It blocks while a disk is low.
func (ch *Channel) BeginPublish(head queue.Head, mandatory bool, size uint64) *queue.Error {
	c := ch.conn
	current := c.broker.access.Load()
	if current.blocked != "" {
		if current = c.awaitUnblocked(current); current == nil {
			return inDoubt(context.Cause(c.ctx))
		}
	}
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	p := &ch.publish
	p.Vhost, p.Keys, p.Flags = c.Vhost(), p.Keys[:0], ch.flags(mandatory)
	if err := cmp.Or(ch.checkSize(&head, size), ch.checkExchange(head.Exchange, current)); err != nil {
		return err
	}
	if err := ch.checkProperties(&head); err != nil {
		return err
	}
	if ch.command = nil; isCommand(&head) {
		return ch.beginCommand(&head, size)
	}
	p.Head, ch.remaining, ch.chunks = head.Append(p.Head[:0]), size, 0
	if ch.transactional {
		ch.staged, ch.holds = ch.staged+max(int64(len(p.Head))+int64(size), leastStaged), true
	}
	if size == 0 {
		ch.sendPublish(nil)
	}
	return nil
}

func (ch *Channel) flags(mandatory bool) (flags fsm.PublishFlags) {
	if ch.transactional {
		flags = fsm.Transactional
	} else if ch.confirming {
		flags = fsm.Confirm
	}
	if mandatory {
		flags |= fsm.Mandatory
	}
	if ch.strict {
		flags |= fsm.Strict
	}
	return flags
}

// awaitUnblocked returns the access under which publishing may go on, or nil if the connection ends.
func (c *Connection) awaitUnblocked(current *access) *access {
	c.sendPending() // its acks may be what frees the disk
	tell := func(reason string) {
		c.Post(func() {
			if c.sink != nil {
				c.sink.Blocked(reason)
			}
		})
	}
	tell(current.blocked)
	for ; current.blocked != ""; current = c.broker.access.Load() {
		select {
		case <-current.superseded:
		case <-c.ctx.Done():
			return nil
		}
	}
	tell("")
	return current
}

func (ch *Channel) checkSize(head *queue.Head, size uint64) *queue.Error {
	limits := &ch.conn.broker.Limits
	headerSize := int64(max(len(head.Properties), len(head.Native)))
	switch {
	case size > uint64(limits.MaxMessageSize):
		return queue.PreconditionFailed.Errorf("message size %d is larger than configured max size %d (max-message-size)", size, limits.MaxMessageSize)
	case headerSize > limits.MaxHeaderSize:
		return queue.PreconditionFailed.Errorf("the message's headers take %d bytes, and max-header-size is %d", headerSize, limits.MaxHeaderSize)
	case len(head.Exchange) > wire.MaxShort || len(head.RoutingKey) > wire.MaxShort:
		return queue.PreconditionFailed.Errorf("an exchange name or routing key may have at most %d bytes", wire.MaxShort)
	case ch.transactional && ch.staged+headerSize+int64(size) > limits.MaxTransactionSize:
		return queue.PreconditionFailed.Errorf("the transaction is larger than %d bytes (max-transaction-size)", limits.MaxTransactionSize)
	}
	return nil
}

func (ch *Channel) checkExchange(name []byte, current *access) *queue.Error {
	if ch.permittedBy == current && bytes.Equal(name, ch.permitted) {
		return nil
	}
	err := ch.conn.Identity.May(ch.conn.Vhost(), Write, Exchange, string(name))
	if err == nil {
		ch.permitted, ch.permittedBy = append(ch.permitted[:0], name...), current
	}
	return err
}

// checkProperties validates the properties, and makes the changes that RabbitMQ makes to them.
func (ch *Channel) checkProperties(head *queue.Head) *queue.Error {
	c, properties := ch.conn, head.Properties
	if properties == nil {
		head.Properties = queue.Properties{0, 0}
		return nil
	}
	if err := properties.Validate(c.broker.Limits.MaxTableNesting); err != nil {
		return queue.SyntaxError.Errorf("invalid properties: %v", err)
	}
	if _, ok := head.TTL(); !ok && properties.Has(queue.Expiration) {
		return queue.PreconditionFailed.Errorf("invalid expiration '%s': it must be a whole number of milliseconds, 0 or more", properties.Get(queue.Expiration))
	}
	if user := properties.Get(queue.UserID); user != nil && string(user) != c.Identity.Name && !slices.Contains(c.Identity.Tags(), "impersonator") {
		return queue.PreconditionFailed.Errorf("user_id property set to '%s' but authenticated user was '%s'", user, c.Identity.Name)
	}
	if string(properties.Get(queue.ReplyTo)) == DirectReplyTo {
		if ch.replyQueue == "" {
			return queue.PreconditionFailed.Errorf("fast reply consumer does not exist")
		}
		head.Properties = properties.With(queue.ReplyTo, []byte(ch.replyQueue))
	}
	return ch.checkHeaders(head)
}

func (ch *Channel) checkHeaders(head *queue.Head) *queue.Error {
	headers, copied := head.Properties.Headers(), false
	for key, value := range headers.All() {
		switch string(key) {
		case "CC", "BCC":
			if copied = true; value.Kind != field.KindArray {
				return queue.PreconditionFailed.Errorf("invalid message: the header %s must be an array of routing keys", key)
			}
		case "x-delay":
			if _, ok := value.Whole(); !ok && value.Kind != field.KindVoid {
				return queue.PreconditionFailed.Errorf("invalid message: the header x-delay must be a whole number of milliseconds, not %s", value)
			}
		}
	}
	if copied {
		for _, key := range head.CopyKeys(head.CopyKeys(nil, "CC"), "BCC") {
			ch.publish.Keys = append(ch.publish.Keys, bytes.Clone(key))
		}
		head.Properties = head.Properties.With(queue.Headers, headers.Without("BCC"))
	}
	return nil
}
