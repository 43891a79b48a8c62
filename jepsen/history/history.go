// Package history is the record of one run: what the clients asked for, what
// they were told, and what was done to the cluster meanwhile.
//
// One process makes the whole record, so all its times are from one monotonic
// clock and can be compared.
package history

import (
	"fmt"
	"sync"
	"time"
)

// Time counts from the start of the run. Zero is never.
type Time = time.Duration

// An Outcome is what a client knows of an operation.
type Outcome string

// The outcomes.
const (
	// OK took effect.
	OK Outcome = "ok"
	// Failed did not, and never will.
	Failed Outcome = "failed"
	// Unknown timed out or lost its connection. It may take effect at any later time.
	Unknown Outcome = "unknown"
)

// An Op is what all operations have.
type Op struct {
	Node       string
	Start, End Time
	Outcome    Outcome
}

// A Copy is one message in one queue. IDs rise in the order of publishing.
type Copy struct {
	Queue string
	ID    uint64
}

func (c Copy) String() string { return fmt.Sprintf("message %d in %s", c.ID, c.Queue) }

// A Publish puts all of its copies in their queues, or none: it is one
// message, a fan-out or a transaction.
type Publish struct {
	Op
	Channel int64
	Copies  []Copy
	// Expires is set if it has a time to live.
	Expires bool `json:",omitzero"`
	// RolledBack is set if it failed because the client wanted that.
	RolledBack bool `json:",omitzero"`
}

// A Settlement is what a consumer did with a delivery.
type Settlement string

// The settlements. A delivery whose consumer was lost has none.
const (
	Ack     Settlement = "ack"
	Requeue Settlement = "requeue"
	Reject  Settlement = "reject"
)

// A Delivery is a message handed to a consumer, or leased by a query.
type Delivery struct {
	Copy
	Node    string
	Channel int64
	// Prefetch is the most that the channel asked to hold.
	Prefetch    int
	Altered     bool `json:",omitzero"`
	Redelivered bool `json:",omitzero"`
	// Origin is the queue that it was dead-lettered from, and Reason is why.
	Origin, Reason string     `json:",omitzero"`
	Settlement     Settlement `json:",omitzero"`
	// The broker chose the consumer after Since and before At. A paused node
	// may pass a delivery on long after the cluster has taken it back.
	Since, At Time
	// Settled is just before the settlement was sent. Committed is when a
	// later reply showed that it had taken effect.
	Settled, Committed Time
}

// A Sighting is a message shown to a browser. A browser goes on from where it
// was, on any node, through a queue that nothing consumes meanwhile.
type Sighting struct {
	Copy
	Browser  int64
	Position uint64
	Altered  bool `json:",omitzero"`
	At       Time
}

// A Use is a time for all of which a queue is known to have had a consumer.
type Use struct {
	Queue       string
	Exclusive   bool `json:",omitzero"`
	From, Until Time
}

// A Probe asks whether a queue exists.
type Probe struct {
	Op
	Queue  string
	Exists bool
}

// A Verb is the kind of a Call.
type Verb string

// The verbs.
const (
	Declare Verb = "declare"
	Enqueue Verb = "publish"
	Take    Verb = "query"
	Browse  Verb = "browse"
)

// A Call is an operation on a queue whose whole history must be linearizable.
type Call struct {
	Op
	Queue string
	Verb  Verb
	// Most is how many messages were asked for.
	Most int `json:",omitzero"`
	// IDs is the message published, or those returned.
	IDs []uint64 `json:",omitzero"`
	// Ready is what a declare counted. First and Next are a browse's start and
	// end, unless it found the queue Absent.
	Ready       int    `json:",omitzero"`
	First, Next uint64 `json:",omitzero"`
	Absent      bool   `json:",omitzero"`
}

// Rules are the arguments of a queue that the checkers must know.
type Rules struct {
	// Limit is qpid.max_count, and DeleteAfter is qpid.auto_delete_timeout.
	Limit       int           `json:",omitzero"`
	DeleteAfter time.Duration `json:",omitzero"`
}

// A Fault is one injection.
type Fault struct {
	Name, Detail string
	Start, End   Time
	// Fired is set if it was seen to take hold.
	Fired bool
}

// A Minority is a node that could reach no majority for all of a time.
type Minority struct {
	Node        string
	From, Until Time
}

// A Recovery is the wait, after healing, for every node to confirm a publish.
type Recovery struct {
	Start, End Time
	// Error says what was still amiss at the deadline.
	Error string `json:",omitzero"`
}

// A Damage is harm done to stopped nodes' files.
type Damage struct {
	Nodes []string
	At    Time
	// Majority is set if too few nodes were left whole. Such damage is undone
	// at Undone, and Silent lists the nodes that had not reported it by then.
	Majority bool     `json:",omitzero"`
	Undone   Time     `json:",omitzero"`
	Silent   []string `json:",omitzero"`
}

// A Verification is every node's digest at one log index.
type Verification struct {
	Index   uint64
	Digests map[string]string
}

// A History may be added to by many goroutines, and is read once they have ended.
type History struct {
	Rules      map[string]Rules
	Publishes  []Publish
	Deliveries []Delivery
	Sightings  []Sighting
	Uses       []Use
	Probes     []Probe
	Calls      []Call

	Faults        []Fault
	Minorities    []Minority
	Recoveries    []Recovery
	Damages       []Damage
	Verifications []Verification
	// Problems are what fails a run apart from the checkers: a crash, an answer
	// that no client should get, a drain that did not finish.
	Problems []string

	// Began is the time of day at which the run started.
	Began time.Time
	mu    sync.Mutex
}

// New returns a history that starts now.
func New() *History { return &History{Rules: map[string]Rules{}, Began: time.Now()} }

// Now returns the present time.
func (h *History) Now() Time { return time.Since(h.Began) }

// Add appends to one of the history's lists.
func Add[T any](h *History, list *[]T, items ...T) {
	h.mu.Lock()
	defer h.mu.Unlock()
	*list = append(*list, items...)
}

// SetRules records a queue's rules.
func (h *History) SetRules(queue string, rules Rules) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.Rules[queue] = rules
}

// Problemf records a problem.
func (h *History) Problemf(format string, args ...any) {
	Add(h, &h.Problems, fmt.Sprintf("at %v: ", h.Now().Round(time.Millisecond))+fmt.Sprintf(format, args...))
}

// Ops returns every operation that has an outcome.
func (h *History) Ops() (ops []Op) {
	for _, p := range h.Publishes {
		ops = append(ops, p.Op)
	}
	for _, c := range h.Calls {
		ops = append(ops, c.Op)
	}
	for _, p := range h.Probes {
		ops = append(ops, p.Op)
	}
	for _, d := range h.Deliveries {
		if d.Committed != 0 {
			ops = append(ops, Op{d.Node, d.Settled, d.Committed, OK})
		} else if d.Settled != 0 {
			ops = append(ops, Op{d.Node, d.Settled, d.Settled, Unknown})
		}
	}
	return ops
}
