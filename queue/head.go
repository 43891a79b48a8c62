package queue

import (
	"strconv"

	"github.com/sluicemq/sluice/queue/wire"
)

// A Head is all of a published message but its body. In the log a message is
// a blob that holds its head, followed by a blob that holds its body.
type Head struct {
	Exchange   []byte
	RoutingKey []byte
	Properties Properties
	// Native holds what the publisher's protocol needs, beyond the properties
	// and the body, to give the message back as it came. Routing ignores it.
	Native []byte
}

// Append appends the head's encoding.
func (h *Head) Append(dst []byte) []byte {
	dst = wire.AppendShort(dst, h.Exchange)
	dst = wire.AppendShort(dst, h.RoutingKey)
	dst = wire.AppendCounted(dst, h.Native)
	return append(dst, h.Properties...)
}

// Parse sets the head to a view of data.
func (h *Head) Parse(data []byte) error {
	r := wire.NewReader(data)
	h.Exchange, h.RoutingKey, h.Native = r.Short(), r.Short(), r.Counted()
	h.Properties = r.Rest()
	return r.Err()
}

// CopyKeys appends the routing keys named in a header such as CC.
func (h *Head) CopyKeys(keys [][]byte, header string) [][]byte {
	for key := range h.Properties.Headers().Get(header).Items() {
		if key.IsText() && len(key.Data) <= wire.MaxShort {
			keys = append(keys, key.Data)
		}
	}
	return keys
}

// TTL returns the expiration property in milliseconds, if it holds a number.
func (h *Head) TTL() (millis int64, ok bool) {
	if !h.Properties.Has(Expiration) {
		return 0, false
	}
	millis, err := strconv.ParseInt(string(h.Properties.Get(Expiration)), 10, 64)
	return millis, err == nil && millis >= 0
}
