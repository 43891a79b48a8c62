package broker

import (
	"slices"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

const (
	// chunkSize is the most of a body that goes in one command.
	chunkSize = 256 << 10
	// directSize is the smallest part of a body that is sent without being gathered.
	directSize = 64 << 10
	// maxChunks bounds a message's chunks, which only a client that interleaves
	// tiny frames of several channels can reach. Past it the publish is refused.
	maxChunks = 8192
	// keptHeadSize is the most memory that a channel keeps between publishes.
	keptHeadSize = 4 << 10
)

// WriteBody takes the next part of the body, which must not run past its size.
// A body that comes in parts goes to the log as it arrives.
func (ch *Channel) WriteBody(part []byte) *queue.Error {
	c := ch.conn
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	if ch.closed {
		return nil
	}
	if ch.command != nil {
		return ch.writeCommand(part)
	}
	if ch.chunks > maxChunks {
		return queue.PreconditionFailed.Errorf("the message came in more than %d interleaved pieces", maxChunks)
	}
	ch.remaining -= uint64(len(part))
	if whole := ch.remaining == 0 && ch.chunks == 0 && c.gathering != ch; whole && len(part) <= chunkSize {
		ch.sendPublish(part)
	} else if ch.addPart(part); ch.remaining == 0 {
		ch.endBody()
	}
	return nil
}

// addPart sends a large part as chunks, and gathers small ones into a chunk.
func (ch *Channel) addPart(part []byte) {
	c := ch.conn
	if c.gathering != ch || len(part) >= directSize || len(c.gathered)+len(part) > chunkSize {
		c.sendGathered()
	}
	if len(part) < directSize {
		c.gathering, c.gathered = ch, append(c.gathered, part...)
		return
	}
	for chunk := range slices.Chunk(part, chunkSize) {
		ch.sendChunk(chunk)
	}
}

// endBody sends the publish, after its chunks or with all that was gathered.
func (ch *Channel) endBody() {
	c := ch.conn
	if ch.chunks > 0 {
		c.sendGathered()
		ch.publish.Flags |= fsm.Chunked
	}
	ch.sendPublish(c.gathered)
	c.gathering, c.gathered = nil, c.gathered[:0]
}

func (c *Connection) sendGathered() {
	if c.gathering != nil {
		c.gathering.sendChunk(c.gathered)
		c.gathering, c.gathered = nil, c.gathered[:0]
	}
}

func (ch *Channel) sendChunk(chunk []byte) {
	ch.chunks, ch.holds = ch.chunks+1, true
	ch.append(len(chunk)+fsm.MaxFraming, func(batch []byte) []byte { return fsm.AppendChunk(batch, ch.ID, chunk) })
}

func (ch *Channel) sendPublish(body []byte) {
	p := &ch.publish
	if p.Body = body; !ch.closed {
		ch.append(p.Size(), func(batch []byte) []byte { return p.Append(batch, ch.ID) })
	}
	if p.Body = nil; cap(p.Head) > keptHeadSize {
		p.Head = nil
	}
}
