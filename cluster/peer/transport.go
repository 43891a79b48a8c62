package peer

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/cluster/beat"
	"github.com/sluicemq/sluice/queue/wire"
)

const (
	heartbeatTimeout = 2 * time.Second
	voteTimeout      = 2 * time.Second
	appendTimeout    = 30 * time.Second
	// snapshotIdleTimeout bounds each step of a snapshot's transfer, not the whole.
	snapshotIdleTimeout = 60 * time.Second
	retryPause          = 20 * time.Millisecond
	// MaxStall is how long a leader's disk may hang before it stops sending
	// heartbeats, so that the others elect a leader that can commit.
	MaxStall = 2 * time.Second
)

var (
	voteService       = Service[raft.RequestVoteRequest, raft.RequestVoteResponse]("vote")
	preVoteService    = Service[raft.RequestPreVoteRequest, raft.RequestPreVoteResponse]("pre-vote")
	timeoutNowService = Service[raft.TimeoutNowRequest, raft.TimeoutNowResponse]("timeout-now")
)

var errStalled = errors.New("this node's disk is not answering")

// Log is what the transport needs of the node's log. Raft appends to it without
// waiting for the disk, and the transport lets no acknowledgement pass, in
// either direction, until this node has synced what it acknowledges. That way
// the leader's sync overlaps its followers'.
type Log interface {
	Sync(index uint64) error
	Synced() uint64
	Compacted() uint64
	GetLog(index uint64, entry *raft.Log) error
	Stalled() time.Duration
}

// Options joins a Transport to its node.
type Options struct {
	Address raft.ServerAddress
	Log     Log
	// HeartbeatGap is the time between heartbeats.
	HeartbeatGap time.Duration
	// Locate returns where the node with a Raft identity is now.
	Locate func(id string) Target
	// Term returns Raft's current term, and Replicates whether this node still
	// leads in a term and has the follower in its configuration.
	Term       func() uint64
	Replicates func(follower string, term uint64) bool
	// Proposed takes an entry that a follower has sent.
	Proposed func(entry []byte)
}

// Progress is what a leader has heard from a follower.
type Progress struct {
	Heard time.Time
	// Needs is the first entry that it may lack.
	Needs uint64
}

// A Transport is a raft.Transport over a Network.
type Transport struct {
	network *Network
	options Options
	rpcs    chan raft.RPC
	held    heldNotices

	mu       sync.Mutex
	links    map[string]*link
	progress map[string]Progress
}

// Without WithPreVote, Raft would silently turn pre-vote off.
var _ interface {
	raft.Transport
	raft.WithPreVote
} = (*Transport)(nil)

// NewTransport returns the network's transport. Call it before Serve.
func NewTransport(n *Network, options Options) *Transport {
	t := &Transport{network: n, options: options, rpcs: make(chan raft.RPC, 16), links: map[string]*link{}, progress: map[string]Progress{}}
	n.streams = t.serveFrame
	voteService.Handle(n, func(r raft.RequestVoteRequest) (raft.RequestVoteResponse, error) {
		return ask[raft.RequestVoteResponse](t, raft.RPC{Command: &r})
	})
	preVoteService.Handle(n, func(r raft.RequestPreVoteRequest) (raft.RequestPreVoteResponse, error) {
		return ask[raft.RequestPreVoteResponse](t, raft.RPC{Command: &r})
	})
	timeoutNowService.Handle(n, func(r raft.TimeoutNowRequest) (raft.TimeoutNowResponse, error) {
		return ask[raft.TimeoutNowResponse](t, raft.RPC{Command: &r})
	})
	return t
}

// Progress returns what this node, as a leader, last heard from a follower.
func (t *Transport) Progress(id string) Progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.progress[id]
}

func (t *Transport) heard(id raft.ServerID, needs uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if needs == 0 {
		needs = t.progress[string(id)].Needs
	}
	t.progress[string(id)] = Progress{time.Now(), needs}
}

// Consumer implements raft.Transport.
func (t *Transport) Consumer() <-chan raft.RPC { return t.rpcs }

// LocalAddr implements raft.Transport.
func (t *Transport) LocalAddr() raft.ServerAddress { return t.options.Address }

// EncodePeer implements raft.Transport.
func (*Transport) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte {
	return []byte(address)
}

// DecodePeer implements raft.Transport.
func (*Transport) DecodePeer(address []byte) raft.ServerAddress { return raft.ServerAddress(address) }

