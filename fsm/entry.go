package fsm

import (
	"encoding/binary"
	"fmt"

	"github.com/sluicemq/sluice/queue/wire"
)

// FormatVersion is the version of the entries and snapshots that this code
// writes, and the newest that it reads.
const FormatVersion = 1

// EntryHeaderSize is the size of the header that starts each entry: version,
// Raft group, the leader's stamp, epoch and sequence. Commands follow it, each
// as an op, a channel and a counted payload.
const EntryHeaderSize = 1 + 2 + 8 + 8 + 8

const stampOffset = 3

// An Entry is one committed log entry.
type Entry struct {
	Index, Term uint64
	Data        []byte
}

// AppendEntryHeader starts a batch. Epoch 0 is for the cluster's own commands,
// which have no sequence and are harmless to repeat.
func AppendEntryHeader(dst []byte, epoch, sequence uint64) []byte {
	dst = append(dst, FormatVersion, 0, 0)
	dst = binary.BigEndian.AppendUint64(dst, 0)
	dst = binary.BigEndian.AppendUint64(dst, epoch)
	return binary.BigEndian.AppendUint64(dst, sequence)
}

// Stamp writes the leader's time into an entry.
func Stamp(entry []byte, millis int64) {
	binary.BigEndian.PutUint64(entry[stampOffset:], uint64(millis))
}

// ClusterEntry returns an entry of the cluster's own commands. With none, it
// only tells the time, which fires the timers that are due.
func ClusterEntry(commands ...Command) []byte {
	entry := AppendEntryHeader(nil, 0, 0)
	for _, c := range commands {
		entry = AppendCommand(entry, 0, Caller{}, c)
	}
	return entry
}

type entryHeader struct {
	stamp           int64
	epoch, sequence uint64
}

func readEntryHeader(r *wire.Reader) (entryHeader, error) {
	version, group := r.Uint8(), r.Uint16()
	h := entryHeader{int64(r.Uint64()), r.Uint64(), r.Uint64()}
	if r.Err() == nil && (version != FormatVersion || group != 0) {
		return h, fmt.Errorf("it has format %d for group %d, which needs a newer Sluice", version, group)
	}
	return h, r.Err()
}

func appendFrame(dst []byte, code op, channel uint64, payloadSize int) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(append(dst, byte(code)), channel), uint64(payloadSize))
}

// CopyEntry returns an unstamped copy of an entry. It does not read the stamp,
// which a leader may be writing.
func CopyEntry(entry []byte) []byte {
	out := make([]byte, len(entry))
	copy(out, entry[:stampOffset])
	copy(out[stampOffset+8:], entry[stampOffset+8:])
	return out
}
