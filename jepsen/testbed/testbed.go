// Package testbed is a cluster whose network, disks and clocks can be made to
// fail. Each has a form that needs no privilege, and the first two have one in
// which the kernel does it, for root on Linux.
package testbed

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
)

// Options says what to build.
type Options struct {
	Size int
	// Binary is a build of the suite, whose serve command runs the nodes.
	Binary string
	// Logs is the directory for the nodes' output.
	Logs        string
	SegmentSize int
	// Root chooses namespaces and mounts, which are tmpfs if Tmpfs is set and
	// otherwise ext4 on loop devices. The process must be in a sandbox.
	Root, Tmpfs bool
}

// A Bed is the cluster. Only Members may be called from several goroutines.
type Bed struct {
	Network Network
	Disks   Disks

	t        rig.T
	options  Options
	cluster  *rig.Cluster
	controls map[*rig.Node]*control

	mu      sync.Mutex
	members []*rig.Node
}

// New returns a bed whose nodes have not been started.
func New(t rig.T, options Options) *Bed {
	b := &Bed{t: t, options: options, cluster: rig.New(t, 0), controls: map[*rig.Node]*control{}}
	if options.Root {
		b.Network, b.Disks = newNamespaces(t), &mounts{t: t, tmpfs: options.Tmpfs, of: map[*rig.Node]*mount{}}
	} else {
		b.Network, b.Disks = newProxies(t), simulatedDisks{b}
	}
	for range options.Size {
		b.Add().Expect = options.Size
	}
	return b
}

// DiskFreeLimit is the nodes' disk-free-limit.
const DiskFreeLimit = 16 << 20

// Add makes a new member, and does not start it.
func (b *Bed) Add() *rig.Node {
	n := b.cluster.Add(rig.Flags("--disk-free-limit", fmt.Sprint(DiskFreeLimit)))
	if b.options.Root { // guest is only for loopback
		rig.Admin("admin", "a-password-for-the-fault-suite")(n)
	}
	n.Binary, n.LogPath = b.options.Binary, filepath.Join(b.options.Logs, n.Name+".log")
	b.Network.attach(n)
	b.Disks.attach(n)
	c := &control{path: filepath.Join(b.t.TempDir(), "control.json")}
	c.settings = settings{Address: n.Spare[0], SegmentSize: b.options.SegmentSize, Simulated: !b.options.Root}
	n.Env, b.controls[n] = append(n.Env, controlVariable+"="+c.path), c
	b.change(n, func(*settings) {})
	b.t.Cleanup(n.Kill) // before its disk and its network go
	b.mu.Lock()
	defer b.mu.Unlock()
	b.members = append(b.members, n)
	return n
}

// Forget kills a node, and stops counting it as a member.
func (b *Bed) Forget(n *rig.Node) {
	n.Kill()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.members = slices.DeleteFunc(b.members, func(member *rig.Node) bool { return member == n })
}

// Members returns the nodes that should be in the cluster.
func (b *Bed) Members() []*rig.Node {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.members)
}

// SetClock puts a node's wall clock off by an offset, across restarts too.
func (b *Bed) SetClock(n *rig.Node, offset time.Duration) {
	b.change(n, func(s *settings) { s.ClockOffset = offset })
}

// ClockReads returns how often a node's process has read a wall clock that was off.
func (b *Bed) ClockReads(n *rig.Node) int { return b.change(n, func(*settings) {}).ClockReads }

// Wipe empties a stopped node's data directory.
func (b *Bed) Wipe(n *rig.Node) { rig.Must(b.t, os.RemoveAll(n.DataDir)) }

// Status returns the cluster as a node sees it.
func Status(ctx context.Context, n *rig.Node) (status httpapi.ClusterJSON, err error) {
	err = Ask(ctx, n, http.MethodGet, "/api/cluster", &status)
	return status, err
}

// askTimeout is how long a node may take to answer the suite's own questions.
const askTimeout = 5 * time.Second

// Ask makes a request that must succeed, and decodes its answer unless reply is nil.
func Ask(ctx context.Context, n *rig.Node, method, path string, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if err := n.Call(ctx, method, path, nil, reply); err != nil {
		return fmt.Errorf("%s: %w", n.Name, err)
	}
	return nil
}
