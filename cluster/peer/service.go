package peer

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sluicemq/sluice/queue/wire"
)

// A Service is the name of a question that nodes can ask each other, with the
// types of the question and the answer, which are encoded with msgpack. A call
// may be repeated, so it must be harmless to. A name that starts with "open."
// can be asked by a node that is not yet in the cluster.
type Service[Request, Response any] string

// callTimeout bounds a call whose context has no deadline.
const callTimeout = 10 * time.Second

// Handle has the node answer the service.
func (s Service[Request, Response]) Handle(n *Network, answer func(Request) (Response, error)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.services[string(s)] = func(payload []byte) ([]byte, error) {
		var request Request
		if err := wire.Unpack(payload, &request); err != nil {
			return nil, err
		}
		response, err := answer(request)
		return wire.Pack(&response), err
	}
}

// Call asks a node, which may be this one.
func (s Service[Request, Response]) Call(ctx context.Context, n *Network, target Target, request Request) (response Response, err error) {
	payload := append(wire.AppendShort(nil, s), wire.Pack(&request)...)
	decode := func(reply []byte, err error) error {
		if err != nil {
			return err
		}
		return wire.Unpack(reply, &response)
	}
	if target.ID == n.id {
		err = decode(n.dispatch(payload, true))
		return response, err
	}
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(callTimeout)
	}
	err = n.exchange(ctx, target, deadline, func(c *conn) error {
		defer context.AfterFunc(ctx, c.close)()
		c.write(kindCall, payload)
		return decode(c.await())
	})
	return response, err
}

func (n *Network) dispatch(payload []byte, member bool) ([]byte, error) {
	r := wire.NewReader(payload)
	name := string(r.Short())
	n.mu.Lock()
	service := n.services[name]
	n.mu.Unlock()
	if service == nil || !member && !strings.HasPrefix(name, "open.") {
		return nil, fmt.Errorf("this node does not answer %q", name)
	}
	return service(r.Rest())
}
