package fsm

import (
	"cmp"
	"iter"
	"slices"

	"github.com/sluicemq/sluice/queue"
)

// A User may log in. A change replaces the User, so one that has been read can
// be kept and shared.
type User struct {
	Name string
	// Since is the entry that created the user, which tells it from an earlier one of its name.
	Since uint64 `codec:",omitempty"`
	// PasswordHash is empty for a user who cannot log in by password.
	PasswordHash     string   `codec:",omitempty"`
	HashingAlgorithm string   `codec:",omitempty"`
	Tags             []string `codec:",omitempty"`
	// Permissions is sorted by vhost.
	Permissions []Permission `codec:",omitempty"`
}

// A Permission holds the patterns of the names that a user may use in a vhost.
type Permission struct {
	Vhost                  string
	Configure, Write, Read string
}

// FullPermission allows everything in a vhost.
func FullPermission(vhost string) Permission { return Permission{vhost, ".*", ".*", ".*"} }

// AdministratorTag marks the users who may do anything to the cluster.
const AdministratorTag = "administrator"

// keepAdministrator refuses to let the last administrator go, unless guest can
// stand in: nobody could then make another.
func (m *Machine) keepAdministrator(leaving *User) *queue.Error {
	if !slices.Contains(leaving.Tags, AdministratorTag) || m.Development() {
		return nil
	}
	for _, user := range m.users {
		if user != leaving && slices.Contains(user.Tags, AdministratorTag) {
			return nil
		}
	}
	return queue.PreconditionFailed.Errorf("user '%s' is the last administrator: make another first", leaving.Name)
}

func (u *User) findPermission(vhost string) (int, bool) {
	return slices.BinarySearchFunc(u.Permissions, vhost, func(p Permission, vhost string) int { return cmp.Compare(p.Vhost, vhost) })
}

// Permission returns the user's permission in a vhost.
func (u *User) Permission(vhost string) (Permission, bool) {
	if i, found := u.findPermission(vhost); found {
		return u.Permissions[i], true
	}
	return Permission{}, false
}

// FindUser returns the named user, or nil.
func (m *Machine) FindUser(name string) *User { return m.users[name] }

// Users yields the users by name.
func (m *Machine) Users() iter.Seq[*User] { return inOrder(m.users) }

func missingUser(name string) *queue.Error { return queue.NotFound.Errorf("no user '%s'", name) }

// PutUser creates a user, or changes one's password and tags. Its reply has Created.
type PutUser struct {
	Name, PasswordHash, HashingAlgorithm string
	Tags                                 []string
	// KeepPassword and KeepTags leave those of an existing user as they are.
	KeepPassword, KeepTags bool `codec:",omitempty"`
}

func (p *PutUser) apply(c *call) *queue.Error {
	user := &User{Name: p.Name, Since: c.Index, PasswordHash: p.PasswordHash, HashingAlgorithm: p.HashingAlgorithm, Tags: p.Tags}
	old := c.users[p.Name]
	if old != nil {
		if p.KeepTags {
			user.Tags = old.Tags
		}
		if err := c.keepAdministrator(old); err != nil && !slices.Contains(user.Tags, AdministratorTag) {
			return err
		}
		user.Since, user.Permissions = old.Since, old.Permissions
		if p.KeepPassword {
			user.PasswordHash, user.HashingAlgorithm = old.PasswordHash, old.HashingAlgorithm
		}
	}
	c.users[p.Name], c.Seeded, c.reply.Created = user, true, old == nil
	c.accessChanged()
	return nil
}

// DeleteUser deletes a user.
type DeleteUser struct{ Name string }

func (d *DeleteUser) apply(c *call) *queue.Error {
	if c.users[d.Name] == nil {
		return missingUser(d.Name)
	}
	if err := c.keepAdministrator(c.users[d.Name]); err != nil {
		return err
	}
	delete(c.users, d.Name)
	c.accessChanged()
	return nil
}

// SetPermission sets or clears a user's permission in one vhost. Its reply has Created.
type SetPermission struct {
	Name       string
	Permission Permission
	Clear      bool `codec:",omitempty"`
}

func (s *SetPermission) apply(c *call) *queue.Error {
	if c.users[s.Name] == nil {
		return missingUser(s.Name)
	}
	if _, err := c.Machine.Vhost(s.Permission.Vhost); err != nil {
		return err
	}
	user := *c.users[s.Name]
	user.Permissions = slices.Clone(user.Permissions)
	i, found := user.findPermission(s.Permission.Vhost)
	switch {
	case found:
		user.Permissions = slices.Delete(user.Permissions, i, i+1)
	case s.Clear:
		return queue.NotFound.Errorf("user '%s' has no permission in vhost '%s'", s.Name, s.Permission.Vhost)
	}
	if !s.Clear {
		user.Permissions = slices.Insert(user.Permissions, i, s.Permission)
	}
	c.users[s.Name], c.reply.Created = &user, !found
	c.accessChanged()
	return nil
}
