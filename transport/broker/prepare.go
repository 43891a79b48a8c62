package broker

import (
	"cmp"
	"crypto/rand"
	"strings"
	"time"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// prepare completes a command, and checks all that needs no replicated state.
func (c *Connection) prepare(command fsm.Command) *queue.Error {
	b := c.broker
	var err *queue.Error
	switch command := command.(type) {
	case *fsm.DeclareQueue:
		switch {
		case command.Passive:
		case command.Name == "":
			command.Name = fsm.ReservedPrefix + "gen-" + rand.Text()
		case strings.HasPrefix(command.Name, fsm.ReservedPrefix) && !c.reclaims(command):
			err = queue.AccessRefused.Errorf("queue name '%s' contains reserved prefix '%s*'", command.Name, fsm.ReservedPrefix)
		}
		err = cmp.Or(err, b.CheckDefinition(command.Arguments, command.Name))
	case *fsm.DeclareExchange:
		command.Distributor = b.DefaultDistributor
		err = b.CheckDefinition(command.Arguments, command.Name)
	case *fsm.Bind:
		err = b.CheckDefinition(command.Arguments, command.Source, command.Destination, command.Key)
	case *fsm.Unbind:
		err = b.CheckDefinition(command.Arguments)
	default:
		err = b.CheckSetting(c.Vhost(), command)
	}
	if err = cmp.Or(err, c.Identity.authorize(c.Vhost(), command)); err != nil {
		return err
	}
	if declare, ok := command.(*fsm.DeclareQueue); ok && declare.Exclusive {
		c.awaitOwner(declare.Name)
	}
	return nil
}

// reclaims reports whether the declaration is of a server-named queue that has
// outlived its connection, whose name its user must be able to give.
func (c *Connection) reclaims(d *fsm.DeclareQueue) (found bool) {
	c.broker.node.View(func(m *fsm.Machine, _ int64) {
		q, err := m.Queue(c.Vhost(), d.Name)
		found = err == nil && q.Options().AutoDeleteDelay > 0
	})
	return found
}

// ownerWait bounds the wait for the leader to give up an owner's silent node.
const ownerWait = 15 * time.Second

// awaitOwner holds back a user's claim to its own exclusive queue while the node
// of the connection that has it is silent: that is what a crash looks like, and
// the claim will succeed once the node has been given up.
func (c *Connection) awaitOwner(name string) {
	node := c.broker.node
	for deadline := time.Now().Add(ownerWait); time.Now().Before(deadline) && c.ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		var owner fsm.Member
		node.View(func(m *fsm.Machine, _ int64) {
			q, err := m.Queue(c.Vhost(), name)
			if err != nil || q.Options().AutoDeleteDelay == 0 || q.Owner.User != c.Identity.Name || q.Owner.Epoch == c.session.Epoch {
				return
			}
			for member := range m.Members() {
				if member.Epoch == q.Owner.Epoch {
					owner = *member
				}
			}
		})
		if owner.ID == "" {
			return
		}
		if status, err := node.StatusOf(c.ctx, node.Locate(owner.ID)); err == nil && status.Epoch == owner.Epoch {
			return
		}
	}
}
