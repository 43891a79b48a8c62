package broker

import (
	"context"

	"github.com/sluicemq/sluice/cluster"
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
	r, err := b.newRequest(ctx, s, id, vhost)
	if err != nil {
		return nil, err
	}
	r.channel = r.Channel(0, &r.outcome, false)
	r.channel.confirming = true
	return r, nil
}

// BeginLocal starts a request that reads this node's state as it is, and so
// needs no majority. It is for Browse, and for a Query that neither consumes
// nor waits. The caller must call End.
func (b *Broker) BeginLocal(ctx context.Context, id Identity, vhost string) (*Request, *queue.Error) {
	// It has no channel, so nothing is ever sent on this session.
	return b.newRequest(ctx, new(cluster.Session), id, vhost)
}

func (b *Broker) newRequest(ctx context.Context, s *cluster.Session, id Identity, vhost string) (*Request, *queue.Error) {
	r := &Request{Connection: b.newConnection(ctx, s, id, vhost)}
	r.caller.Administrator = id.Administrator()
	if err := b.register(r.Connection); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Request) local() bool { return r.channel == nil }

func (r *Request) aborted() *queue.Error { return inDoubt(context.Cause(r.ctx)) }

// End requeues what the request still holds, and unpins what it has read.
func (r *Request) End() { r.release() }

func (r *Request) await(answered *bool) *queue.Error {
	r.sendPending()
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
	return r.sync()
}

// Publish publishes a message, and reports whether a queue took it. It does not
// wait for a low disk, but refuses.
func (r *Request) Publish(head queue.Head, body []byte) (routed bool, err *queue.Error) {
	if err := r.broker.refuseIfBlocked(); err != nil {
		return false, err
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
