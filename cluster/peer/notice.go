package peer

import (
	"errors"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/queue/wire"
)

// attentionSpan is for how many entries after one that a follower's clients
// waited for it is told of the leader's syncs.
const attentionSpan = 8

// A notice tells a follower of a commit, which Raft would leave to the next
// append. Its entries are of the term in which its sender leads.
type notice struct {
	committed, term uint64
	address         raft.ServerAddress
	// stored, unless 0, is an entry that the leader has synced, and that is
	// committed once this follower has too: the two of them are a majority.
	stored uint64
}

func (n notice) append(dst []byte) []byte {
	dst = wire.AppendShort(appendNumbers(dst, n.committed, n.term), n.address)
	if n.stored != 0 {
		dst = appendNumbers(dst, n.stored)
	}
	return dst
}

func parseNotice(payload []byte) (notice, error) {
	r := wire.NewReader(payload)
	n := notice{committed: r.Uint64(), term: r.Uint64(), address: raft.ServerAddress(r.Short())}
	if r.Len() > 0 {
		n.stored = r.Uint64()
	}
	if n.committed == 0 {
		return n, errors.New("a commit notice names no entry")
	}
	return n, r.Err()
}

// request returns the empty append that says that an entry is committed. That
// is its previous entry, so Raft accepts it only if its log matches that far,
// and only while it is still in the notice's term.
func (n notice) request(from string, index uint64) *raft.AppendEntriesRequest {
	return &raft.AppendEntriesRequest{
		RPCHeader: header(from, []byte(n.address)), Term: n.term, PrevLogEntry: index, PrevLogTerm: n.term, LeaderCommitIndex: index,
	}
}

// Announce tells a follower whose clients wait for an entry that it is
// committed. This node wrote it as the leader of its current term.
func (t *Transport) Announce(follower string, index, term uint64) {
	t.link(follower).notify(func(n *notice) bool {
		if n.term != term {
			*n = notice{term: term, address: t.options.Address}
		}
		n.committed = index
		return true
	})
}

// AnnounceStored tells a follower, if its clients have lately waited for an
// entry, that this node has synced one which it wrote as the leader of its
// current term. The caller knows that the two of them are a majority. The
// follower can then apply the entry a round trip before it would hear of the commit.
func (t *Transport) AnnounceStored(follower string, index, term uint64) {
	t.link(follower).notify(func(n *notice) bool {
		wanted := n.term == term && index > max(n.committed, n.stored) && index <= n.committed+attentionSpan
		if wanted {
			n.stored = index
		}
		return wanted
	})
}

// heldNotices are the latest notices that came ahead of what they depend on.
type heldNotices struct {
	committed, stored atomic.Pointer[raft.AppendEntriesRequest]
}

func (t *Transport) serveNotice(from string, payload []byte) error {
	n, err := parseNotice(payload)
	if err != nil {
		return err
	}
	if n.stored > n.committed {
		t.held.stored.Store(n.request(from, n.stored))
	}
	t.held.committed.Store(n.request(from, n.committed))
	t.releaseNotices()
	return nil
}

// releaseNotices passes to Raft the notices whose time has come.
func (t *Transport) releaseNotices() {
	// The entry is looked for first, or what is synced could be one that it has replaced.
	if r := t.held.stored.Load(); r != nil && t.has(r.PrevLogEntry, r.Term) && t.options.Log.Synced() >= r.PrevLogEntry && t.held.stored.CompareAndSwap(r, nil) {
		t.tell(r)
	}
	if r := t.held.committed.Load(); r != nil && t.has(r.PrevLogEntry, r.Term) && t.held.committed.CompareAndSwap(r, nil) {
		t.tell(r)
	}
}
