//go:build !linux

package testbed

import (
	"errors"
	"os/exec"
)

var errNotLinux = errors.New("the root forms of the faults need Linux")

// Sandbox fails: there are no namespaces here.
func Sandbox(*exec.Cmd) error { return errNotLinux }

func checkSandbox() error                { return errNotLinux }
func backingFile(string) (string, error) { return "", errNotLinux }
func shutDown(string) error              { return errNotLinux }
