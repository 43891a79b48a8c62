package peer

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
)

// pair returns a leader's transport to a follower in term 5 that has the log,
// and what reaches the follower's Raft, which accepts everything.
func pair(t *testing.T, log *termLog) (leader *Transport, reached chan raft.RPC) {
	credentials, err := NewCredentials(strings.Repeat("k", MinKeyLength))
	if err != nil {
		t.Fatal(err)
	}
	socket, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	start := func(id string, log *termLog) *Transport {
		network := NewNetwork(id, func() string { return "cluster" }, credentials)
		t.Cleanup(network.Close)
		return NewTransport(network, Options{
			Log: log, Term: func() uint64 { return 5 }, Replicates: func(string, uint64) bool { return false },
			Locate: func(id string) Target { return Target{id, socket.Addr().String()} },
		})
	}
	follower, reached := start("follower", log), make(chan raft.RPC, 1)
	follower.network.Serve(socket)
	go func() {
		for {
			select {
			case rpc := <-follower.Consumer():
				if reached <- rpc; rpc.Reader == nil {
					rpc.Respond(&raft.AppendEntriesResponse{Success: true}, nil)
				} else {
					rpc.Respond(&raft.InstallSnapshotResponse{Success: true}, nil)
				}
			case <-t.Context().Done():
				return
			}
		}
	}()
	return start("leader", &termLog{}), reached
}

// A snapshot replaces the whole log, so one that is no news would make the
// follower forget entries that it has acknowledged.
func TestOnlyASnapshotThatIsNewsIsInstalled(t *testing.T) {
	leader, reached := pair(t, &termLog{terms: []uint64{0, 0, 4, 4}})
	for _, c := range []struct {
		name                  string
		term, index, lastTerm uint64
		installed, accepted   bool
	}{
		{"of a compacted entry", 5, 1, 3, false, true},
		{"of an entry in the log", 5, 3, 4, false, true},
		{"of an entry in the log, from a later term", 6, 3, 4, false, false},
		{"from an earlier term", 4, 9, 4, false, false},
		{"of an entry that differs", 5, 4, 5, true, true},
		{"past the log's end", 6, 9, 6, true, true},
	} {
		var response raft.InstallSnapshotResponse
		request := &raft.InstallSnapshotRequest{Term: c.term, LastLogIndex: c.index, LastLogTerm: c.lastTerm}
		err := leader.InstallSnapshot("follower", "", request, &response, strings.NewReader(""))
		installed := len(reached) > 0
		if installed {
			<-reached
		}
		if accepted := err == nil && response.Success; installed != c.installed || accepted != c.accepted {
			t.Errorf("a snapshot %s: installed %v, accepted %v (%v)", c.name, installed, accepted, err)
		}
	}
}

func TestAnAppendMayBeginInTheSnapshot(t *testing.T) {
	leader, reached := pair(t, &termLog{terms: []uint64{0, 0, 0, 0, 4}})
	for _, c := range []struct {
		previous, wantPrevious uint64
		want                   []uint64
	}{{1, 0, nil}, {3, 0, []uint64{5}}, {4, 0, []uint64{5, 6}}, {5, 5, []uint64{6, 7}}} {
		request := &raft.AppendEntriesRequest{Term: 5, PrevLogEntry: c.previous, PrevLogTerm: 4, LeaderCommitIndex: 1, Entries: []*raft.Log{{Term: 5}, {Term: 5}}}
		if err := leader.AppendEntries("follower", "", request, new(raft.AppendEntriesResponse)); err != nil {
			t.Fatal(err)
		}
		got := (<-reached).Command.(*raft.AppendEntriesRequest)
		var indexes []uint64
		for _, entry := range got.Entries {
			indexes = append(indexes, entry.Index)
		}
		if got.PrevLogEntry != c.wantPrevious || !slices.Equal(indexes, c.want) {
			t.Errorf("after entry %d, Raft got entries %v after entry %d", c.previous, indexes, got.PrevLogEntry)
		}
	}
}
