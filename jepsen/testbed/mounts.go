package testbed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sluicemq/sluice/cluster/disk"
	"github.com/sluicemq/sluice/jepsen/rig"
)

// mounts is Disks in which each node has a file system of its own.
type mounts struct {
	t     rig.T
	tmpfs bool
	of    map[*rig.Node]*mount
}

// A mount has no image if it is a tmpfs.
type mount struct{ image, path string }

const mountSize = 384 << 20

func (m *mounts) attach(n *rig.Node) {
	rig.Must(m.t, checkSandbox())
	dir := m.t.TempDir()
	own := &mount{path: filepath.Join(dir, "mount")}
	rig.Must(m.t, os.Mkdir(own.path, 0o700))
	if m.tmpfs {
		run(m.t, "", "mount", "-t", "tmpfs", "-o", fmt.Sprint("size=", mountSize/4), "tmpfs", own.path)
	} else {
		own.image = filepath.Join(dir, "ext4.img")
		run(m.t, "", "mkfs.ext4", "-q", "-m", "0", "-b", "4096", own.image, fmt.Sprint(mountSize>>20, "M"))
		run(m.t, "", "mount", "-o", "loop", own.image, own.path)
	}
	m.t.Cleanup(func() { run(m.t, "", "umount", own.path) })
	m.of[n], n.DataDir = own, filepath.Join(own.path, "data")
}

// loop returns the node's mount, once the kernel has confirmed that it is on a
// loop device backed by the suite's own image. Nothing else may be frozen or shut down.
func (m *mounts) loop(n *rig.Node) *mount {
	own := m.of[n]
	backing, err := backingFile(own.path)
	if image, _ := filepath.EvalSymlinks(own.image); err != nil || own.image == "" || strings.TrimSpace(backing) != image {
		m.t.Fatalf("%s is not on a loop device of the suite's own (%q, %v)", own.path, backing, err)
	}
	return own
}

func (m *mounts) CutPower(nodes []*rig.Node, _ uint64) string {
	for _, n := range nodes {
		m.loop(n)
	}
	// Stopped first: with no power, a node cannot react to its disk's errors.
	for _, n := range nodes {
		n.Signal(syscall.SIGSTOP)
	}
	for _, n := range nodes {
		rig.Must(m.t, shutDown(m.of[n].path))
	}
	rig.Together(nodes, (*rig.Node).Kill)
	for _, n := range nodes {
		run(m.t, "", "umount", m.of[n].path)
		run(m.t, "", "mount", "-o", "loop", m.of[n].image, m.of[n].path)
	}
	return "ext4 shut down without flushing its journal"
}

func (m *mounts) Sync(n *rig.Node) { run(m.t, "", "sync", "--file-system", m.of[n].path) }

func (m *mounts) Fill(n *rig.Node, room int64) func() bool {
	const name = "ballast"
	dir := disk.OS(m.of[n].path)
	ballast, err := dir.Open(name, disk.Write)
	rig.Must(m.t, err)
	// By halves, because the node is writing too, and a step that finds no space is undone whole.
	var free, size int64
	for range 24 {
		if free, err = dir.Free(); err != nil || free <= room {
			break
		}
		if step := max((free-room)/2, disk.Block); ballast.Allocate(size+step) == nil {
			size += step
		}
	}
	rig.Must(m.t, errors.Join(err, ballast.Close()))
	return func() bool {
		rig.Must(m.t, dir.Remove(name))
		return free < DiskFreeLimit
	}
}

func (m *mounts) Hang(n *rig.Node) func() bool {
	path, frozen := m.loop(n).path, true
	thaw := func() bool {
		if frozen {
			frozen = false
			run(m.t, "", "fsfreeze", "--unfreeze", path)
		}
		return true
	}
	run(m.t, "", "fsfreeze", "--freeze", path)
	m.t.Cleanup(func() { thaw() }) // or its node could not be killed
	return thaw
}
