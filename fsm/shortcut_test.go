package fsm

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

func TestShortcutsLeadWhereAWalkDoes(t *testing.T) {
	for _, kind := range []string{queue.Topic, queue.Fanout} {
		s, random := newScript(t), rand.New(rand.NewPCG(1, 1))
		oneOf := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		s.runf("exchange x %s alternate-exchange=amq.direct", kind)
		s.runf("declare filler")
		for i := 0; i < manyBindings && kind == queue.Topic; i++ {
			s.runf("bind x filler key=filler.%d", i)
		}
		m, long := s.replica.Machine, strings.Repeat("a", 41)
		x, shortened := m.vhosts["/"].exchanges["x"], 0
		var bound []queue.Binding
		for range 2000 {
			b := queue.Binding{Source: oneOf("x", "x", "x", "amq.direct"), Destination: oneOf("a", "b", "c"), Key: oneOf("a.a", "a.*", "*.b", "#")}
			s.runf("declare %s", b.Destination)
			switch random.IntN(12) {
			case 0:
				s.runf("delete %s", b.Destination)
			case 1:
				b.Source, b.Destination, b.ToExchange = "x", "amq.direct", true
			case 2:
				b.Arguments = b.Arguments.Append(SelectorKey, field.String("JMSType = 'a'"))
			}
			if s.do(s.client(line{}), &Bind{b}); len(bound) > 3 {
				s.do(s.client(line{}), &Unbind{bound[0]})
				bound = bound[1:]
			}
			bound = append(bound, b)
			for range 20 {
				e := &envelope{keys: [][]byte{[]byte(oneOf("a", "b", long) + "." + oneOf("a", "b", "bb")), []byte("a.a")}[:1+random.IntN(5)/4]}
				e.head.Properties = e.head.Properties.With(queue.Type, []byte(oneOf("a", "b")))
				steps := m.routing.step
				targets, routed := m.route(x, e)
				if targets = slices.Clone(targets); m.routing.step == steps {
					shortened++
				}
				if want, wantRouted := m.walk(x, e); !slices.Equal(targets, want) || routed != wantRouted {
					t.Fatalf("%s: %q reaches %v, not %v", kind, e.keys, targets, want)
				}
			}
		}
		if shortened < 1000 {
			t.Fatalf("%s: only %d routes took a shortcut", kind, shortened)
		}
	}
}
