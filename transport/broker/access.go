package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"time"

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

var errLogin = queue.AccessRefused.Errorf("Login was refused: the user name or the password is wrong")

// Login checks a password.
func (b *Broker) Login(ctx context.Context, name, password string) (Identity, *queue.Error) {
	return b.login(ctx, name, func(user *fsm.User) bool { return b.passwords.verify(ctx, user, password) })
}

// LoginVerified logs in a user whom the transport has identified, by a client certificate.
func (b *Broker) LoginVerified(ctx context.Context, name string) (Identity, *queue.Error) {
	return b.login(ctx, name, func(user *fsm.User) bool { return user != nil && user != guestUser })
}

func (b *Broker) login(ctx context.Context, name string, accepts func(*fsm.User) bool) (Identity, *queue.Error) {
	id := Identity{Name: name, broker: b}
	for deadline := time.Now().Add(sessionWait); !b.Prepared(); time.Sleep(5 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return id, queue.ConnectionForced.Errorf("node %s is not ready: %s", b.node.Name(), b.WhyNotReady())
		}
	}
	// A node that has served before can go by what it knew then, which lets an
	// operator look at it while it has no majority.
	if b.access.Load().users == nil {
		if _, err := b.awaitSession(ctx); err != nil {
			return id, err
		}
	}
	user := b.access.Load().users[name]
	if tried := user; !accepts(tried) {
		// The user may have been put through another node a moment ago.
		if s := b.node.Session(); s != nil && b.catchUp(ctx, s) == nil {
			user = b.access.Load().users[name]
		}
		if user == tried || !accepts(user) {
			return Identity{}, b.refuseLogin(ctx)
		}
	}
	id.since = user.Since
	return id, nil
}

// refuseLogin does not blame a password that there was no time to check: clients
// take that refusal as final, and would not come back to a node that is only busy.
func (b *Broker) refuseLogin(ctx context.Context) *queue.Error {
	if ctx.Err() != nil {
		return queue.ConnectionForced.Errorf("node %s could not check the login in time; try again", b.node.Name())
	}
	return errLogin
}

// LoginPlain checks the response of SASL's PLAIN mechanism (RFC 4616).
func (b *Broker) LoginPlain(ctx context.Context, response []byte) (Identity, *queue.Error) {
	parts := strings.SplitN(string(response), "\x00", 3)
	if len(parts) != 3 {
		return Identity{}, errLogin
	}
	return b.Login(ctx, parts[1], parts[2])
}

// CertifiedName returns the common name in a client's verified certificate, or "".
func CertifiedName(state tls.ConnectionState) string {
	if len(state.VerifiedChains) == 0 {
		return ""
	}
	return state.VerifiedChains[0][0].Subject.CommonName
}
