// Package cluster runs one node: it orders commands through Raft, applies them
// to the state machine, and keeps the node a member of its cluster.
//
// A command's way is: Session.Append puts it in the open batch; the batch goes
// to the leader as one entry; every node applies the entry; and each node's
// Listener gets the effects that concern its own clients.
package cluster
