package queue

// Reason says why a message left a queue without an acknowledgement, or never
// entered one. The values are stored: add new ones at the end.
type Reason uint8

// The reasons. The first four are RabbitMQ's dead-letter reasons.
const (
	Expired Reason = iota
	Rejected
	Overflowed
	DeliveryLimit
	AutoDeleted
	Purged
	Deleted
	AutoAcked
	Duplicate
	Unroutable
	Cycled
	ReasonCount
)

var reasonNames = [ReasonCount]string{
	"expired", "rejected", "maxlen", "delivery_limit", "auto_deleted",
	"purged", "deleted", "auto_ack", "duplicate", "unroutable", "cycle",
}

func (r Reason) String() string { return reasonNames[r] }
