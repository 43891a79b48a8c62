package peer

import (
	"encoding/binary"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/queue/wire"
)

// Appends have a codec of their own, so that entries are written straight from
// the log's memory and read in place.

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = binary.BigEndian.AppendUint64(dst, n)
	}
	return dst
}

const entryHeaderSize = 8 + 1 + 4

func writeAppend(c *conn, request *raft.AppendEntriesRequest, commit uint64) {
	size := 4*8 + 1 + len(request.Addr)
	for _, entry := range request.Entries {
		size += entryHeaderSize + len(entry.Data)
	}
	c.begin(kindAppend, size)
	head := appendNumbers(c.out.AvailableBuffer(), request.Term, request.PrevLogEntry, request.PrevLogTerm, commit)
	_, _ = c.out.Write(wire.AppendShort(head, request.Addr))
	for _, entry := range request.Entries {
		head = append(appendNumbers(c.out.AvailableBuffer(), entry.Term), byte(entry.Type))
		_, _ = c.out.Write(binary.BigEndian.AppendUint32(head, uint32(len(entry.Data))))
		_, _ = c.out.Write(entry.Data)
	}
}

func header(from string, address []byte) raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(from), Addr: append([]byte(nil), address...)}
}

// parseAppend returns a request whose entries' data alias the payload.
func parseAppend(from string, payload []byte) (*raft.AppendEntriesRequest, error) {
	r := wire.NewReader(payload)
	request := &raft.AppendEntriesRequest{Term: r.Uint64(), PrevLogEntry: r.Uint64(), PrevLogTerm: r.Uint64(), LeaderCommitIndex: r.Uint64()}
	request.RPCHeader = header(from, r.Short())
	for index := request.PrevLogEntry + 1; r.Len() > 0; index++ {
		request.Entries = append(request.Entries, &raft.Log{Index: index, Term: r.Uint64(), Type: raft.LogType(r.Uint8()), Data: r.Long()})
	}
	return request, r.Err()
}

func appendResponse(dst []byte, response *raft.AppendEntriesResponse) []byte {
	return append(appendNumbers(dst, response.Term, response.LastLog), byte(wire.Bit(response.Success)), byte(wire.Bit(response.NoRetryBackoff)))
}

func parseResponse(payload []byte, response *raft.AppendEntriesResponse) error {
	r := wire.NewReader(payload)
	*response = raft.AppendEntriesResponse{Term: r.Uint64(), LastLog: r.Uint64(), Success: r.Uint8() == 1, NoRetryBackoff: r.Uint8() == 1}
	return r.Err()
}
