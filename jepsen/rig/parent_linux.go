package rig

import "syscall"

// dieWithParent keeps a test that is killed from leaving brokers behind.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
