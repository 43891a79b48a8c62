// Package faultfs is a disk.Dir that can lose power, fill up and hang.
//
// Writes go through to the real files, so a process that is killed leaves all
// of them behind, as the page cache would. Beside them it keeps what is needed
// to undo each change that has not been synced, and a power cut undoes some.
package faultfs

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/cluster/disk"
)

const (
	// sector is the unit that a power cut keeps or loses whole.
	sector = 512
	// syncTime stands in for the device, so that a cut can fall within a sync.
	syncTime = 500 * time.Microsecond
	// removedPrefix hides a file whose removal has not been synced.
	removedPrefix = ".removed-"
)

// Conditions are the faults that last.
type Conditions struct {
	// Hung blocks every change and sync.
	Hung bool
	// Full leaves only Room bytes, and whatever is freed afterwards.
	Full bool
	Room int64
}

// A Device is the disk under any number of directories.
type Device struct {
	mu         sync.Mutex
	changed    sync.Cond
	conditions Conditions
	room       int64
	felt       int
	dirs       []*dir
}

// New returns a healthy device.
func New() *Device {
	d := &Device{}
	d.changed.L = &d.mu
	return d
}

// Set changes the conditions. It returns how many calls have met a fault so far.
func (d *Device) Set(c Conditions) (felt int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c != d.conditions {
		d.conditions, d.room = c, c.Room
	}
	d.changed.Broadcast()
	return d.felt
}

// lock waits until the device answers.
func (d *Device) lock() {
	d.mu.Lock()
	for d.conditions.Hung {
		d.felt++
		d.changed.Wait()
	}
}

// grow accounts for a change of size, unless there is no room for it.
func (d *Device) grow(name string, by int64) error {
	if d.conditions.Full && by > d.room {
		d.felt++
		return &os.PathError{Op: "write", Path: name, Err: syscall.ENOSPC}
	}
	d.room -= by
	return nil
}

// Cut is a power cut. It returns how many unsynced changes it lost, in whole or
// in part. The device never answers again.
func (d *Device) Cut(random *rand.Rand) (lost int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.conditions.Hung = true
	for _, dir := range d.dirs {
		// A journal keeps the directory's changes in order.
		kept := random.IntN(len(dir.unsynced) + 1)
		for _, r := range slices.Backward(dir.unsynced[kept:]) {
			lost, err = lost+1, errors.Join(err, dir.undo(r))
		}
		for name, node := range dir.inodes {
			n, undoErr := node.undo(dir.Dir, name, random)
			lost, err = lost+n, errors.Join(err, undoErr)
		}
	}
	return lost, err
}

// Wrap puts a directory on the device. What it holds counts as synced.
func (d *Device) Wrap(real disk.Dir) disk.Dir {
	d.mu.Lock()
	defer d.mu.Unlock()
	names, _ := real.List()
	for _, name := range names {
		if strings.HasPrefix(name, removedPrefix) {
			_ = real.Remove(name)
		}
	}
	wrapped := &dir{Dir: real, device: d, inodes: map[string]*inode{}}
	d.dirs = append(d.dirs, wrapped)
	return wrapped
}

type dir struct {
	disk.Dir
	device   *Device
	inodes   map[string]*inode
	unsynced []rename
	removals int
}

// A rename is any change to a directory: from nothing it is a creation, and to
// a hidden name a removal.
type rename struct{ from, to string }

func (d *dir) move(from, to string) error {
	err := d.Dir.Rename(from, to)
	if node := d.inodes[from]; err == nil && node != nil {
		d.inodes[to] = node
		delete(d.inodes, from)
	}
	return err
}

func (d *dir) undo(r rename) error {
	if r.from != "" {
		return d.move(r.to, r.from)
	}
	delete(d.inodes, r.to)
	return d.Dir.Remove(r.to)
}

func (d *dir) size(name string) (int64, error) {
	f, err := d.Dir.Open(name, disk.Read)
	if err != nil {
		return 0, err
	}
	size, err := f.Size()
	return size, errors.Join(err, f.Close())
}

func (d *dir) Open(name string, mode disk.Mode) (disk.File, error) {
	if mode == disk.Read {
		return d.Dir.Open(name, mode)
	}
	d.device.lock()
	defer d.device.mu.Unlock()
	size, missing := d.size(name)
	real, err := d.Dir.Open(name, disk.Write) // not Direct: undoing reads and writes at any offset
	if err != nil {
		return nil, err
	}
	if missing != nil {
		d.unsynced = append(d.unsynced, rename{to: name})
	}
	if d.inodes[name] == nil {
		d.inodes[name] = &inode{size: size, syncedSize: size}
	}
	return &file{real, d.device, name, d.inodes[name]}, nil
}

func (d *dir) List() ([]string, error) {
	names, err := d.Dir.List()
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, removedPrefix) }), err
}

func (d *dir) Rename(from, to string) error {
	d.device.lock()
	defer d.device.mu.Unlock()
	if _, err := d.size(from); err != nil {
		return err
	}
	if err := d.remove(to); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return d.rename(from, to)
}

func (d *dir) rename(from, to string) error {
	err := d.move(from, to)
	if err == nil {
		d.unsynced = append(d.unsynced, rename{from, to})
	}
	return err
}

func (d *dir) Remove(name string) error {
	d.device.lock()
	defer d.device.mu.Unlock()
	return d.remove(name)
}

func (d *dir) remove(name string) error {
	size, err := d.size(name)
	if err != nil {
		return err
	}
	d.removals++
	d.device.room += size
	return d.rename(name, fmt.Sprint(removedPrefix, d.removals))
}

func (d *dir) Sync() (err error) {
	time.Sleep(syncTime)
	d.device.lock()
	defer d.device.mu.Unlock()
	for _, r := range d.unsynced {
		if strings.HasPrefix(r.to, removedPrefix) {
			delete(d.inodes, r.to)
			err = errors.Join(err, d.Dir.Remove(r.to))
		}
	}
	d.unsynced = nil
	return err
}

func (d *dir) Free() (int64, error) {
	d.device.mu.Lock()
	defer d.device.mu.Unlock()
	if !d.device.conditions.Full {
		return d.Dir.Free()
	}
	d.device.felt++
	return d.device.room, nil
}
