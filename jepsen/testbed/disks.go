package testbed

import (
	"fmt"
	"sync/atomic"

	"github.com/sluicemq/sluice/jepsen/faultfs"
	"github.com/sluicemq/sluice/jepsen/rig"
)

// Disks is what the nodes' data directories are on. Each fault returns what
// undoes it, which reports whether the node met it.
type Disks interface {
	// CutPower stops the nodes at once, and loses what they had not synced. It says what that was.
	CutPower(nodes []*rig.Node, seed uint64) (detail string)
	// Fill leaves room for only so many bytes.
	Fill(n *rig.Node, room int64) (undo func() (met bool))
	// Hang blocks every write.
	Hang(n *rig.Node) (undo func() (met bool))
	// Sync makes durable what the suite itself has done to a stopped node's files.
	Sync(*rig.Node)
	attach(*rig.Node)
}

// simulatedDisks is the test file system in each node's process. It holds the
// log, the snapshots and the messages; the stable store is bbolt's own file.
type simulatedDisks struct{ bed *Bed }

func (simulatedDisks) attach(*rig.Node) {}
func (simulatedDisks) Sync(*rig.Node)   {}

func (d simulatedDisks) CutPower(nodes []*rig.Node, seed uint64) string {
	var lost atomic.Int64
	rig.Together(nodes, func(n *rig.Node) {
		lost.Add(int64(d.bed.controls[n].call(fmt.Sprint("/cut/", seed+uint64(n.Name[len(n.Name)-1]))).WritesLost))
		n.Kill()
	})
	return fmt.Sprintf("%d unsynced changes lost or torn", lost.Load())
}

func (d simulatedDisks) Fill(n *rig.Node, room int64) func() bool {
	return d.impose(n, faultfs.Conditions{Full: true, Room: room})
}

func (d simulatedDisks) Hang(n *rig.Node) func() bool {
	return d.impose(n, faultfs.Conditions{Hung: true})
}

func (d simulatedDisks) impose(n *rig.Node, conditions faultfs.Conditions) func() bool {
	before := d.bed.change(n, func(s *settings) { s.Disk = conditions })
	return func() bool {
		// The count starts again if the fault has ended the process.
		after := d.bed.change(n, func(s *settings) { s.Disk = faultfs.Conditions{} })
		return after.DiskCalls != before.DiskCalls || !n.Running()
	}
}
