package cluster

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

const (
	// MaxBatchSize is the size at which a batch is sent whatever else is in
	// flight: 256 KiB of body and its framing. A single command may be larger.
	MaxBatchSize = 264 << 10
	// MaxCommandSize bounds one command. Larger bodies go as chunks.
	MaxCommandSize = 768 << 10
	// eagerBatches is how many batches may be in flight before the next waits
	// and fills. An idle node sends at once, and a busy one sends much at a time.
	eagerBatches = 2
	// maxInFlightBytes bounds the batches that await commit. Past it Append
	// blocks, its callers stop reading, and TCP slows the publishers.
	maxInFlightBytes = 8 << 20
	// slabSize is how much memory batches are cut from at a time.
	slabSize = 1 << 20
)

// A Session is the node's current epoch: it batches its clients' commands, and
// sees that each batch is applied exactly once and in order, or that none after
// it is and the session ends.
type Session struct {
	Epoch uint64
	node  *Node
	done  chan struct{}
	// applied is the sequence of the last batch applied, whose effects the
	// Listener has had.
	applied atomic.Uint64

	mu       sync.Mutex
	progress sync.Cond
	err      *queue.Error
	open     []byte // empty, or a header and commands
	sealed   uint64
	inFlight []batch
	bytes    int
	// waitingSince is when the oldest batch in flight became so, and sentAt when it was last sent.
	waitingSince, sentAt time.Time
}

type batch struct {
	data   []byte
	sealed time.Time
}

func newSession(n *Node, epoch uint64) *Session {
	s := &Session{Epoch: epoch, node: n, done: make(chan struct{})}
	s.progress.L = &s.mu
	return s
}

// Session returns the running session, or nil while the node cannot serve clients.
func (n *Node) Session() *Session { return n.session.Load() }

// Done is closed when the session ends. Its unapplied commands may or may not take effect.
func (s *Session) Done() <-chan struct{} { return s.done }

// Err says why the session ended, or is nil.
func (s *Session) Err() *queue.Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Applied returns the sequence of the last batch whose effects have been passed on.
func (s *Session) Applied() uint64 { return s.applied.Load() }

// Append has encode add at most size bytes of commands to the open batch, and
// returns that batch's sequence. It is sent when it is full, or by Flush.
func (s *Session) Append(size int, encode func(batch []byte) []byte) (sequence uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.open) > 0 && len(s.open)+size > MaxBatchSize && s.err == nil {
		if s.bytes < maxInFlightBytes {
			s.seal()
		} else {
			s.progress.Wait()
		}
	}
	if s.err != nil {
		return s.sealed + 1
	}
	if need := len(s.open) + fsm.EntryHeaderSize + size; need > cap(s.open) {
		s.open = append(make([]byte, 0, max(slabSize, need)), s.open...)
	}
	if len(s.open) == 0 {
		s.open = fsm.AppendEntryHeader(s.open, s.Epoch, s.sealed+1)
	}
	s.open = encode(s.open)
	return s.sealed + 1
}

// Flush sends the open batch now, or when an earlier one has been applied. It
// returns the sequence of the last batch that has anything in it.
func (s *Session) Flush() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendIfEager()
	if len(s.open) > 0 {
		return s.sealed + 1
	}
	return s.sealed
}

func (s *Session) sendIfEager() {
	if len(s.open) > 0 && len(s.inFlight) < eagerBatches {
		s.seal()
	}
}

func (s *Session) seal() {
	data, now := slices.Clip(s.open), time.Now()
	s.open = s.open[len(s.open):]
	if len(s.inFlight) == 0 {
		s.waitingSince, s.sentAt = now, now
	}
	s.sealed++
	s.inFlight, s.bytes = append(s.inFlight, batch{data, now}), s.bytes+len(data)
	s.node.propose(data)
}

// Wait returns once the batch has been applied.
func (s *Session) Wait(ctx context.Context, sequence uint64) error {
	if s.Applied() >= sequence {
		return nil
	}
	defer context.AfterFunc(ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.progress.Broadcast()
	})()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendIfEager()
	for s.Applied() < sequence {
		if s.err != nil {
			return s.err
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		s.progress.Wait()
	}
	return nil
}

// advance notes that the state machine has applied the batches up to sequence.
func (s *Session) advance(sequence uint64) {
	if sequence == s.Applied() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return
	}
	now := time.Now()
	done := int(sequence - s.Applied())
	for _, b := range s.inFlight[:done] {
		s.bytes -= len(b.data)
		s.node.stats.Commit.Observe(now.Sub(b.sealed))
	}
	s.inFlight = slices.Delete(s.inFlight, 0, done)
	s.waitingSince, s.sentAt = now, now
	s.applied.Store(sequence)
	s.sendIfEager()
	s.progress.Broadcast()
}

// resend sends again all that is in flight. The state machine ignores repeats.
func (s *Session) resend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sentAt = time.Now()
	for i, b := range s.inFlight {
		s.node.proposeAfresh(fsm.CopyEntry(b.data), i == 0)
	}
}

// stalled returns how long the oldest batch has waited, and how long since it was sent.
func (s *Session) stalled() (waiting, sinceSent time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.inFlight) == 0 {
		return 0, 0
	}
	return time.Since(s.waitingSince), time.Since(s.sentAt)
}

// endSession drops the session's batches, without a word to their senders on
// whether they will be applied. The node then begins another epoch.
func (n *Node) endSession(s *Session, reason string) {
	if s == nil || !n.session.CompareAndSwap(s, nil) {
		return
	}
	if !n.stopping.Load() {
		n.log.Warn("closing this node's clients", "reason", reason)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err, s.open, s.inFlight = queue.ConnectionForced.Errorf("%s", reason), nil, nil
	close(s.done)
	s.progress.Broadcast()
}
