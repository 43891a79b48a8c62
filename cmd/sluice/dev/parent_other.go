//go:build !linux

package dev

import "syscall"

func endWithParent() *syscall.SysProcAttr { return nil }
