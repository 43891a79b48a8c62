package broker

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/cluster/peer"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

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

// Import makes all of the definitions, or none. Each must have been checked.
// It reports false if the digest is not empty, and is that of the last such import.
func (r *Request) Import(d *fsm.Definitions, digest string) (made bool, err *queue.Error) {
	if err := r.refuseHeirs(d.Users...); err != nil {
		return false, err
	}
	d.Distributor = r.broker.DefaultDistributor
	encoded := wire.Pack(d)
	r.sendMu.Lock()
	for chunk := range slices.Chunk(encoded, chunkSize) {
		r.channel.sendChunk(chunk)
	}
	r.sendMu.Unlock()
	reply, err := r.Do(&fsm.Import{Digest: digest})
	if err != nil && err.Code != queue.ConnectionForced {
		return false, queue.PreconditionFailed.Errorf("nothing was imported: %s", err.Text)
	}
	return err == nil && reply.Created, err
}

// Prepare runs work as an administrator, once the node can commit. If
// Options.Unprepared is set, clients can log in only after that has succeeded.
// Work is repeated while its outcome is unknown.
func (b *Broker) Prepare(ctx context.Context, work func(*Request) *queue.Error) *queue.Error {
	for {
		r, err := b.Begin(ctx, Identity{broker: b, internal: true}, "")
		if err == nil {
			err = work(r)
			r.End()
		}
		if b.prepared.Store(err == nil); err == nil || err.Code != queue.ConnectionForced || ctx.Err() != nil {
			return err
		}
	}
}

// Prepared reports whether clients need not wait for Prepare.
func (b *Broker) Prepared() bool { return !b.Unprepared || b.prepared.Load() }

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

// WhyNotReady says why the node is not one to send clients to, or is empty.
func (b *Broker) WhyNotReady() string {
	if !b.node.Ready() {
		return b.node.WhyNotReady()
	} else if !b.Prepared() {
		return "it is importing its definitions"
	}
	return ""
}
