package broker

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// Guest is the user for development, whose password is its name. It is never stored.
const Guest = "guest"

// AdministratorTag marks the users who may do anything to the cluster.
const AdministratorTag = fsm.AdministratorTag

var guestUser = &fsm.User{Name: Guest, Tags: []string{AdministratorTag}}

// access is the part of the state that says what clients may do. It is
// replaced whole, so it can be read without the machine's lock.
type access struct {
	version uint64
	users   map[string]*fsm.User
	vhosts  map[string]bool
	// clusterName is empty until one is set.
	clusterName string
	// blocked says why publishers must wait, or is empty.
	blocked string
	// superseded is closed when it is replaced.
	superseded chan struct{}
}

// accessChanged needs the broker's lock.
func (b *Broker) accessChanged(m *fsm.Machine) {
	a := &access{version: m.AccessVersion, users: map[string]*fsm.User{}, vhosts: map[string]bool{}, superseded: make(chan struct{})}
	for user := range m.Users() {
		a.users[user.Name] = user
	}
	for v := range m.Vhosts() {
		a.vhosts[v.Name] = true
	}
	if a.clusterName = m.ClusterName; m.Development() {
		a.users[Guest] = guestUser
	}
	for member := range m.Members() {
		if member.DiskLow {
			a.blocked = fmt.Sprintf("low on disk on node %s", member.Name)
		}
	}
	close(b.access.Swap(a).superseded)
	// Not through Run, which a client that has stopped reading holds up.
	for _, c := range b.connections {
		if c.caller.Connection != 0 {
			c.expelIfBarred()
		}
	}
}

// reviewAll needs the broker's lock. It comes after the entry's effects, so that
// a request which deletes its own user still has its answer.
func (b *Broker) reviewAll() {
	for _, c := range b.connections {
		c.Post(c.reviewAccess)
	}
}

// Blocked says why publishers are blocked, or is empty.
func (b *Broker) Blocked() string { return b.access.Load().blocked }

// refuseIfBlocked is for the publishes that cannot wait.
func (b *Broker) refuseIfBlocked() *queue.Error {
	if reason := b.Blocked(); reason != "" {
		return queue.ResourceError.Errorf("publishers are blocked: the cluster is %s", reason)
	}
	return nil
}

// ClusterName returns the name that people know the cluster by.
func (b *Broker) ClusterName() string {
	return cmp.Or(b.access.Load().clusterName, "sluice@"+b.node.ClusterID())
}

var accessService = peer.Service[uint64, struct{}]("broker.access")

// SpreadAccess returns once every node that answers knows all that this one does
// of users and permissions, so that what was revoked works on none of them.
func (b *Broker) SpreadAccess(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	cluster.AskAll(ctx, b.node, accessService, b.access.Load().version)
}

func (b *Broker) awaitAccess(version uint64) (struct{}, error) {
	timeout := time.After(reportTimeout)
	for a := b.access.Load(); a.version < version; a = b.access.Load() {
		select {
		case <-a.superseded:
		case <-timeout:
			return struct{}{}, context.DeadlineExceeded
		}
	}
	return struct{}{}, nil
}
