package broker

import (
	"context"
	"sync"
)

// turns lets one caller at a time go ahead for each key, in the order that they came.
type turns struct {
	mu    sync.Mutex
	byKey map[string]*turn
}

type turn struct {
	taken chan struct{}
	// callers counts the one whose turn it is, and those that wait.
	callers int
}

// do runs work once it has the turn of each key, unless ctx ends first.
func (ts *turns) do(ctx context.Context, keys []string, work func()) {
	if len(keys) == 0 {
		work()
		return
	}
	t := ts.join(keys[0])
	defer ts.leave(keys[0], t)
	select {
	case t.taken <- struct{}{}:
		ts.do(ctx, keys[1:], work)
		<-t.taken
	case <-ctx.Done():
	}
}

func (ts *turns) join(key string) *turn {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byKey[key]
	if t == nil {
		t = &turn{taken: make(chan struct{}, 1)}
		ts.byKey[key] = t
	}
	t.callers++
	return t
}

func (ts *turns) leave(key string, t *turn) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t.callers--; t.callers == 0 {
		delete(ts.byKey, key)
	}
}
