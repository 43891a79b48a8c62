package fsm

import (
	"strings"

	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
)

func (w *world) policy() Policy {
	definition := field.Table{}.Append("alternate-exchange", field.String(w.exchangeName()))
	for key, value := range w.queueArguments().Without("x-max-priority", "x-group-header", "x-single-active-consumer").All() {
		if name, ok := strings.CutPrefix(string(key), "x-"); ok {
			definition = definition.Append(name, value)
		}
	}
	return Policy{
		Name: pick(w, "p", "q"), Pattern: pick(w, "", "^(?!a)", "x|b"), ApplyTo: pick(w, ToAll, toQueues, toExchanges),
		Priority: int64(w.upTo(1)), Definition: definition, Operator: w.rarely(),
	}
}

func (w *world) policyCommand() Command {
	if w.rarely() {
		return &DeletePolicy{Name: pick(w, "p", "q")}
	}
	return &PutPolicy{w.policy()}
}

// tryImport applies random definitions, and checks that refused ones leave no trace.
func (w *world) tryImport(epoch uint64) {
	contents := &VhostContents{Vhost: "/", Policies: []Policy{w.policy()}}
	for range w.upTo(2) {
		contents.Exchanges = append(contents.Exchanges, w.exchange().ExchangeDefinition)
		contents.Queues = append(contents.Queues, Definition{Name: pick(w, w.queueName(), "d"), Arguments: pick(w, nil, w.queueArguments())})
		contents.Bindings = append(contents.Bindings, w.binding())
	}
	user := PutUser{Name: "imported", Tags: []string{strings.Repeat("t", int(w.steady.Index))}}
	encoded := wire.Pack(&Definitions{Users: []PutUser{user}, Contents: []*VhostContents{contents}})
	const channel = 9
	w.step(w.leader.batch(epoch, AppendChunk(nil, channel, encoded[:5])))
	batch := AppendCommand(AppendChunk(nil, channel, encoded[5:]), channel, Caller{Administrator: true}, &Import{})
	w.step(w.leader.batch(epoch, batch))
	for _, effect := range w.steady.output.Effects {
		if effect.Channel != channel {
			continue
		}
		stored := w.steady.users[user.Name]
		if imported := stored != nil && stored.Tags[0] == user.Tags[0]; imported != (effect.Reply.Err == nil) {
			w.t.Fatalf("the import's first part was made: %v; its reply: %v", imported, effect.Reply.Err)
		}
		return
	}
	w.t.Fatalf("the import had no reply")
}
