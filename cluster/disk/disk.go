// Package disk is the small part of a file system that the log needs. Tests
// replace it with one that loses what was not synced.
package disk

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Mode says how to open a file.
type Mode uint8

// The modes.
const (
	// Read opens an existing file for reading.
	Read Mode = iota
	// Write opens a file for reading and writing, and creates it if need be.
	Write
	// Direct is Write past the page cache, where the file system allows it.
	// Offsets, lengths and memory must then be multiples of Block.
	Direct
)

// Block is the alignment that Direct needs.
const Block = 4096

// A Dir is one flat directory. Creating, renaming and removing files is
// durable only after Sync.
type Dir interface {
	Open(name string, mode Mode) (File, error)
	List() ([]string, error)
	Rename(from, to string) error
	Remove(name string) error
	Sync() error
	// Free returns the bytes that can still be written.
	Free() (int64, error)
}

// A File is an open file. Its contents and size are durable only after Sync.
type File interface {
	io.ReaderAt
	io.Closer
	// Write writes the pieces one after another from offset.
	Write(offset int64, pieces ...[]byte) error
	// Allocate reserves space, so that writing within size cannot fail for want of it.
	Allocate(size int64) error
	Truncate(size int64) error
	Size() (int64, error)
	Sync() error
}

// Aligned returns zeroed memory that a Direct file can be written from.
func Aligned(size int) []byte {
	memory := make([]byte, size+Block)
	skip := int(-uintptr(unsafe.Pointer(&memory[0])) % Block)
	return memory[skip : skip+size : skip+size]
}

// OS is the Dir at a path.
type OS string

// Open implements Dir.
func (d OS) Open(name string, mode Mode) (File, error) {
	flags := os.O_RDWR | os.O_CREATE
	if mode == Read {
		flags = os.O_RDONLY
	}
	f, err := os.OpenFile(filepath.Join(string(d), name), flags, 0o600)
	if err != nil {
		return nil, err
	}
	if mode == Direct {
		bypassCache(f)
	}
	return osFile{f}, nil
}

// List implements Dir.
func (d OS) List() (names []string, err error) {
	entries, err := os.ReadDir(string(d))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

// Rename implements Dir.
func (d OS) Rename(from, to string) error {
	return os.Rename(filepath.Join(string(d), from), filepath.Join(string(d), to))
}

// Remove implements Dir.
func (d OS) Remove(name string) error { return os.Remove(filepath.Join(string(d), name)) }

// Sync implements Dir.
func (d OS) Sync() error {
	f, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Free implements Dir.
func (d OS) Free() (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(string(d), &stat)
	return int64(stat.Bavail * uint64(stat.Bsize)), err
}

type osFile struct{ *os.File }

func (f osFile) Write(offset int64, pieces ...[]byte) error {
	for len(pieces) > 0 {
		n, err := unix.Pwritev(int(f.Fd()), pieces, offset)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return &os.PathError{Op: "write", Path: f.Name(), Err: err}
		}
		offset += int64(n)
		for len(pieces) > 0 && n >= len(pieces[0]) {
			n, pieces = n-len(pieces[0]), pieces[1:]
		}
		if n > 0 {
			pieces = append([][]byte{pieces[0][n:]}, pieces[1:]...)
		}
	}
	return nil
}

func (f osFile) Size() (int64, error) { return f.Seek(0, io.SeekEnd) }
