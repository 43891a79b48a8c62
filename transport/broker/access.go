package broker

import (
	"cmp"
	"fmt"
	"slices"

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

// ClusterName returns the name that people know the cluster by.
func (b *Broker) ClusterName() string {
	return cmp.Or(b.access.Load().clusterName, "sluice@"+b.node.ClusterID())
}

// An Identity is a user who has logged in. What it may do follows the user's
// permissions as they change.
type Identity struct {
	Name   string
	broker *Broker
	since  uint64
	// internal is set for the node itself, which may do what guest may.
	internal bool
}

func (id Identity) user() *fsm.User {
	if id.internal {
		return guestUser
	}
	if user := id.broker.access.Load().users[id.Name]; user != nil && user.Since == id.since {
		return user
	}
	return nil
}

// Tags returns the user's tags.
func (id Identity) Tags() []string {
	if user := id.user(); user != nil {
		return user.Tags
	}
	return nil
}

// Administrator reports whether the user is one.
func (id Identity) Administrator() bool { return slices.Contains(id.Tags(), AdministratorTag) }

// Permission returns the user's permission in a vhost that exists.
func (id Identity) Permission(vhost string) (fsm.Permission, bool) {
	switch user := id.user(); {
	case user == nil || !id.broker.access.Load().vhosts[vhost]:
		return fsm.Permission{}, false
	case user == guestUser:
		return fsm.FullPermission(vhost), true
	default:
		return user.Permission(vhost)
	}
}

// Enter checks that the user may use a vhost.
func (id Identity) Enter(vhost string) *queue.Error {
	if _, ok := id.Permission(vhost); ok {
		return nil
	}
	if !id.broker.access.Load().vhosts[vhost] {
		return queue.NotAllowed.Errorf("vhost %s not found", vhost)
	}
	return queue.NotAllowed.Errorf("access to vhost '%s' refused for user '%s'", vhost, id.Name)
}
