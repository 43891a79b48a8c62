package cluster

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/queue/wire"
)

const (
	// seedInterval is how often the join addresses are tried while a node is missing.
	seedInterval = 500 * time.Millisecond
	// gossipInterval is slow, because nothing urgent travels by gossip.
	gossipInterval = 2 * time.Second
)

// gossip finds other nodes' cluster addresses. It decides nothing: what a node
// is, and whether it is alive, is asked of the node itself.
type gossip struct {
	node *Node
	key  []byte
	list *memberlist.Memberlist
	// seeded is set once each join address has been tried.
	seeded atomic.Bool

	mu    sync.Mutex
	found map[string]peer.Target // by gossip name
}

func (g *gossip) start() error {
	n := g.node
	bind, err := net.ResolveTCPAddr("tcp", n.config.GossipAddress)
	if err != nil {
		return fmt.Errorf("gossip-addr: %w", err)
	}
	advertise, err := n.advertisedGossip(bind)
	if err != nil {
		return fmt.Errorf("advertise-gossip-addr: %w", err)
	}
	settings := memberlist.DefaultLANConfig()
	// A name of its own for each run, so that a node back at a new address conflicts with nothing.
	settings.Name = n.id + "-" + rand.Text()[:8]
	if settings.BindPort = bind.Port; bind.IP != nil {
		settings.BindAddr = bind.IP.String()
	}
	settings.AdvertiseAddr, settings.AdvertisePort = advertise.IP.String(), advertise.Port
	settings.SecretKey, settings.Delegate, settings.Events = g.key, g, g
	settings.TCPTimeout, settings.GossipInterval = 2*time.Second, gossipInterval
	settings.ProbeInterval = gossipInterval
	settings.Logger = slog.NewLogLogger(n.log.Handler(), slog.LevelDebug)
	g.found = map[string]peer.Target{}
	if g.list, err = memberlist.Create(settings); err != nil {
		return fmt.Errorf("listen on gossip-addr: %w", err)
	}
	n.log.Info("looking for other nodes", "advertised", g.list.LocalNode().Address())
	n.running.Go(func() { n.every(seedInterval, nil, g.seed) })
	return nil
}

func (g *gossip) seed() {
	n := g.node
	if !g.seeded.Load() || n.Leader() == "" || len(g.targets())+1 < len(n.servers()) {
		var joining sync.WaitGroup
		for _, address := range n.config.Join {
			joining.Go(func() { _, _ = g.list.Join([]string{address}) }) // it may not be up yet
		}
		joining.Wait()
	}
	if !g.seeded.Swap(true) {
		peer.Signal(n.membershipChanged)
	}
}

func (g *gossip) close() {
	if g.list != nil {
		_ = g.list.Shutdown()
	}
}

// targets returns the other nodes that gossip holds to be alive.
func (g *gossip) targets() map[peer.Target]bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	targets := map[peer.Target]bool{}
	for _, target := range g.found {
		targets[target] = true
	}
	return targets
}

// NodeMeta stays far below memberlist's limit: an address is at most 255 bytes.
func (g *gossip) NodeMeta(int) []byte {
	return wire.AppendShort(wire.AppendShort(nil, g.node.id), g.node.config.AdvertiseCluster)
}

func (g *gossip) NotifyJoin(member *memberlist.Node) {
	r := wire.NewReader(member.Meta)
	target := peer.Target{ID: string(r.Short()), Address: string(r.Short())}
	if r.Err() != nil || target.ID == g.node.id {
		return
	}
	g.mu.Lock()
	g.found[member.Name] = target
	g.mu.Unlock()
	peer.Signal(g.node.membershipChanged)
}

func (g *gossip) NotifyLeave(member *memberlist.Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.found, member.Name)
}

func (*gossip) NotifyUpdate(*memberlist.Node)   {}
func (*gossip) NotifyMsg([]byte)                {}
func (*gossip) GetBroadcasts(int, int) [][]byte { return nil }
func (*gossip) LocalState(bool) []byte          { return nil }
func (*gossip) MergeRemoteState([]byte, bool)   {}
