package fsm

import (
	"strings"
	"testing"
)

func TestASnapshotHasWhatChangedWhileItWasPrepared(t *testing.T) {
	s := newScript(t)
	const count = 2*restingBatch + 1
	for i := range count {
		s.runf("declare q%d", i)
	}
	turns := 0
	s.replica.PrepareSnapshot(func(meanwhile func()) {
		turns++
		for i := range count {
			s.runf("publish q%d m%d", i, turns)
		}
		meanwhile()
	})
	want := s.replica.digest()
	if s.replica.restart(); turns != 2 || s.replica.digest() != want {
		t.Fatalf("after %d turns, the restored state differs", turns)
	}
}

func TestAnImageKeepsItsRowsWhileTheMachineGoesOn(t *testing.T) {
	s := newScript(t)
	s.runf("declare q")
	s.runf("publish q %s", strings.Repeat("old ", 1000))
	image, want := s.replica.Image(), s.replica.digest()
	s.do(s.client(line{}), &Take{Queue: "q", Bounds: Bounds{-1, -1}, NoAck: true})
	s.runf("publish q %s", strings.Repeat("newer ", 1000))
	if got, err := image.Digest(s.replica.log); err != nil || got != want {
		t.Fatalf("the image has changed: %v", err)
	}
}
