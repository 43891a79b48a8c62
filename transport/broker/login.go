package broker

import (
	"context"
	"crypto/tls"
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

var errLogin = queue.AccessRefused.Errorf("Login was refused: the user name or the password is wrong")

// Login checks the password of a client at a remote address.
func (b *Broker) Login(ctx context.Context, remote, name, password string) (Identity, *queue.Error) {
	return b.login(ctx, name, func(user *fsm.User) bool { return b.passwords.verify(ctx, user, credentials{remote, name, password}) })
}

// LoginVerified logs in a user whom the transport has identified, by a client certificate.
func (b *Broker) LoginVerified(ctx context.Context, name string) (Identity, *queue.Error) {
	return b.login(ctx, name, func(user *fsm.User) bool { return user != nil && user != guestUser })
}

func (b *Broker) login(ctx context.Context, name string, accepts func(*fsm.User) bool) (Identity, *queue.Error) {
	id := Identity{Name: name, broker: b}
	// A node that has served before can go by what it knew then, which lets an
	// operator look at it while it has no majority.
	if err := b.awaitReady(ctx, func() bool { return b.isPrepared() && (b.access.Load().users != nil || b.node.Session() != nil) }); err != nil {
		return id, err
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
func (b *Broker) LoginPlain(ctx context.Context, remote string, response []byte) (Identity, *queue.Error) {
	parts := strings.SplitN(string(response), "\x00", 3)
	if len(parts) != 3 {
		return Identity{}, errLogin
	}
	return b.Login(ctx, remote, parts[1], parts[2])
}

// CertifiedName returns the common name in a client's verified certificate, or "".
func CertifiedName(state tls.ConnectionState) string {
	if len(state.VerifiedChains) == 0 {
		return ""
	}
	return state.VerifiedChains[0][0].Subject.CommonName
}
