package workload

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
)

// newMessage returns the next message. Most are small, and a few are larger
// than a log entry.
func (c *client) newMessage() (id uint64, body []byte) {
	size := c.random.IntN(300)
	if c.chance(400) {
		size = 256<<10 + c.random.IntN(100<<10)
	} else if c.chance(12) {
		size = c.random.IntN(16 << 10)
	}
	id = c.lastID.Add(1)
	return id, bodyOf(id, size)
}

// bodyOf returns text that follows from the number and the size at its start.
func bodyOf(id uint64, size int) []byte {
	body := fmt.Appendf(make([]byte, 0, size+48), "%d %d ", id, size)
	for filler := rand.NewPCG(id, 0); len(body) < size; {
		body = strconv.AppendUint(body, filler.Uint64(), 36)
	}
	return body
}

// identify returns the message that a body claims to be, and whether it differs from that.
func identify(body []byte) (id uint64, altered bool) {
	var size int
	_, err := fmt.Sscan(string(body[:min(len(body), 48)]), &id, &size)
	return id, err != nil || size < 0 || size > len(body) || !bytes.Equal(body, bodyOf(id, size))
}
