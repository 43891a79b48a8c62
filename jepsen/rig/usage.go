package rig

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Usage is what a node's process has used, from Linux's /proc.
type Usage struct {
	CPU time.Duration
	// Memory is the resident anonymous memory, and Written the bytes sent to storage.
	Memory, Written int64
}

// clockTick is the unit of /proc's CPU times on every Linux port that Go has.
const clockTick = 10 * time.Millisecond

// Usage returns the running node's use so far.
func (n *Node) Usage() Usage {
	n.cluster.t.Helper()
	// number returns the word that is so many after the last place where the file says label.
	number := func(file, label string, skip int) int64 {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", n.PID(), file))
		at := strings.LastIndex(string(text), label)
		if err != nil || at < 0 {
			n.cluster.t.Fatalf("%s has no %q in its %s: %v", n.Name, label, file, err)
		}
		value, _ := strconv.ParseInt(strings.Fields(string(text[at+len(label):]))[skip], 10, 64)
		return value
	}
	return Usage{
		CPU:    time.Duration(number("stat", ")", 11)+number("stat", ")", 12)) * clockTick,
		Memory: number("status", "RssAnon:", 0) << 10, Written: number("io", "\nwrite_bytes:", 0),
	}
}

// Usage returns the nodes' CPU time and writes together, and the memory of the largest.
func (c *Cluster) Usage() (total Usage) {
	c.t.Helper()
	for _, n := range c.Nodes {
		u := n.Usage()
		total = Usage{total.CPU + u.CPU, max(total.Memory, u.Memory), total.Written + u.Written}
	}
	return total
}

// DiskUse returns the size of the files in the node's data directory.
func (n *Node) DiskUse() (size int64) {
	// Files come and go meanwhile, so one that cannot be read is left out.
	_ = filepath.WalkDir(n.DataDir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
