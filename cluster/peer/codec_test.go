package peer

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/hashicorp/raft"
)

func encodeAppend(request *raft.AppendEntriesRequest) []byte {
	var frame bytes.Buffer
	c := &conn{out: bufio.NewWriter(&frame)}
	writeAppend(c, request, request.LeaderCommitIndex)
	_ = c.out.Flush()
	return frame.Bytes()[frameHeaderSize:]
}

// Whatever parses must encode to the same bytes.
func FuzzFrames(f *testing.F) {
	f.Add(encodeAppend(&raft.AppendEntriesRequest{
		RPCHeader: header("a", []byte("n1@host:1")), Term: 3, PrevLogEntry: 7, PrevLogTerm: 2, LeaderCommitIndex: 6,
		Entries: []*raft.Log{{Term: 3, Data: []byte("entry")}, {Term: 3, Type: raft.LogNoop}},
	}))
	f.Add(notice{5, 2, "n1@host:1", 6}.append(nil))
	f.Add(appendResponse(nil, &raft.AppendEntriesResponse{Term: 1, LastLog: 2, Success: true}))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if request, err := parseAppend("a", payload); err == nil && !bytes.Equal(encodeAppend(request), payload) {
			t.Fatalf("the append %+v encodes differently", request)
		}
		if n, err := parseNotice(payload); err == nil && !bytes.HasPrefix(payload, n.append(nil)) {
			t.Fatalf("the notice %+v encodes differently", n)
		}
		var response, again raft.AppendEntriesResponse
		if parseResponse(payload, &response) == nil {
			if parseResponse(appendResponse(nil, &response), &again) != nil || !bytes.Equal(appendResponse(nil, &again), appendResponse(nil, &response)) {
				t.Fatalf("the response %+v comes back as %+v", response, again)
			}
		}
		if _, err := NewNetwork("a", nil, nil).dispatch(payload, true); err == nil {
			t.Fatal("a node with no services answered a call")
		}
	})
}
