package broker

import (
	"cmp"
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
)

// CheckDefinition checks the arguments and names of a queue, exchange or binding.
func (o *Options) CheckDefinition(arguments field.Table, names ...string) *queue.Error {
	for _, name := range names {
		if len(name) > wire.MaxShort || !utf8.ValidString(name) {
			return queue.PreconditionFailed.Errorf("the name %.40q must be UTF-8 of at most %d bytes", name, wire.MaxShort)
		}
	}
	if int64(len(arguments)) > o.Limits.MaxHeaderSize {
		return queue.PreconditionFailed.Errorf("the arguments take %d bytes, and max-header-size is %d", len(arguments), o.Limits.MaxHeaderSize)
	}
	if err := arguments.Validate(o.Limits.MaxTableNesting); err != nil {
		return queue.SyntaxError.Errorf("invalid arguments: %v", err)
	}
	return nil
}

// CheckSetting refuses a user, permission, vhost or policy that no cluster may have.
func (o *Options) CheckSetting(vhost string, command fsm.Command) *queue.Error {
	switch c := command.(type) {
	case *fsm.PutUser:
		return cmp.Or(o.checkName("user", c.Name), checkUser(c))
	case *fsm.PutVhost:
		return o.checkName("vhost", c.Name)
	case *fsm.NameCluster:
		return o.checkName("cluster", c.Name)
	case *fsm.PutPolicy:
		if err := cmp.Or(o.checkName("policy", c.Name), o.CheckDefinition(c.Definition)); err != nil {
			return err
		}
		return c.Check(vhost)
	case *fsm.SetPermission:
		for _, right := range []Right{Configure, Write, Read} {
			if _, err := CompilePattern(right.pattern(&c.Permission)); err != nil {
				return queue.PreconditionFailed.Errorf("the %s permission of user '%s' in vhost '%s': %v", right, c.Name, c.Permission.Vhost, err)
			}
		}
	}
	return nil
}

func (o *Options) checkName(kind, name string) *queue.Error {
	if name == "" {
		return queue.PreconditionFailed.Errorf("a %s needs a name", kind)
	}
	return o.CheckDefinition(nil, name)
}

func checkUser(u *fsm.PutUser) *queue.Error {
	hash, err := base64.StdEncoding.DecodeString(u.PasswordHash)
	switch size := hashSize(u.HashingAlgorithm); {
	case u.Name == Guest:
		return queue.PreconditionFailed.Errorf("user '%s' is for development, and is never stored", Guest)
	case strings.Contains(u.Name, "/"):
		return queue.PreconditionFailed.Errorf("the name of user '%s' has a '/', so another user would own its %s queues", u.Name, fsm.SubjectPrefix)
	case u.PasswordHash == "":
	case size == 0:
		return queue.PreconditionFailed.Errorf("user '%s' has the hashing_algorithm '%s', which is not supported", u.Name, u.HashingAlgorithm)
	case err != nil || len(hash) != size:
		return queue.PreconditionFailed.Errorf("the password_hash of user '%s' is not %d bytes in base64, as %s gives", u.Name, size, u.HashingAlgorithm)
	}
	return nil
}
