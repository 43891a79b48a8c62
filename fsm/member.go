package fsm

import (
	"iter"

	"github.com/sluicemq/sluice/queue"
)

// A Profile is what a node says of itself when it begins an epoch.
type Profile struct {
	// ID is the node's Raft identity, and Name is what people call it.
	ID, Name string
	// Format is the newest FormatVersion that the node reads. A command of a
	// later format may be proposed only once every member has reached it.
	Format int
	// Development is set if the node listens on loopback alone and was given
	// no administrator's password.
	Development bool
}

// A Member is a node that has begun an epoch.
type Member struct {
	Profile
	// Epoch is the node's latest, which may have ended, and Nonce came with it.
	Epoch, Nonce uint64
	DiskLow      bool
}

// An epoch is one spell of a node serving clients. All that they hold belongs to it.
type epoch struct {
	epochState
	channels    map[uint64]*channel
	owned       map[uint64]map[uint64]*Queue // exclusive queues, by connection and ID
	concernedAt uint64
}

type epochState struct {
	ID     uint64
	Member string
	// Sequence is that of the last batch applied.
	Sequence uint64
}

func newEpoch(state epochState) *epoch {
	return &epoch{epochState: state, channels: map[uint64]*channel{}, owned: map[uint64]map[uint64]*Queue{}}
}

// Member returns the member with a Raft identity, or the zero Member.
func (m *Machine) Member(id string) Member {
	if member := m.members[id]; member != nil {
		return *member
	}
	return Member{}
}

// Members yields the members by identity.
func (m *Machine) Members() iter.Seq[*Member] { return inOrder(m.members) }

// Development reports whether every member is one for development.
func (m *Machine) Development() bool {
	for _, member := range m.members {
		if !member.Development {
			return false
		}
	}
	return true
}

// Serving reports whether a member's epoch is running.
func (m *Machine) Serving(member *Member) bool { return m.epochs[member.Epoch] != nil }

// Sequence returns the last batch applied in an epoch, and whether it still runs.
func (m *Machine) Sequence(epoch uint64) (sequence uint64, running bool) {
	if e := m.epochs[epoch]; e != nil && epoch != 0 {
		return e.Sequence, true
	}
	return 0, false
}

// BeginEpoch starts a node's next epoch, and ends the one before. It does
// nothing unless Replaces is the node's latest, so a late repeat is harmless.
type BeginEpoch struct {
	Profile         Profile
	Nonce, Replaces uint64
	DiskLow         bool
	// Administrator is created if the cluster has never had a user.
	Administrator *User `codec:",omitempty"`
}

func (*BeginEpoch) fromCluster() {}

func (b *BeginEpoch) apply(c *call) *queue.Error {
	c.output.Concerned = append(c.output.Concerned, b.Profile.ID)
	if c.Member(b.Profile.ID).Epoch != b.Replaces {
		return nil
	}
	c.endEpoch(b.Replaces)
	e := newEpoch(epochState{ID: c.nextID(), Member: b.Profile.ID})
	c.epochs[e.ID] = e
	c.members[e.Member] = &Member{Profile: b.Profile, Epoch: e.ID, Nonce: b.Nonce, DiskLow: b.DiskLow}
	if first := b.Administrator; first != nil && !c.Seeded {
		if first.Permissions = nil; c.vhosts[DefaultVhost] != nil {
			first.Permissions = []Permission{FullPermission(DefaultVhost)}
		}
		c.users[first.Name], c.Seeded = first, true
	}
	c.accessChanged()
	return nil
}

// EndEpoch releases all that an epoch's clients held. Its later batches do nothing.
type EndEpoch struct{ Epoch uint64 }

func (*EndEpoch) fromCluster() {}

func (e *EndEpoch) apply(c *call) *queue.Error {
	c.endEpoch(e.Epoch)
	return nil
}

func (m *Machine) endEpoch(id uint64) {
	e := m.epochs[id]
	if e == nil || id == 0 {
		return
	}
	for ch := range inOrder(e.channels) {
		m.release(ch)
	}
	for queues := range inOrder(e.owned) {
		m.disown(queues)
	}
	delete(m.epochs, id)
	m.members[e.Member].DiskLow = false // or a lost node would block publishers for good
	m.accessChanged()
	m.concern(e)
}

// ForgetMember drops a node that has left the Raft configuration.
type ForgetMember struct{ ID string }

func (*ForgetMember) fromCluster() {}

func (f *ForgetMember) apply(c *call) *queue.Error {
	c.endEpoch(c.Member(f.ID).Epoch)
	delete(c.members, f.ID)
	c.accessChanged()
	return nil
}

// ReportDisk says whether the sending node's disk is low.
type ReportDisk struct{ Low bool }

func (r *ReportDisk) apply(c *call) *queue.Error {
	c.members[c.epoch.Member].DiskLow = r.Low
	c.accessChanged()
	return nil
}

// accessChanged has every node look again at what its clients may do.
func (m *Machine) accessChanged() {
	m.AccessVersion++
	for e := range inOrder(m.epochs) {
		if e.ID != 0 {
			m.concern(e)
		}
	}
}
