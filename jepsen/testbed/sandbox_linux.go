package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// Sandbox has a command run in network and mount namespaces of its own, so that
// its links, rules and mounts touch nothing else and go when it does.
func Sandbox(command *exec.Cmd) error {
	command.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS, Pdeathsig: syscall.SIGTERM}
	return nil
}

func checkSandbox() error {
	for _, kind := range []string{"net", "mnt"} {
		own, ownErr := os.Readlink("/proc/self/ns/" + kind)
		parents, parentErr := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", os.Getppid(), kind))
		if err := errors.Join(ownErr, parentErr); err != nil {
			return err
		} else if own == parents {
			return fmt.Errorf("this process has no %s namespace of its own", kind)
		}
	}
	return nil
}

// backingFile returns the file behind the loop device that a path is on.
func backingFile(path string) (string, error) {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return "", err
	}
	name, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", unix.Major(stat.Dev), unix.Minor(stat.Dev)))
	return string(name), err
}

// From linux/ext4.h.
const (
	ext4IocShutdown          = 0x8004587d
	ext4GoingFlagsNoLogFlush = 2
)

// shutDown stops an ext4 file system as a power cut would.
func shutDown(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(unix.IoctlSetPointerInt(int(dir.Fd()), ext4IocShutdown, ext4GoingFlagsNoLogFlush), dir.Close())
}
