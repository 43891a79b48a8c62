package httpapi

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

func (s *Server) userRoutes() {
	s.route("GET /api/users", administrator, listUsers(func(*fsm.User) bool { return true }))
	s.route("GET /api/users/without-permissions", administrator, listUsers(func(u *fsm.User) bool { return len(u.Permissions) == 0 }))
	s.route("GET /api/users/{user}", administrator, getUser)
	s.route("PUT /api/users/{user}", administrator, putUser)
	s.route("DELETE /api/users/{user}", administrator, deleteUser)
	for _, path := range []string{"/api/permissions", "/api/users/{user}/permissions", "/api/vhosts/{vhost}/permissions"} {
		s.route("GET "+path, administrator, listPermissions)
	}
	s.route("GET /api/permissions/{vhost}/{user}", administrator, getPermission)
	s.route("PUT /api/permissions/{vhost}/{user}", administrator, putPermission)
	s.route("DELETE /api/permissions/{vhost}/{user}", administrator, deletePermission)
}

// changeAccess is put for a command that may take a right away. It answers once that holds on every node.
func (c *call) changeAccess(command fsm.Command) *queue.Error {
	reply, err := c.do(command)
	if err == nil {
		c.broker.SpreadAccess(c.r.Context())
		c.answerChange(reply)
	}
	return err
}

// UserJSON is a user. A PUT takes a password or its hash; with neither, it keeps the present one.
type UserJSON struct {
	Name             string  `json:"name,omitempty"`
	Password         *string `json:"password,omitempty"`
	PasswordHash     *string `json:"password_hash,omitempty"`
	HashingAlgorithm string  `json:"hashing_algorithm,omitempty"`
	Tags             Tags    `json:"tags"`
}

func describeUser(u *fsm.User) UserJSON {
	return UserJSON{Name: u.Name, PasswordHash: &u.PasswordHash, HashingAlgorithm: u.HashingAlgorithm, Tags: u.Tags}
}

func (u *UserJSON) command() (*fsm.PutUser, *queue.Error) {
	put := &fsm.PutUser{Name: u.Name, Tags: u.Tags, KeepPassword: u.Password == nil && u.PasswordHash == nil}
	switch password, hash := *cmp.Or(u.Password, new("")), *cmp.Or(u.PasswordHash, new("")); {
	case password != "" && hash != "":
		return nil, queue.PreconditionFailed.Errorf("user '%s' has both password and password_hash", u.Name)
	case password != "":
		put.PasswordHash, put.HashingAlgorithm = broker.HashPassword(password), broker.HashingAlgorithm
	case hash != "":
		put.PasswordHash, put.HashingAlgorithm = hash, cmp.Or(u.HashingAlgorithm, broker.GuessHashing(hash))
	}
	return put, nil
}

func listUsers(chosen func(*fsm.User) bool) func(*call) *queue.Error {
	return func(c *call) *queue.Error {
		return listRead(c, func(u *UserJSON) string { return u.Name }, func(m *fsm.Machine) (items []UserJSON, _ *queue.Error) {
			for user := range m.Users() {
				if chosen(user) {
					items = append(items, describeUser(user))
				}
			}
			return items, nil
		})
	}
}

// namedUser returns the user that the path names.
func (c *call) namedUser(m *fsm.Machine) (*fsm.User, *queue.Error) {
	if user := m.FindUser(c.name("user")); user != nil {
		return user, nil
	}
	return &fsm.User{}, queue.NotFound.Errorf("no user '%s'", c.name("user"))
}

func getUser(c *call) *queue.Error {
	return respondRead(c, func(m *fsm.Machine, _ int64) (UserJSON, *queue.Error) {
		user, err := c.namedUser(m)
		return describeUser(user), err
	})
}

func putUser(c *call) *queue.Error {
	var body UserJSON
	if err := decode(c, maxBodyBytes, &body); err != nil {
		return err
	}
	if body.Password == nil && body.PasswordHash == nil && body.Tags == nil {
		return queue.PreconditionFailed.Errorf("a user needs password, password_hash or tags")
	}
	body.Name = c.name("user")
	command, err := body.command()
	if err != nil {
		return err
	}
	command.KeepTags = body.Tags == nil
	return c.changeAccess(command)
}

func deleteUser(c *call) *queue.Error { return c.changeAccess(&fsm.DeleteUser{Name: c.name("user")}) }

// PermissionJSON is the patterns of the names that a user may use in a vhost.
type PermissionJSON struct {
	User      string `json:"user,omitempty"`
	Vhost     string `json:"vhost,omitempty"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

func (p *PermissionJSON) command() *fsm.SetPermission {
	return &fsm.SetPermission{Name: p.User, Permission: fsm.Permission{Vhost: p.Vhost, Configure: p.Configure, Write: p.Write, Read: p.Read}}
}

// permissions returns all, or those of the user and the vhost that the path names.
func (c *call) permissions(m *fsm.Machine) (items []PermissionJSON, err *queue.Error) {
	users := slices.Collect(m.Users())
	if c.name("user") != "" {
		var user *fsm.User
		user, err = c.namedUser(m)
		users = []*fsm.User{user}
	}
	for _, user := range users {
		for _, p := range user.Permissions {
			if p.Vhost == cmp.Or(c.name("vhost"), p.Vhost) {
				items = append(items, PermissionJSON{user.Name, p.Vhost, p.Configure, p.Write, p.Read})
			}
		}
	}
	return items, err
}

func listPermissions(c *call) *queue.Error {
	return listRead(c, func(p *PermissionJSON) string { return p.User }, c.permissions)
}

func getPermission(c *call) *queue.Error {
	return respondRead(c, func(m *fsm.Machine, _ int64) (PermissionJSON, *queue.Error) {
		items, err := c.permissions(m)
		if len(items) == 0 {
			return PermissionJSON{}, cmp.Or(err, queue.NotFound.Errorf("user '%s' has no permission in vhost '%s'", c.name("user"), c.name("vhost")))
		}
		return items[0], nil
	})
}

func putPermission(c *call) *queue.Error {
	var body struct{ Configure, Write, Read *string }
	if err := decode(c, maxBodyBytes, &body); err != nil {
		return err
	}
	if body.Configure == nil || body.Write == nil || body.Read == nil {
		return queue.PreconditionFailed.Errorf("a permission needs configure, write and read")
	}
	command := (&PermissionJSON{c.name("user"), c.name("vhost"), *body.Configure, *body.Write, *body.Read}).command()
	if command.Name != broker.Guest {
		return c.changeAccess(command)
	}
	// Scripts written for RabbitMQ give guest, in each new vhost, what it has here anyway.
	err := c.read(func(m *fsm.Machine, _ int64) *queue.Error {
		if !m.Development() || command.Permission != fsm.FullPermission(c.name("vhost")) {
			return queue.PreconditionFailed.Errorf("user '%s' is never stored: it may do everything in development, and nothing otherwise", broker.Guest)
		}
		return nil
	})
	return c.noContent(err)
}

func deletePermission(c *call) *queue.Error {
	return c.changeAccess(&fsm.SetPermission{Name: c.name("user"), Permission: fsm.Permission{Vhost: c.name("vhost")}, Clear: true})
}
