// Package peer carries all traffic between nodes but gossip: Raft's messages,
// proposals on their way to the leader, and calls.
//
// Every connection is mutual TLS from the cluster key. It begins by naming the
// cluster and the Raft identity that it is meant for, and a mismatch is refused:
// a node that has lost its data must not answer for the one that it was.
package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/sluicemq/sluice/queue/wire"
)

// protocolVersion is the version of the frames. Nodes must agree on it.
const protocolVersion = 1

// dialTimeout bounds connecting, with both handshakes.
const dialTimeout = 2 * time.Second

// A Target is a node to reach. Without an ID it is whoever is at the address,
// which can then only be asked an open Service.
type Target struct {
	ID, Address string
}

type hello struct {
	Version, Group    int
	Cluster, From, To string
	// Address is where the caller can be reached.
	Address string
}

// A Network is one node's connections to the others.
type Network struct {
	// Address is where this node can be reached, and Sought is told of each node
	// that has looked for another one there. Set them before Serve.
	Address string
	Sought  func(by Target)

	// Dial opens a socket. It may be replaced before the network is used.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	id          string
	cluster     func() string
	credentials *Credentials
	lifetime    context.Context
	stop        context.CancelFunc
	running     sync.WaitGroup
	// streams serves the frames that are not calls.
	streams func(c *conn, from string, kind frameKind, payload []byte) error

	mu       sync.Mutex
	services map[string]func([]byte) ([]byte, error)
	idle     map[Target][]*conn
	conns    map[*conn]Target // the zero Target for one that was accepted
}

// NewNetwork returns the network of the node with a Raft identity. Without
// credentials it reaches only the node itself.
func NewNetwork(id string, cluster func() string, credentials *Credentials) *Network {
	n := &Network{
		Dial: new(net.Dialer).DialContext, id: id, cluster: cluster, credentials: credentials,
		services: map[string]func([]byte) ([]byte, error){}, idle: map[Target][]*conn{}, conns: map[*conn]Target{},
	}
	n.lifetime, n.stop = context.WithCancel(context.Background())
	return n
}

// Serve accepts other nodes' connections until Close.
func (n *Network) Serve(listener net.Listener) {
	context.AfterFunc(n.lifetime, func() { _ = listener.Close() })
	n.running.Go(func() {
		for n.lifetime.Err() == nil {
			if socket, err := listener.Accept(); err == nil {
				n.running.Go(func() { n.serve(socket) })
			} else {
				n.pause(50 * time.Millisecond) // out of descriptors, or closed
			}
		}
	})
}

func (n *Network) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-n.lifetime.Done():
	}
}

// Close ends every connection, and waits for their goroutines.
func (n *Network) Close() {
	n.stop()
	n.mu.Lock()
	for c := range n.conns {
		c.close()
	}
	n.mu.Unlock()
	n.running.Wait()
}

func (n *Network) track(c *conn, target Target) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.conns[c] = target; n.lifetime.Err() != nil {
		c.close()
	}
}

func (n *Network) drop(c *conn) {
	c.close()
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.conns, c)
}

// reset closes the connections made to a node that has stopped answering, so
// that nothing waits out TCP's retransmission backoff once it is back.
func (n *Network) reset(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c, target := range n.conns {
		if target.ID == id {
			c.close()
			delete(n.conns, c)
			delete(n.idle, target)
		}
	}
}

func (n *Network) serve(socket net.Conn) {
	c, err := handshake(socket, tls.Server, n.credentials.tls, time.Now().Add(dialTimeout))
	if err != nil {
		return
	}
	n.track(c, Target{})
	defer n.drop(c)
	var h hello
	_, payload, err := c.read()
	if err != nil || wire.Unpack(payload, &h) != nil {
		return
	}
	refusal := n.check(h)
	if h.To != "" && h.To != n.id && n.Sought != nil {
		n.Sought(Target{h.From, h.Address})
	}
	if c.answer(nil, refusal) != nil || refusal != nil {
		return
	}
	c.deadline(time.Time{})
	for err == nil {
		var kind frameKind
		switch kind, payload, err = c.read(); {
		case err != nil:
		case n.check(h) != nil: // a node with no log can change clusters
			return
		case kind == kindCall:
			err = c.answer(n.dispatch(payload, h.To != ""))
		case h.To == "":
			return
		default:
			err = n.streams(c, h.From, kind, payload)
		}
	}
}

func (n *Network) check(h hello) error {
	switch {
	case h.Version != protocolVersion || h.Group != 0:
		return fmt.Errorf("this node speaks cluster protocol %d, not %d", protocolVersion, h.Version)
	case h.To == "":
	case h.To != n.id:
		return fmt.Errorf("this node is %s, not %s", n.id, h.To)
	case h.Cluster != n.cluster() || h.Cluster == "":
		return fmt.Errorf("this node is not in cluster %s", h.Cluster)
	}
	return nil
}

func (n *Network) dial(ctx context.Context, target Target) (*conn, error) {
	if n.credentials == nil {
		return nil, errors.New("reaching another node needs SLUICE_CLUSTER_KEY")
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	defer context.AfterFunc(n.lifetime, cancel)()
	socket, err := n.Dial(ctx, "tcp", target.Address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	c, err := handshake(socket, tls.Client, n.credentials.tls, time.Time{})
	if err != nil {
		return nil, err
	}
	c.write(kindHello, wire.Pack(hello{Version: protocolVersion, Cluster: n.cluster(), From: n.id, To: target.ID, Address: n.Address}))
	if _, err := c.await(); err != nil {
		c.close()
		return nil, err
	}
	n.track(c, target)
	return c, nil
}

// maxIdle bounds the idle connections to one node. More are closed.
const maxIdle = 4

// exchange runs one request and its reply on an idle connection or a new one.
func (n *Network) exchange(ctx context.Context, target Target, deadline time.Time, run func(*conn) error) error {
	for {
		n.mu.Lock()
		var c *conn
		idle := n.idle[target]
		if len(idle) > 0 {
			c, n.idle[target] = idle[len(idle)-1], idle[:len(idle)-1]
		}
		n.mu.Unlock()
		reused := c != nil
		if !reused {
			var err error
			if c, err = n.dial(ctx, target); err != nil {
				return err
			}
		}
		c.deadline(deadline)
		err := run(c)
		if refusal := Refusal(""); err == nil || errors.As(err, &refusal) {
			n.keep(c, target)
			return err
		}
		// An idle connection may date from before the other node restarted.
		if n.drop(c); !reused || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}

func (n *Network) keep(c *conn, target Target) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.idle[target]) < maxIdle {
		n.idle[target] = append(n.idle[target], c)
	} else {
		c.close()
		delete(n.conns, c)
	}
}
