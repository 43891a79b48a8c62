package broker

import (
	"slices"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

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

// Administer checks that the user is an administrator.
func (id Identity) Administer() *queue.Error {
	if id.Administrator() {
		return nil
	}
	return queue.AccessRefused.Errorf("user '%s' is not an administrator", id.Name)
}
