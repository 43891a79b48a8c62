package store

import (
	"time"

	"github.com/sluicemq/sluice/cluster/disk"
	"github.com/sluicemq/sluice/queue"
)

// chunkSize is how much memory the active segment takes at a time.
const chunkSize = 2<<20 - disk.Block

// A segment is the log file being written. Records are laid out in memory as
// they will be on disk, so one copy serves both the write and later reads.
type segment struct {
	file    disk.File
	serial  uint64
	first   uint64
	began   time.Time
	extents []extent
	// chunks hold what has not been written, from the start of its first block.
	chunks []chunk
	// end is where the next record goes, and written is how far the file is synced.
	end, written int
	// tableAt is set once it is being sealed.
	tableAt int
}

// recordsEnd returns how much of the file up to offset is records.
func (g *segment) recordsEnd(offset int) int {
	if g.tableAt != 0 {
		return g.tableAt
	}
	return offset
}

// A chunk is the memory for the file from base on. Each begins with a copy of
// the unfinished block that the one before ended in.
type chunk struct {
	base int
	data []byte
}

func blockStart(offset int) int { return offset &^ (disk.Block - 1) }

// reserve returns the memory of the next size bytes of the file.
func (g *segment) reserve(size int) []byte {
	last := &g.chunks[len(g.chunks)-1]
	if len(last.data)+size > cap(last.data) {
		base := blockStart(g.end)
		memory := disk.Aligned(max(chunkSize, g.end-base+size))
		g.chunks = append(g.chunks, chunk{base, append(memory[:0], last.data[base-last.base:]...)})
		last = &g.chunks[len(g.chunks)-1]
	}
	start := len(last.data)
	last.data = last.data[:start+size]
	g.end += size
	return last.data[start : start+size : start+size]
}

// append lays out a record, and returns its data's place in memory.
func (g *segment) append(r *record) []byte {
	g.extents = append(g.extents, extent{queue.Span{Ref: r.Ref, Length: uint32(len(r.data))}, uint32(g.end)})
	memory := g.reserve(headerSize + len(r.data))
	return append(r.appendHeader(memory[:0], g.serial), r.data...)[headerSize:]
}

func (g *segment) fits(dataSize, segmentSize int) bool {
	return g.end+headerSize+dataSize+tableSize(len(g.extents)+1) <= segmentSize
}

// unwritten returns whole blocks that cover all that has not been written. The
// last one, which appends may go on filling, is copied to scratch: a device
// may not be given memory that changes under it.
func (g *segment) unwritten(pieces [][]byte, scratch []byte) (offset int, _ [][]byte) {
	offset = blockStart(g.written)
	for i, c := range g.chunks {
		stop := blockStart(g.end)
		if i+1 < len(g.chunks) {
			stop = g.chunks[i+1].base
		}
		if from := max(offset, c.base); from < stop {
			pieces = append(pieces, c.data[from-c.base:stop-c.base])
		}
	}
	last := g.chunks[len(g.chunks)-1]
	if tail := last.data[blockStart(g.end)-last.base:]; len(tail) > 0 {
		clear(scratch[copy(scratch, tail):])
		pieces = append(pieces, scratch)
	}
	clear(g.chunks[1:])
	g.chunks = append(g.chunks[:0], last)
	return offset, pieces
}
