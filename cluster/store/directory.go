package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sluicemq/sluice/cluster/disk"
)

// FormatVersion is the version of the data directory that this code writes,
// and the newest that it opens.
const FormatVersion = 1

// The entries of a data directory.
const (
	formatName = "FORMAT"
	stableName = "stable.db"
	logDirName = "log"
)

// formatLine carries a checksum, so that damage is not taken for a newer version.
func formatLine(version int) string {
	text := fmt.Sprintf("sluice data format %d", version)
	return fmt.Sprintf("%s %08x\n", text, checksum([]byte(text)))
}

// Lock creates a data directory if need be, and keeps other processes out of it
// until the returned file is closed.
func Lock(path string) (*os.File, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("the data directory %s is locked by another process: %w", path, err), dir.Close())
	}
	return dir, nil
}

// checkFormat reports whether the directory has yet to be set up. FORMAT is
// written before the first segment, and after all else.
func checkFormat(path string) (fresh bool, err error) {
	text, err := os.ReadFile(filepath.Join(path, formatName))
	if errors.Is(err, os.ErrNotExist) {
		names, _ := disk.OS(filepath.Join(path, logDirName)).List()
		for _, name := range names {
			if ours(name) {
				return false, damaged("the file %s is missing", formatName)
			}
		}
		if m, err := readManifest(path); err == nil && m.Active != 0 {
			return false, damaged("the file %s and the log are missing", formatName)
		}
		return true, nil
	} else if err != nil {
		return false, err
	}
	var version int
	if _, err := fmt.Sscanf(string(text), "sluice data format %d", &version); err != nil || string(text) != formatLine(version) {
		return false, damaged("the file %s is damaged", formatName)
	}
	if version > FormatVersion {
		return false, fmt.Errorf("the data directory %s has format %d, and this Sluice reads up to %d; run the newer release that wrote it",
			path, version, FormatVersion)
	}
	return false, nil
}

func writeFormat(path string) error {
	dir, temporary := disk.OS(path), formatName+".new"
	if err := errors.Join(writeFile(dir, temporary, []byte(formatLine(FormatVersion))), dir.Sync()); err != nil {
		return err
	}
	// The parent too, or a power cut could take the new directory with it.
	return errors.Join(dir.Rename(temporary, formatName), dir.Sync(), disk.OS(filepath.Dir(filepath.Clean(path))).Sync())
}

func writeFile(dir disk.Dir, name string, pieces ...[]byte) error {
	f, err := dir.Open(name, disk.Write)
	if err != nil {
		return err
	}
	return errors.Join(f.Write(0, pieces...), f.Sync(), f.Close())
}
