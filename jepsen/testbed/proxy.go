package testbed

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// proxies is a Network of TCP proxies. Each node advertises its own, which
// learns from a connection's first line who is dialling.
type proxies struct {
	t          rig.T
	mu         sync.Mutex
	changed    sync.Cond
	conditions map[Link]Condition
	met        int
}

func newProxies(t rig.T) *proxies {
	p := &proxies{t: t}
	p.changed.L = &p.mu
	t.Cleanup(func() { p.Set(nil) })
	return p
}

func dialProxy(ctx context.Context, from, network, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		_, _ = fmt.Fprintln(socket, from) // a failure shows at the next write
	}
	return socket, err
}

func (p *proxies) Set(conditions map[Link]Condition) (met int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	met, p.met, p.conditions = p.met, 0, conditions
	p.changed.Broadcast()
	return met
}

func (p *proxies) attach(n *rig.Node) {
	listener, err := net.Listen("tcp", n.Spare[1])
	rig.Must(p.t, err)
	p.t.Cleanup(func() { _ = listener.Close() })
	n.Flags = append(n.Flags, "--advertise-cluster-addr", n.Spare[1])
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(caller.(*net.TCPConn), n)
		}
	}()
}

func (p *proxies) serve(caller *net.TCPConn, n *rig.Node) {
	defer func() { _ = caller.Close() }()
	requests := bufio.NewReader(caller)
	from, err := requests.ReadString('\n')
	if err != nil {
		return
	}
	socket, err := net.Dial("tcp", n.Cluster)
	if err != nil {
		return
	}
	link, callee := Link{strings.TrimSpace(from), n.Name}, socket.(*net.TCPConn)
	hangUp := func(reset bool) {
		for _, side := range []*net.TCPConn{caller, callee} {
			if reset {
				_ = side.SetLinger(0)
			}
			_ = side.Close()
		}
	}
	go func() { hangUp(p.pump(link, true, caller, callee)) }()
	hangUp(p.pump(link, false, callee, requests))
}

// retransmission is the least that Linux waits before it sends a lost segment again.
const retransmission = 200 * time.Millisecond

// pump carries one direction of a connection, and its end, which is held up as
// data is. It reports whether the connection is to be reset.
func (p *proxies) pump(link Link, answers bool, to io.Writer, from io.Reader) (reset bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, readErr := from.Read(buffer)
		switch p.await(link, answers) {
		case Slow:
			time.Sleep(rand.N(60 * time.Millisecond))
		case Lossy:
			if rand.N(8) == 0 {
				time.Sleep(retransmission)
			}
		case Resetting:
			if rand.N(12) == 0 {
				_, _ = to.Write(buffer[:rand.N(n+1)])
				return true
			}
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return false
		}
	}
}

// await returns the link's condition once that lets data pass.
func (p *proxies) await(link Link, answers bool) Condition {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		condition := p.conditions[link]
		if condition != 0 {
			p.met++
		}
		if condition != Cut && (condition != Mute || !answers) {
			return condition
		}
		p.changed.Wait()
	}
}
