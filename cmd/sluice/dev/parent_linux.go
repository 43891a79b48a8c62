package dev

import "syscall"

// endWithParent keeps kill -9 of this command from leaving its nodes running.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
