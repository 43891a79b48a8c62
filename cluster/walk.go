package cluster

import (
	"runtime"

	"github.com/sluicemq/sluice/fsm"
)

// walkStride is how many queues WalkQueues visits before it lets the log go on.
const walkStride = 512

// WalkQueues visits the named queues of every vhost, in no order, as this node
// has them. The log goes on meanwhile: a queue that exists throughout is visited
// once, and each visit sees its queue whole, but not all at one moment. Visit
// must be brief, and must not read messages.
func (n *Node) WalkQueues(visit func(q *fsm.Queue)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	visited := 0
	for v := range n.machine.Vhosts() {
		// A map may change between the steps of a range over it.
		for q := range v.Queues() {
			visit(q)
			if visited++; visited%walkStride == 0 {
				n.mu.Unlock()
				runtime.Gosched() // or this goroutine would take the lock straight back
				n.mu.Lock()
			}
		}
	}
}