// SetHeartbeatHandler declines Raft's fast path, which can change the term
// outside its main loop (hashicorp/raft #695).
func (*Transport) SetHeartbeatHandler(func(raft.RPC)) {}

// AppendEntriesPipeline declines pipelining, which can deadlock (hashicorp/raft #612).
func (*Transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func isHeartbeat(r *raft.AppendEntriesRequest) bool {
	return r.PrevLogEntry == 0 && len(r.Entries) == 0 && r.LeaderCommitIndex == 0
}

// AppendEntries implements raft.Transport. It retries by itself, because after
// errors Raft backs off for up to 10 s, and a restarted follower would wait that out.
func (t *Transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	if isHeartbeat(request) {
		return t.heartbeat(id, request, response)
	}
	last := request.PrevLogEntry + uint64(len(request.Entries))
	for {
		// Raft would let the follower commit up to its own last entry, which
		// beyond this request may be one that the leader does not have.
		err := t.sendAppend(id, request, min(request.LeaderCommitIndex, last), response, appendTimeout)
		switch {
		case err == nil && response.Success:
			t.heard(id, last+1)
			return t.options.Log.Sync(last)
		case err == nil:
			t.heard(id, response.LastLog+1)
			return nil
		case t.network.lifetime.Err() != nil || !t.options.Replicates(string(id), request.Term):
			return err
		}
		t.network.pause(retryPause)
	}
}

// heartbeat holds Raft's heartbeats, of which it sends up to ten a timeout, to
// the next beat of HeartbeatGap.
func (t *Transport) heartbeat(id raft.ServerID, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	if gap := t.options.HeartbeatGap; time.Since(t.Progress(string(id)).Heard) < gap {
		time.Sleep(beat.Until(gap))
	}
	if err := t.sendAppend(id, request, 0, response, heartbeatTimeout); err != nil {
		t.network.reset(string(id))
		return err
	}
	t.heard(id, 0)
	return nil
}

func (t *Transport) sendAppend(id raft.ServerID, request *raft.AppendEntriesRequest, commit uint64, response *raft.AppendEntriesResponse, timeout time.Duration) error {
	if t.options.Log.Stalled() > MaxStall {
		return errStalled
	}
	return t.network.exchange(t.network.lifetime, t.options.Locate(string(id)), time.Now().Add(timeout), func(c *conn) error {
		writeAppend(c, request, commit)
		payload, err := c.await()
		if err != nil {
			return err
		}
		return parseResponse(payload, response)
	})
}

func call[Request, Response any](t *Transport, s Service[Request, Response], id raft.ServerID, request *Request, response *Response) (err error) {
	if t.options.Log.Stalled() > MaxStall {
		return errStalled // it must not be elected either
	}
	ctx, cancel := context.WithTimeout(t.network.lifetime, voteTimeout)
	defer cancel()
	*response, err = s.Call(ctx, t.network, t.options.Locate(string(id)), *request)
	return err
}

// RequestVote implements raft.Transport.
func (t *Transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	return call(t, voteService, id, request, response)
}

// RequestPreVote implements raft.WithPreVote.
func (t *Transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	return call(t, preVoteService, id, request, response)
}

// TimeoutNow implements raft.Transport.
func (t *Transport) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, request *raft.TimeoutNowRequest, response *raft.TimeoutNowResponse) error {
	return call(t, timeoutNowService, id, request, response)
}

// InstallSnapshot implements raft.Transport. The follower first says whether it
// needs the snapshot, and then the stream follows outside any frame.
func (t *Transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, data io.Reader) error {
	c, err := t.network.dial(t.network.lifetime, t.options.Locate(string(id)))
	if err != nil {
		return err
	}
	defer t.network.drop(c)
	t.heard(id, request.LastLogIndex+1)
	stream := patient{c}
	stream.extend()
	c.write(kindSnapshot, wire.Pack(request))
	payload, err := c.await()
	if err == nil && len(payload) == 0 {
		if _, err = io.CopyBuffer(stream, data, make([]byte, socketBuffer)); err == nil {
			stream.extend()
			payload, err = c.await()
		}
	}
	if err != nil {
		return err
	}
	return wire.Unpack(payload, response)
}

// patient is a connection's stream, with a deadline that moves on with it.
type patient struct{ c *conn }

func (p patient) extend() { p.c.deadline(time.Now().Add(snapshotIdleTimeout)) }

func (p patient) Read(into []byte) (int, error) {
	p.extend()
	return p.c.tls.Read(into)
}

func (p patient) Write(data []byte) (int, error) {
	p.extend()
	return p.c.out.Write(data)
}
