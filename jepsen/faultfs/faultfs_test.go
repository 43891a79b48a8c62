package faultfs

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/cluster/disk"
	"github.com/sluicemq/sluice/jepsen/rig"
)

func open(t *testing.T, dir disk.Dir, name string) disk.File {
	t.Helper()
	f, err := dir.Open(name, disk.Write)
	rig.Must(t, err)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func sectors(letters string) (data []byte) {
	for _, letter := range []byte(letters) {
		data = append(data, bytes.Repeat([]byte{letter}, sector)...)
	}
	return data
}

// afterCuts returns every state that look finds after a power cut, over many seeds.
func afterCuts(t *testing.T, before func(disk.Dir), look func(path string) string) (states []string) {
	for seed := range uint64(150) {
		path, device := t.TempDir(), New()
		before(device.Wrap(disk.OS(path)))
		_, err := device.Cut(rand.New(rand.NewPCG(seed, 0)))
		rig.Must(t, err)
		states = append(states, look(path))
	}
	slices.Sort(states)
	return slices.Compact(states)
}

func TestACutKeepsWhatWasSyncedAndTearsTheRest(t *testing.T) {
	states := afterCuts(t, func(dir disk.Dir) {
		f := open(t, dir, "f")
		rig.Must(t, f.Write(0, sectors("aa")), f.Sync(), dir.Sync(), f.Write(sector, sectors("b"), sectors("c")))
	}, func(path string) (letters string) {
		data, err := os.ReadFile(filepath.Join(path, "f"))
		rig.Must(t, err)
		for s := range slices.Chunk(data, sector) {
			letters += string(slices.Compact(s))
		}
		return letters
	})
	if want := []string{"aa", "aa\x00", "aac", "ab", "ab\x00", "abc"}; !slices.Equal(states, want) {
		t.Fatalf("got %q, want %q", states, want)
	}
}

func TestACutUndoesTheLastChangesToADirectory(t *testing.T) {
	states := afterCuts(t, func(dir disk.Dir) {
		rig.Must(t, open(t, dir, "a").Sync(), open(t, dir, "b").Sync(), dir.Sync())
		rig.Must(t, open(t, dir, "c").Sync(), dir.Rename("a", "d"), dir.Remove("b"))
	}, func(path string) string {
		names, err := New().Wrap(disk.OS(path)).List()
		rig.Must(t, err)
		return strings.Join(names, "")
	})
	if want := []string{"ab", "abc", "bcd", "cd"}; !slices.Equal(states, want) {
		t.Fatalf("got %q, want %q", states, want)
	}
}

func TestAFullDeviceRefusesGrowthUntilSomethingIsFreed(t *testing.T) {
	device := New()
	dir := device.Wrap(disk.OS(t.TempDir()))
	f := open(t, dir, "f")
	rig.Must(t, f.Allocate(sector), open(t, dir, "ballast").Allocate(sector))
	device.Set(Conditions{Full: true})
	rig.Must(t, f.Write(0, sectors("a")))
	if err := f.Write(sector, sectors("b")); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("growing gave %v", err)
	}
	rig.Must(t, dir.Remove("ballast"), f.Write(sector, sectors("b")))
	if free, _ := dir.Free(); free != 0 {
		t.Fatalf("%d bytes are free", free)
	}
}

func TestAHungDeviceAnswersOnlyOnceItIsReleased(t *testing.T) {
	device := New()
	f := open(t, device.Wrap(disk.OS(t.TempDir())), "f")
	device.Set(Conditions{Hung: true})
	synced := make(chan error, 1)
	go func() { synced <- f.Sync() }()
	for device.Set(Conditions{Hung: true}) == 0 {
		if len(synced) > 0 {
			t.Fatal("it synced")
		}
	}
	device.Set(Conditions{})
	rig.Must(t, <-synced)
}
