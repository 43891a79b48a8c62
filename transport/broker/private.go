package broker

import (
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

// privateTo returns the user whose subject or session queue has this name.
func privateTo(name string) (user string, private bool) {
	rest, private := strings.CutPrefix(name, fsm.SubjectPrefix)
	user, _, _ = strings.Cut(rest, "/")
	return user, private
}

// owns keeps a user's subject and session queues from other users.
func (id Identity) owns(name string) bool {
	user, private := privateTo(name)
	return !private || user == id.Name || id.Administrator()
}

// SeesQueue reports whether the user may know of a queue, in a vhost that it may look at.
func (id Identity) SeesQueue(name string) bool { return id.owns(name) && !IsReplyQueue(name) }

// IsPublicQueue reports whether every user who may look at its vhost sees the queue.
func IsPublicQueue(name string) bool {
	_, private := privateTo(name)
	return !private && !IsReplyQueue(name)
}

// refuseHeirs lets only an administrator put users, and none who would come into
// what an earlier one of that name has left.
//
// A queue knows its user only by name, and its messages are not the broker's to
// drop, so an administrator has to decide.
func (r *Request) refuseHeirs(users ...fsm.PutUser) (refusal *queue.Error) {
	if err := r.Identity.Administer(); err != nil || len(users) == 0 {
		return err
	}
	if err := r.Read(func(m *fsm.Machine, _ int64) {
		created := map[string]bool{}
		for _, user := range users {
			if m.FindUser(user.Name) == nil {
				created[user.Name] = true
			}
		}
		if len(created) > 0 {
			refusal = findInheritance(m, created)
		}
	}); err != nil {
		return err
	}
	return refusal
}

func findInheritance(m *fsm.Machine, users map[string]bool) *queue.Error {
	for v := range m.Vhosts() {
		for q := range v.Queues() {
			user, private := privateTo(q.Name)
			if !private {
				user = q.Owner.User
			}
			if users[user] && !blank(q) {
				return queue.PreconditionFailed.Errorf("a new user '%s' would get %s, with the messages, bindings or dead-letter exchange that it has from before: delete that queue first", user, q)
			}
		}
	}
	return nil
}

// blank reports whether a queue neither shows its user anything, nor passes the user's messages on.
func blank(q *fsm.Queue) bool {
	for range q.Bindings() {
		return false
	}
	return q.Live.Count == 0 && q.Arguments.Get("x-dead-letter-exchange").Kind == field.Missing
}
