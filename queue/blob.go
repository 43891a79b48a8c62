package queue

import (
	"encoding/binary"
	"hash/crc32"
)

// A Ref is a place in the log. It is the same on every node.
type Ref struct {
	Index  uint64
	Offset uint32
}

// A Span is the place and length of one blob, or of several that adjoin.
type Span struct {
	Ref
	Length uint32
}

// End returns the offset that follows the span.
func (s Span) End() uint32 { return s.Offset + s.Length }

// BlobOverhead is the size of the checksum that starts a blob. A blob can be
// read and checked without the rest of its log entry.
const BlobOverhead = 4

// Castagnoli is the table of the checksum that all stored data uses.
var Castagnoli = crc32.MakeTable(crc32.Castagnoli)

// AppendBlob appends data as a blob.
func AppendBlob(dst, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, crc32.Checksum(data, Castagnoli)), data...)
}

// OpenBlob returns a blob's data, and whether its checksum holds.
func OpenBlob(blob []byte) (data []byte, ok bool) {
	if len(blob) < BlobOverhead {
		return nil, false
	}
	data = blob[BlobOverhead:]
	return data, binary.BigEndian.Uint32(blob) == crc32.Checksum(data, Castagnoli)
}

// A BlobReader returns the data of stored blobs. The result is valid until
// the next call, and must not be changed.
type BlobReader interface {
	ReadBlob(Span) ([]byte, error)
}
