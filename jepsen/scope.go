package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/sluicemq/sluice/jepsen/history"
	"github.com/sluicemq/sluice/jepsen/rig"
)

// A scope is to a run what testing.T is to a test. Its failures go into the history.
type scope struct {
	history  *history.History
	cleanups []func()
}

// within runs a function until it returns or fails, and then its cleanups.
func within(h *history.History, run func(*scope)) {
	s := &scope{history: h}
	contain := func(f func()) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			f()
		}()
		<-done
	}
	contain(func() { run(s) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		contain(cleanup)
	}
}

func (s *scope) Fatalf(format string, args ...any) {
	s.history.Problemf(format, args...)
	runtime.Goexit()
}

func (*scope) Helper()                         {}
func (*scope) Logf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
func (s *scope) Cleanup(f func())              { s.cleanups = append(s.cleanups, f) }

// Failed is never true, so that the rig prints no logs: they are kept whole.
func (*scope) Failed() bool { return false }

func (s *scope) TempDir() string {
	dir, err := os.MkdirTemp("", "sluice-jepsen-")
	rig.Must(s, err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
