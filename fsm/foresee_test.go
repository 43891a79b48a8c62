package fsm

import (
	"fmt"
	"maps"
	"reflect"
)

// tryForesight fails unless a command that is foreseen gets that reply when it
// is applied, and changes nothing. Only one replica foresees, so any
// change that foreseeing makes shows as a difference between them.
func (w *world) tryForesight() {
	name := w.queueName()
	candidates := []Command{w.command(), &DeclareQueue{Definition: Definition{Name: name}, Passive: true}, &Take{Queue: name, Bounds: Bounds{1, -1}}}
	if q, err := w.steady.Queue("/", name); err == nil {
		candidates = append(candidates, &DeclareQueue{Definition: q.Definition})
		for b := range q.Bindings() {
			candidates = append(candidates, &Bind{*b}, &DeclareExchange{ExchangeDefinition: q.vhost.exchanges[b.Source].ExchangeDefinition})
			break
		}
	}
	command, ok := pick(w, candidates...).(Foreseeable)
	epoch, channel := w.steady.Member("n1").Epoch, uint64(1+w.upTo(2))
	w.leader.now++
	if _, running := w.steady.Sequence(epoch); !ok || !running || epoch == 0 || w.steady.Due() != 0 && w.steady.Due() <= w.leader.now {
		return
	}
	caller := Caller{Vhost: "/", User: "u", Connection: channel}
	foreseen := w.steady.Foresee(epoch, channel, caller, command)
	if foreseen == nil {
		return
	}
	before := w.lookAt()
	w.step(w.leader.batch(epoch, AppendCommand(nil, channel, caller, command)))
	if effects := w.steady.output.Effects; len(effects) != 1 || !reflect.DeepEqual(effects[0].Reply, foreseen) {
		w.t.Fatalf("%+v was foreseen to get %+v, and had the effects %+v", command, foreseen, effects)
	}
	if after := w.lookAt(); !maps.Equal(before, after) {
		w.t.Fatalf("%+v was foreseen to change nothing:\n%v\n%v", command, before, after)
	}
}

// lookAt leaves out the tidying that any command may bring forward.
func (w *world) lookAt() map[uint64]string {
	seen := map[uint64]string{}
	for id, q := range w.steady.queues {
		deletion, _ := w.steady.Deletion(q)
		seen[id] = fmt.Sprint(q.Totals, q.Stats, q.Owner, deletion, len(q.inbound))
	}
	return seen
}
