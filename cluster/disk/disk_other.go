//go:build !linux

package disk

import "os"

func bypassCache(*os.File) {}

// Allocate sets the size only. Sync is os.File's, which on macOS is F_FULLFSYNC.
func (f osFile) Allocate(size int64) error { return f.Truncate(size) }
