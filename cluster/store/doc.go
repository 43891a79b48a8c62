// Package store is a node's data directory: the Raft log, the snapshot, and
// the message bytes that queues refer to.
//
// A message is written once, in the log entry that carries it. The log is a run
// of segment files. When Raft is done with a segment it stays for as long as
// messages refer to it, and one that is mostly dead is rewritten with only the
// bytes that are not. Either way a queue.Span finds them.
//
// The stable store lists every file, so a missing or short one is known to be
// damage. Damage is reported, and never repaired by dropping entries: the data
// is set aside whole (Condemn, Settle), and only a Salvage reads it again.
package store
