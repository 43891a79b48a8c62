package peer

import (
	"sync"
	"time"
)

// A Mailbox passes items to one goroutine without ever blocking the sender, who
// is responsible for bounding them.
type Mailbox[T any] struct {
	mu    sync.Mutex
	items []T
	// Ready has a token when there may be items.
	Ready chan struct{}
}

// NewMailbox returns an empty mailbox.
func NewMailbox[T any]() *Mailbox[T] { return &Mailbox[T]{Ready: make(chan struct{}, 1)} }

// Put adds an item.
func (m *Mailbox[T]) Put(item T) {
	m.mu.Lock()
	m.items = append(m.items, item)
	m.mu.Unlock()
	Signal(m.Ready)
}

// Take returns all the items, and keeps the memory of the ones it last returned.
func (m *Mailbox[T]) Take(used []T) []T {
	clear(used)
	m.mu.Lock()
	defer m.mu.Unlock()
	items := m.items
	m.items = used[:0]
	return items
}

// Signal leaves a token in a channel with room for one.
func Signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// linkTimeout bounds a link's write. What it was sending is then dropped.
const linkTimeout = 5 * time.Second

// A link sends proposals and commit notices to one node, and waits for no
// reply. It may lose them: both are sent again, or made good by an append.
type link struct {
	proposals *Mailbox[[]byte]

	mu     sync.Mutex
	notice notice
	unsent bool
}

// notify changes the link's notice, and has it sent if change says so.
func (l *link) notify(change func(*notice) (send bool)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if change(&l.notice) {
		l.unsent = true
		Signal(l.proposals.Ready)
	}
}

func (l *link) takeNotice() (n notice, unsent bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	n, unsent, l.unsent = l.notice, l.unsent, false
	return n, unsent
}

func (t *Transport) runLink(id string, l *link) {
	var c *conn
	var proposals [][]byte
	n := t.network
	for {
		select {
		case <-l.proposals.Ready:
		case <-n.lifetime.Done():
			return
		}
		proposals = l.proposals.Take(proposals)
		notice, unsent := l.takeNotice()
		for fresh := false; !fresh; {
			if fresh = c == nil; fresh {
				if c, _ = n.dial(n.lifetime, t.options.Locate(id)); c == nil {
					break
				}
				// Nothing is ever sent back, so a read ends only when the connection does.
				watched := c
				n.running.Go(func() {
					_, _ = watched.socket.Conn.Read(make([]byte, 1))
					n.drop(watched)
				})
			}
			_ = c.socket.SetWriteDeadline(time.Now().Add(linkTimeout))
			for _, proposal := range proposals {
				c.write(kindProposal, proposal)
			}
			if unsent {
				c.write(kindCommit, notice.append(nil))
			}
			if c.flush() == nil {
				break
			}
			n.drop(c)
			c = nil
		}
		clear(proposals)
	}
}

func (t *Transport) link(id string) *link {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.links[id]
	if l == nil {
		l = &link{proposals: NewMailbox[[]byte]()}
		if t.links[id] = l; t.network.lifetime.Err() == nil {
			go t.runLink(id, l)
		}
	}
	return l
}

// Propose sends an entry to the leader. With afresh set, it first drops those
// that have not yet gone, which the caller is about to send again.
func (t *Transport) Propose(leader string, entry []byte, afresh bool) {
	l := t.link(leader)
	if afresh {
		l.proposals.Take(nil)
	}
	l.proposals.Put(entry)
}
