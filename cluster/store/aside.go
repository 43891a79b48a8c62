package store

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/sluicemq/sluice/cluster/disk"
)

// Data changes places in steps that can each be repeated. A directory's name
// says which step is under way, so Settle can finish after a crash.
const (
	// condemnedName is being filled with the node's damaged data.
	condemnedName = "set-aside.new"
	// asideName holds that data until the node has copied the cluster's.
	asideName = "set-aside"
	// discardedName is being deleted.
	discardedName = "set-aside.old"
	reasonName    = "REASON"
)

// dataNames are the entries that make up a store. FORMAT, which says that the
// rest is whole, is last.
var dataNames = []string{logDirName, stableName, formatName}

func exists(path ...string) bool {
	_, err := os.Lstat(filepath.Join(path...))
	return err == nil
}

// move moves those of the names that are in one directory to another, durably.
func move(from, to string, names ...string) error {
	for _, name := range names {
		if err := os.Rename(filepath.Join(from, name), filepath.Join(to, name)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return errors.Join(disk.OS(to).Sync(), disk.OS(from).Sync())
}

func rename(dir, from, to string) error {
	if err := disk.OS(dir).Rename(from, to); err != nil {
		return err
	}
	return disk.OS(dir).Sync()
}

// Condemn marks a data directory, which may be open, as damaged. The next
// Settle sets its data aside.
func Condemn(path string, damage *Damage) error {
	_ = os.Truncate(filepath.Join(path, logDirName, reserveName), 0) // the disk may be full
	dir := filepath.Join(path, condemnedName)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	_ = writeFile(disk.OS(dir), reasonName, []byte(damage.Text)) // it is only for people
	return disk.OS(path).Sync()
}

// Settle finishes any setting aside or rebuilding that is under way in a locked
// data directory. It leaves one of a newer format untouched.
func Settle(path string) error {
	if _, err := checkFormat(path); err != nil && !errors.As(err, new(*Damage)) {
		return err
	}
	if condemned := filepath.Join(path, condemnedName); exists(condemned) {
		if err := move(path, condemned, dataNames...); err != nil {
			return err
		}
		// What was set aside before is what the node voted with. This is only
		// an unfinished copy, and keeping each would have no bound.
		next := asideName
		if exists(path, asideName) {
			next = discardedName
		}
		if err := errors.Join(os.RemoveAll(filepath.Join(path, discardedName)), rename(path, condemnedName, next)); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(filepath.Join(path, discardedName)), finishRebuild(path))
}

// Aside reports whether a data directory holds data that was set aside, and why.
func Aside(path string) (reason string, found bool) {
	if text, _ := os.ReadFile(filepath.Join(path, asideName, reasonName)); len(text) > 0 {
		return string(text), true
	}
	return "its data was damaged", exists(path, asideName)
}

// DropAside deletes the data that was set aside, now that a cluster has all of
// it. Unless it is known to be that cluster's it is kept, under the name returned.
func DropAside(path, cluster string) (kept string, err error) {
	if !belongsTo(filepath.Join(path, asideName), cluster) {
		kept = formerName()
		return kept, rename(path, asideName, kept)
	}
	if err := rename(path, asideName, discardedName); err != nil {
		return "", err
	}
	return "", os.RemoveAll(filepath.Join(path, discardedName))
}

// formerName names data that only an operator may delete.
func formerName() string {
	return "former-" + time.Now().UTC().Format("20060102-150405.000")
}
