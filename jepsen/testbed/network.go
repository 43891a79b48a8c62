package testbed

import (
	"github.com/sluicemq/sluice/jepsen/rig"
)

// A Link is the connections that one node makes to another, by name.
type Link struct{ From, To string }

// A Condition is what is wrong with a link.
type Condition uint8

// The conditions.
const (
	// Cut passes nothing. What was sent arrives after healing, as TCP would have it.
	Cut Condition = iota + 1
	// Mute passes requests, and holds back their answers.
	Mute
	// Slow delays all that passes, and Lossy some of it, by a retransmission.
	Slow
	Lossy
	// Resetting breaks connections as they carry data.
	Resetting
)

// A Network is what lies between the nodes. Clients always reach them.
type Network interface {
	// Set replaces the links' conditions; nil heals them. It returns how many
	// packets or writes met the conditions before.
	Set(map[Link]Condition) (met int)
	attach(*rig.Node)
}
