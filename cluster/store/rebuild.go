package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// The steps of a rebuild, as directories within the data directory.
const (
	// buildingName holds a store that is not yet whole.
	buildingName = "rebuild.new"
	// builtName holds a whole one, and is being given the data that it replaces.
	builtName = "rebuild.done"
	// arrivingName is being emptied into the data directory.
	arrivingName = "rebuild.arriving"
	replacedName = "replaced"
)

// allDataNames are the entries that a rebuild replaces.
var allDataNames = append([]string{asideName}, dataNames...)

// HasData reports whether a directory holds a node's data, in any condition.
func HasData(path string) bool {
	return slices.ContainsFunc(allDataNames, func(name string) bool { return exists(path, name) })
}

// Rebuild has fill write a new store, which then takes the place of what a
// locked data directory holds. That is kept, in a directory whose name starts
// with "former-". If fill fails, nothing has changed.
func Rebuild(path string, fill func(*Store) error) error {
	building := filepath.Join(path, buildingName)
	if err := errors.Join(os.RemoveAll(building), os.Mkdir(building, 0o700)); err != nil {
		return err
	}
	s, err := Open(Options{Path: building})
	if err == nil {
		err = errors.Join(fill(s), s.Close(), giveToOwner(path, buildingName))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(building))
	}
	if err := rename(path, buildingName, builtName); err != nil {
		return err
	}
	return finishRebuild(path)
}

// giveToOwner gives what root has built to the data directory's owner, as whom
// the node will run. Under systemd's DynamicUser, only root can rebuild.
func giveToOwner(path, built string) error {
	info, err := os.Stat(path)
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	root, err := os.OpenRoot(path) // the owner's links must not lead root elsewhere
	if err != nil {
		return err
	}
	return errors.Join(fs.WalkDir(root.FS(), built, func(name string, _ fs.DirEntry, err error) error {
		return errors.Join(err, root.Lchown(name, int(owner.Uid), int(owner.Gid)))
	}), root.Close())
}

func finishRebuild(path string) error {
	if exists(path, builtName) {
		if replaced := filepath.Join(path, builtName, replacedName); HasData(path) {
			if err := errors.Join(os.MkdirAll(replaced, 0o700), move(path, replaced, allDataNames...)); err != nil {
				return err
			}
		}
		if err := rename(path, builtName, arrivingName); err != nil {
			return err
		}
	}
	arriving := filepath.Join(path, arrivingName)
	if !exists(arriving) {
		return nil
	}
	if exists(arriving, replacedName) {
		if err := rename(path, filepath.Join(arrivingName, replacedName), formerName()); err != nil {
			return err
		}
	}
	if err := move(arriving, path, dataNames...); err != nil {
		return err
	}
	return os.RemoveAll(arriving)
}

// checkUnbuilt keeps a restore that was cut short from passing for a fresh node.
func checkUnbuilt(path string) error {
	if exists(path, buildingName) {
		return fmt.Errorf("a restore into %s did not finish: run it again, or delete %s there", path, buildingName)
	}
	return nil
}
