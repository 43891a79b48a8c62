package fsm

import (
	"strings"
	"testing"
)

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
