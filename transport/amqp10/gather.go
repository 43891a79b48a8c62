package amqp10

import (
	"sync"

	"github.com/sluicemq/sluice/transport/amqp10/message"
)

// maxGathered is how many of the largest messages a connection may have
// under way at once. The link that passes it is closed.
const maxGathered = 4

// A partial is the frames so far of a message. They cannot go to the log as
// they come: a footer may follow the body, and the sender may abort.
type partial struct{ payload []byte }

// partials spares each large message the allocating, clearing and growing of its memory.
var partials = sync.Pool{New: func() any { return new(partial) }}

// gather adds a frame's payload to the link's unfinished message.
func (l *incoming) gather(payload []byte) *fault {
	switch {
	case l.partial != nil:
	case l.gathering == 0:
		l.partial, l.gathering = partials.Get().(*partial), 1
	default: // one from the pool may be large, whatever it holds, so a connection has only one
		l.partial, l.gathering = new(partial), l.gathering+1
	}
	p, limit := l.partial, l.maxMessageSize()
	switch size := int64(len(p.payload) + len(payload)); {
	case size > limit:
		return l.tooLarge()
	case l.gathered+int64(len(payload)) > maxGathered*limit:
		return resourceLimitExceeded.errorf("the connection's unfinished messages take more than %d times max-message-size", maxGathered)
	case size > int64(cap(p.payload)): // doubling, where append would copy a large message five times over
		p.payload = append(make([]byte, 0, min(2*size, limit)), p.payload...)
	}
	p.payload, l.gathered = append(p.payload, payload...), l.gathered+int64(len(payload))
	return nil
}

func (l *incoming) tooLarge() *fault {
	return messageSizeExceeded.errorf("the message is larger than %d bytes (max-message-size)", l.broker.Limits.MaxMessageSize)
}

func (l *incoming) dropPartial() {
	l.sections = message.Sections{} // or an idle connection would keep its last large message
	if p := l.partial; p != nil {
		l.gathered, l.gathering = l.gathered-int64(len(p.payload)), l.gathering-1
		l.partial, p.payload = nil, p.payload[:0]
		partials.Put(p)
	}
}
