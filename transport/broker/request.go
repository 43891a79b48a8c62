package broker

import (
	"context"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// A Request is a one-off use of the broker, such as an HTTP request. One
// goroutine uses it, and its calls block until they are answered or its context
// ends. The messages that it takes or pins stay readable until End.
type Request struct {
	*Connection
	channel *Channel
	outcome outcome
}

// outcome is the Handler of a request, which has no consumers.
type outcome struct {
	answered, returned bool
	err                *queue.Error
}

func (o *outcome) Confirmed(uint64)                     { o.answered = true }
func (o *outcome) Refused(err *queue.Error)             { o.answered, o.err = true, err }
func (o *outcome) Returned(*Message, *queue.Error)      { o.returned = true }
func (o *outcome) Failed(err *queue.Error, _ fsm.Cause) { o.Refused(err) }
func (*outcome) Deliver(*Consumer, *Message)            {}
func (*outcome) Cancelled(*Consumer)                    {}
func (*outcome) Drained(*Consumer, uint64)              {}

// Begin starts a request in a vhost, which may be "" for one about the cluster.
// Each operation checks its own permission. The caller must call End.
func (b *Broker) Begin(ctx context.Context, id Identity, vhost string) (*Request, *queue.Error) {
	s, err := b.awaitSession(ctx)
	if err != nil {
		return nil, err
	}
	// The vhost or the permission may have come through another node a moment ago.
	if vhost != "" && id.Enter(vhost) != nil {
		if err := b.catchUp(ctx, s); err != nil {
			return nil, err
		}
		if !b.access.Load().vhosts[vhost] {
			return nil, queue.NotFound.Errorf("no vhost '%s'", vhost)
		}
	}
	r := &Request{Connection: b.newConnection(ctx, s, id, vhost)}
	r.caller.Administrator = id.Administrator()
	if err := b.register(r.Connection); err != nil {
		return nil, err
	}
	r.channel = r.Channel(0, &r.outcome, false)
	r.channel.confirming = true
	return r, nil
}

// End requeues what the request still holds, and unpins what it has read.
func (r *Request) End() { r.release() }

func (r *Request) await(answered *bool) *queue.Error {
	r.flush()
	for !*answered {
		if err := r.step(); err != nil && !*answered {
			return err
		}
	}
	return nil
}

// Do checks a command, sends it and returns its reply.
func (r *Request) Do(command fsm.Command) (*fsm.Reply, *queue.Error) {
	if put, ok := command.(*fsm.PutUser); ok {
		if err := r.refuseHeirs(*put); err != nil {
			return nil, err
		}
	}
	var reply *fsm.Reply
	answered := false
	err := r.channel.Do(command, func(got *fsm.Reply) {
		reply, answered = got, true
		r.Pin(got.Deliveries...)
	})
	if err == nil {
		err = r.await(&answered)
	}
	if err != nil {
		return nil, err
	}
	return reply, reply.Err
}

// Settle settles all that the request holds.
func (r *Request) Settle(how fsm.Outcome) *queue.Error {
	r.channel.Settle(0, true, how)
	_, err := r.Do(&fsm.Sync{})
	return err
}

// Publish publishes a message, and reports whether a queue took it. It does not
// wait for a low disk, but refuses.
func (r *Request) Publish(head queue.Head, body []byte) (routed bool, err *queue.Error) {
	if reason := r.broker.Blocked(); reason != "" {
		return false, queue.ResourceError.Errorf("publishers are blocked: the cluster is %s", reason)
	}
	r.outcome = outcome{}
	if err = r.channel.Publish(head, true, body); err == nil {
		err = r.await(&r.outcome.answered)
	}
	if err == nil {
		err = r.outcome.err
	}
	return err == nil && !r.outcome.returned, err
}

// Read runs read on a state that includes all that was committed before the
// call. The log waits meanwhile, so it must be brief. It checks no permission.
func (r *Request) Read(read func(m *fsm.Machine, now int64)) *queue.Error {
	if _, err := r.Do(&fsm.Sync{}); err != nil {
		return err
	}
	r.broker.node.View(read)
	return nil
}

// Accessible returns a queue from within a read, unless it is another user's exclusive one.
func (r *Request) Accessible(m *fsm.Machine, name string) (*fsm.Queue, *queue.Error) {
	return m.Accessible(r.session.Epoch, &r.caller, name)
}

// Pin keeps messages readable. Call it within the read that found them.
func (c *Connection) Pin(deliveries ...fsm.Delivery) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range deliveries {
		deliveries[i].Spans(func(span queue.Span) { c.pins = append(c.pins, span) })
	}
}
