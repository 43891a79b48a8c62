package broker

import (
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/fsm"
)

func waitersOn(w *watch, count int, q Query) (all []*waiter) {
	for range count {
		one := &waiter{query: &q, turn: make(chan struct{}, 1), watch: w}
		one.enter()
		all = append(all, one)
	}
	return all
}

// awakened returns which of the waiters have been woken since it was last called.
func awakened(waiters []*waiter) (woken []int) {
	for i, w := range waiters {
		select {
		case <-w.turn:
			woken = append(woken, i)
		default:
		}
	}
	return woken
}

func TestOnlyWaitersWithSomethingToGetAreWoken(t *testing.T) {
	w := &watch{lines: map[string]*line{}}
	greedy := waitersOn(w, 1, Query{Consumable: true, Bounds: fsm.Bounds{Entries: 100, Bytes: -1}})
	takers := waitersOn(w, 5000, Query{Consumable: true, Bounds: fsm.Bounds{Entries: 2, Bytes: -1}})
	lookers := waitersOn(w, 2, Query{Bounds: fsm.Bounds{Entries: -1, Bytes: 50}})
	expect := func(available supply, want string) {
		t.Helper()
		w.offer(w.lines[""], available)
		if got := fmt.Sprint(awakened(greedy), awakened(takers), awakened(lookers)); got != want {
			t.Fatalf("with %v ready: woke %.100s, want %s", available, got, want)
		}
	}
	expect(supply{1, 10}, "[] [] []")
	expect(supply{3, 30}, "[] [0] []")
	expect(supply{3, 30}, "[] [] []")
	expect(supply{6, 60}, "[] [1 2] [0 1]")
	// One whose turn was in vain keeps its place.
	takers[0].enter()
	expect(supply{6, 60}, "[] [0] []")
}

func TestWaitersWithOverlappingSelectorsAreWokenAFewAtATime(t *testing.T) {
	w, woken := &watch{lines: map[string]*line{}}, 0
	for i := range 5000 {
		q := Query{Consumable: true, Bounds: fsm.Bounds{Entries: 1, Bytes: -1}, SelectorText: fmt.Sprint(i)}
		one := waitersOn(w, 1, q)
		w.offer(w.lines[q.SelectorText], supply{1, 1})
		woken += len(awakened(one))
	}
	if woken != maxTaking {
		t.Fatalf("woke %d for one message, want %d", woken, maxTaking)
	}
}
