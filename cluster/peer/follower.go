package peer

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/queue/wire"
)

// ask passes a request to Raft's main loop, and waits for the answer.
func ask[Response any](t *Transport, rpc raft.RPC) (response Response, err error) {
	answers := make(chan raft.RPCResponse, 1)
	rpc.RespChan = answers
	done := t.network.lifetime.Done()
	select {
	case t.rpcs <- rpc:
	case <-done:
		return response, raft.ErrTransportShutdown
	}
	select {
	case answer := <-answers:
		if answer.Error == nil {
			response = *answer.Response.(*Response)
		}
		return response, answer.Error
	case <-done:
		return response, raft.ErrTransportShutdown
	}
}

// tell passes an empty append to Raft's main loop, unless that is far behind.
func (t *Transport) tell(request *raft.AppendEntriesRequest) {
	select {
	case t.rpcs <- raft.RPC{Command: request, RespChan: make(chan raft.RPCResponse, 1)}:
	default:
	}
}

func (t *Transport) serveFrame(c *conn, from string, kind frameKind, payload []byte) error {
	switch kind {
	case kindAppend:
		request, err := parseAppend(from, payload)
		if err != nil {
			return err
		}
		response, err := t.serveAppend(request)
		return c.answer(appendResponse(payload[:0], &response), err)
	case kindProposal:
		t.options.Proposed(payload)
		return nil
	case kindCommit:
		return t.serveNotice(from, payload)
	case kindSnapshot:
		return t.serveSnapshot(c, payload)
	}
	return fmt.Errorf("unknown frame %d", kind)
}

func (t *Transport) serveAppend(request *raft.AppendEntriesRequest) (raft.AppendEntriesResponse, error) {
	// A heartbeat of the current term is answered here, so that a main loop busy
	// with the disk or a snapshot does not cost the leader its lease.
	if isHeartbeat(request) && request.Term == t.options.Term() {
		t.tell(request)
		return raft.AppendEntriesResponse{Term: request.Term, Success: true}, nil
	}
	skipCompacted(request, t.options.Log.Compacted())
	response, err := ask[raft.AppendEntriesResponse](t, raft.RPC{Command: request})
	if err != nil || !response.Success || len(request.Entries) == 0 {
		return response, err
	}
	t.releaseNotices()
	defer t.releaseNotices()
	return response, t.options.Log.Sync(request.Entries[len(request.Entries)-1].Index)
}

// skipCompacted leaves out of an append what a snapshot has replaced here. That
// is committed, and so matches the leader's log; but Raft, not finding it, would
// send the leader further and further back, as far as an older snapshot.
func skipCompacted(request *raft.AppendEntriesRequest, compacted uint64) {
	if request.PrevLogEntry <= compacted {
		request.Entries = request.Entries[min(compacted-request.PrevLogEntry, uint64(len(request.Entries))):]
		request.PrevLogEntry, request.PrevLogTerm = 0, 0
	}
}

func (t *Transport) has(index, term uint64) bool {
	var entry raft.Log
	return t.options.Log.GetLog(index, &entry) == nil && entry.Term == term
}

func (t *Transport) serveSnapshot(c *conn, payload []byte) error {
	var request raft.InstallSnapshotRequest
	if err := wire.Unpack(payload, &request); err != nil {
		return err
	}
	// Installing would drop the entries after the snapshot, which this node may
	// have acknowledged. With a log that matches, it has no need to.
	term := t.options.Term()
	matches := t.has(request.LastLogIndex, request.LastLogTerm) || request.LastLogIndex <= t.options.Log.Compacted()
	switch {
	case request.Term < term:
		return c.answer(wire.Pack(&raft.InstallSnapshotResponse{Term: term}), nil)
	case matches && request.Term > term:
		return c.answer(nil, errors.New("a heartbeat must first bring this node into the leader's term"))
	case matches:
		return c.answer(wire.Pack(&raft.InstallSnapshotResponse{Term: term, Success: true}), t.options.Log.Sync(request.LastLogIndex))
	}
	if err := c.answer(nil, nil); err != nil {
		return err
	}
	stream := patient{c}
	response, err := ask[raft.InstallSnapshotResponse](t, raft.RPC{Command: &request, Reader: io.LimitReader(stream, request.Size)})
	if t.network.lifetime.Err() != nil {
		return err
	}
	c.deadline(time.Now().Add(snapshotIdleTimeout))
	return c.answer(wire.Pack(&response), err)
}
