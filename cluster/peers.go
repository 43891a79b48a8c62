package cluster

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/peer"
)

// A Peer is a node in Raft's configuration, which may be this one.
type Peer struct {
	ID, Name string
	// Address is where it last said that it could be reached.
	Address string
	Voter   bool
}

// Raft's address for a node holds its name too, so the configuration alone
// says who the members are, and two nodes can swap addresses.
func (p Peer) raftAddress() raft.ServerAddress { return raft.ServerAddress(p.Name + "@" + p.Address) }

func peerOf(server raft.Server) Peer {
	at := strings.LastIndexByte(string(server.Address), '@')
	return Peer{string(server.ID), string(server.Address[:max(at, 0)]), string(server.Address[at+1:]), server.Suffrage == raft.Voter}
}

func (n *Node) self() Peer {
	return Peer{ID: n.id, Name: n.config.Name, Address: n.config.AdvertiseCluster}
}

// servers returns the latest configuration, which is read without Raft's main loop.
func (n *Node) servers() []raft.Server {
	if r := n.raft(); r != nil {
		return r.GetConfiguration().Configuration().Servers
	}
	return nil
}

// Peers returns the cluster's nodes by name.
func (n *Node) Peers() (peers []Peer) {
	for _, server := range n.servers() {
		peers = append(peers, peerOf(server))
	}
	slices.SortFunc(peers, func(a, b Peer) int { return strings.Compare(a.Name, b.Name) })
	return peers
}

func (n *Node) peer(id string) (Peer, bool) {
	for _, server := range n.servers() {
		if string(server.ID) == id {
			return peerOf(server), true
		}
	}
	return Peer{}, false
}

func (n *Node) voters() (count int) {
	for _, server := range n.servers() {
		if server.Suffrage == raft.Voter {
			count++
		}
	}
	return count
}

// The directory holds the addresses that nodes have given since this one
// started. They outrank the configuration's, which cannot change while the
// nodes, having all moved, have no leader.
type directory struct {
	mu        sync.Mutex
	addresses map[string]string
}

func (d *directory) put(id, address string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.addresses == nil {
		d.addresses = map[string]string{}
	}
	d.addresses[id] = address
}

// Locate returns where the node with a Raft identity is now.
func (n *Node) Locate(id string) peer.Target {
	n.directory.mu.Lock()
	address := n.directory.addresses[id]
	n.directory.mu.Unlock()
	if address == "" {
		p, _ := n.peer(id)
		address = p.Address
	}
	return peer.Target{ID: id, Address: address}
}

// An Answer is one node's reply to AskAll.
type Answer[T any] struct {
	Peer  Peer
	Value T
	Err   error
}

// AskAll asks every node at once, this one too, and returns the answers by name.
func AskAll[Request, Response any](ctx context.Context, n *Node, service peer.Service[Request, Response], request Request) []Answer[Response] {
	peers := n.Peers()
	answers := make([]Answer[Response], len(peers))
	var asking sync.WaitGroup
	for i, p := range peers {
		asking.Go(func() {
			answers[i].Peer = p
			answers[i].Value, answers[i].Err = service.Call(ctx, n.network, n.Locate(p.ID), request)
		})
	}
	asking.Wait()
	return answers
}
