package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// Damage is stored data that is missing, or is not what was written.
type Damage struct{ Text string }

func (d *Damage) Error() string { return d.Text }

func damaged(format string, args ...any) error { return &Damage{fmt.Sprintf(format, args...)} }

// headerSize is the size of a record's header: its own checksum, the data's
// checksum and length, the offset, index and term, the file's serial, the type.
const headerSize = 4 + 4 + 4 + 4 + 8 + 8 + 4 + 1

// saltOffset is where the serial is in a header.
const saltOffset = headerSize - 1 - 4

// A record is a log entry, or a part of one that starts at Offset.
type record struct {
	queue.Ref
	term uint64
	kind raft.LogType
	data []byte
}

func checksum(data []byte) uint32 { return crc32.Checksum(data, queue.Castagnoli) }

// appendHeader salts the header with the file's serial, so that what an earlier
// use of a recycled file left behind is never taken for a record.
func (r *record) appendHeader(dst []byte, serial uint64) []byte {
	be, start := binary.BigEndian, len(dst)
	dst = be.AppendUint32(be.AppendUint32(dst, 0), checksum(r.data))
	dst = be.AppendUint32(be.AppendUint32(dst, uint32(len(r.data))), r.Offset)
	dst = be.AppendUint64(be.AppendUint64(dst, r.Index), r.term)
	dst = append(be.AppendUint32(dst, uint32(serial)), byte(r.kind))
	be.PutUint32(dst[start:], checksum(dst[start+4:]))
	return dst
}

func parseHeader(header []byte, serial uint64) (r record, length, sum uint32, ok bool) {
	in := wire.NewReader(header)
	own := in.Uint32()
	sum, length, r.Offset, r.Index, r.term = in.Uint32(), in.Uint32(), in.Uint32(), in.Uint64(), in.Uint64()
	salt := in.Uint32()
	r.kind = raft.LogType(in.Uint8())
	return r, length, sum, in.Err() == nil && salt == uint32(serial) && own == checksum(header[4:headerSize])
}

// parseRecord reads the record at the start of data.
func parseRecord(data []byte, serial uint64) (record, bool) {
	r, length, sum, ok := parseHeader(data, serial)
	if !ok || int64(length) > int64(len(data)-headerSize) {
		return r, false
	}
	r.data = data[headerSize:][:length:length]
	return r, sum == checksum(r.data)
}

var errChecksum = errors.New("a record's checksum is wrong")

// readRecord reads the next record of a file, or with serial 0 of a snapshot
// stream. It reuses buffer if it can.
func readRecord(in io.Reader, serial uint64, buffer []byte) (record, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(in, header[:]); err != nil {
		return record{}, err
	}
	r, length, sum, ok := parseHeader(header[:], serial)
	if ok {
		r.data = slices.Grow(buffer[:0], int(length))[:length]
		if _, err := io.ReadFull(in, r.data); err != nil {
			return r, err
		}
	}
	if !ok || sum != checksum(r.data) {
		return r, errChecksum
	}
	return r, nil
}

// An extent says where in a file a record is. A sealed file ends with a table
// of them, in order.
type extent struct {
	queue.Span
	at uint32
}

const extentSize = 8 + 4 + 4 + 4

func tableSize(extents int) int { return queue.BlobOverhead + extents*extentSize }

func encodeTable(extents []extent) []byte {
	be, table := binary.BigEndian, make([]byte, 0, len(extents)*extentSize)
	for _, e := range extents {
		table = be.AppendUint32(be.AppendUint32(be.AppendUint32(be.AppendUint64(table, e.Index), e.Offset), e.Length), e.at)
	}
	return queue.AppendBlob(nil, table)
}

func decodeTable(blob []byte) (extents []extent, ok bool) {
	table, ok := queue.OpenBlob(blob)
	extents = make([]extent, 0, len(table)/extentSize)
	for r := wire.NewReader(table); r.Len() > 0; {
		extents = append(extents, extent{queue.Span{Ref: queue.Ref{Index: r.Uint64(), Offset: r.Uint32()}, Length: r.Uint32()}, r.Uint32()})
	}
	return extents, ok
}

func compareRefs(a, b queue.Ref) int {
	if a.Index != b.Index {
		return cmp.Compare(a.Index, b.Index)
	}
	return cmp.Compare(a.Offset, b.Offset)
}

// findExtent returns the extent that holds all of the span.
func findExtent(extents []extent, span queue.Span) (extent, bool) {
	i, exact := slices.BinarySearchFunc(extents, span.Ref, func(e extent, ref queue.Ref) int { return compareRefs(e.Ref, ref) })
	if !exact {
		i--
	}
	if i < 0 || extents[i].Index != span.Index || extents[i].End() < span.End() {
		return extent{}, false
	}
	return extents[i], true
}
