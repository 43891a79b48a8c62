package fsm

import (
	"bytes"
	"flag"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
)

// A world makes random commands over so few names that they meet often.
type world struct {
	t      *rapid.T
	leader *leader
	// steady never snapshots. The other stores its pages and restarts at random.
	steady, restarted *replica
	lastConsumer      uint64
}

func pick[T any](w *world, choices ...T) T { return rapid.SampledFrom(choices).Draw(w.t, "") }

func (w *world) upTo(most int) int { return rapid.IntRange(0, most).Draw(w.t, "") }
func (w *world) rarely() bool      { return w.upTo(5) == 5 }

func (w *world) queueName() string {
	return pick(w, "a", "b", "c", "a", "b", "topic/x", WaitingQueue)
}

func (w *world) exchangeName() string { return pick(w, "x", "y", "amq.topic") }

func (w *world) queueArguments() (t field.Table) {
	number := func(key string, values ...int64) { t = t.With(key, field.Int(pick(w, values...))) }
	text := func(key string, values ...string) { t = t.With(key, field.String(pick(w, values...))) }
	for range w.upTo(3) {
		pick(w,
			func() { number("qpid.max_count", 1, 3); text("qpid.policy_type", "reject", "ring") },
			func() { number("qpid.max_size", 100) },
			func() {
				number("x-max-length", 0, 2)
				text("x-overflow", "drop-head", "reject-publish", "reject-publish-dlx")
			},
			func() { text("x-dead-letter-exchange", "", "x", "y"); text("x-dead-letter-routing-key", "a", "b", "c") },
			func() { text("x-dead-letter-exchange", "", "x") },
			func() { number("x-message-ttl", 0, 10, 500) },
			func() { number("x-max-priority", 2) },
			func() { number("x-delivery-limit", 0, 2) },
			func() { number("x-retry-delay", 10) },
			func() { number("x-expires", 700) },
			func() { number("qpid.auto_delete_timeout", 1) },
			func() { number("x-consumer-timeout", 300) },
			func() { number("x-deduplication-window", 100) },
			func() { text("x-group-header", "g") },
			func() { text("x-single-active-consumer", "true") },
		)()
	}
	return t
}

func (w *world) exchange() *DeclareExchange {
	d := ExchangeDefinition{Name: pick(w, "x", "y"), Type: pick(w, queue.Fanout, queue.Direct, queue.Topic, queue.HeadersType), AutoDelete: w.rarely()}
	switch w.upTo(3) {
	case 0:
		d.Arguments = w.queueArguments().With(queue.DistributorKey, field.String("ConsumableQueue"))
	case 1:
		d.Arguments = d.Arguments.Append("x-history-size", field.Int(2))
	case 2:
		d.Arguments = d.Arguments.Append("alternate-exchange", field.String(w.exchangeName()))
	}
	return &DeclareExchange{ExchangeDefinition: d}
}

func (w *world) binding() queue.Binding {
	b := queue.Binding{Source: w.exchangeName(), Destination: w.queueName(), Key: pick(w, "a", "b", "#")}
	if w.rarely() {
		b.ToExchange, b.Destination = true, w.exchangeName()
	}
	return b
}

func (w *world) consume() *Consume {
	w.lastConsumer++
	c := &Consume{
		ID: w.lastConsumer, Queue: w.queueName(), NoAck: w.rarely(), Prefetch: w.upTo(3), Priority: pick[int64](w, 0, 0, 1),
		Selector: pick(w, "", "", "g = 'p'"), Credit: Credit{Messages: pick(w, NoLimit, 3), Bytes: NoLimit, Link: pick(w, NoLimit, NoLimit, 2)},
	}
	if w.rarely() {
		c.Browse = &Browse{AutoClose: w.rarely()}
	}
	return c
}

func (w *world) positions(name string) (id uint64, positions []uint64) {
	if q, err := w.steady.Queue("/", name); err == nil {
		id, positions = q.ID, []uint64{q.Start(), q.Start() + 1, q.Start()}
	}
	return id, positions
}

func (w *world) command() Command {
	return pick(w,
		func() Command {
			return &DeclareQueue{Definition: Definition{Name: w.queueName(), AutoDelete: w.rarely(), Exclusive: w.rarely(), Arguments: w.queueArguments()}}
		},
		func() Command { return w.consume() },
		func() Command { return w.consume() },
		func() Command { return &Bind{w.binding()} },
		func() Command { return w.exchange() },
		func() Command {
			return &Take{Queue: w.queueName(), Bounds: Bounds{int64(w.upTo(3)), -1}, NoAck: w.rarely(), Lease: pick[int64](w, 0, 50), NewestFirst: w.rarely()}
		},
		w.policyCommand,
		func() Command { return &Commit{} },
		func() Command { return pick[Command](w, &CloseChannel{}, &CloseConnection{}, &Recover{}, &Rollback{}) },
		func() Command { return &Cancel{uint64(w.upTo(int(w.lastConsumer)))} },
		func() Command { return &SetPrefetch{Count: uint16(w.upTo(3)), Global: true} },
		func() Command { return &PauseQueue{w.queueName(), w.rarely()} },
		func() Command {
			move := &Move{Queue: w.queueName(), Destination: w.queueName(), Redrive: w.rarely(), Allowed: []string{"a", "b"}}
			move.QueueID, move.Positions = w.positions(move.Queue)
			return move
		},
		func() Command {
			return pick[Command](w, &PurgeQueue{w.queueName()}, &DeleteQueue{Name: w.queueName()}, &DeleteExchange{Name: w.exchangeName()}, &Unbind{w.binding()})
		},
	)()
}

func (w *world) publish(batch []byte, channel uint64) []byte {
	var values queue.PropertyValues
	values[queue.Priority], values[queue.MessageID] = []byte{byte(w.upTo(3))}, []byte(pick(w, "", "1", "2"))
	headers := field.Table{}.Append("g", field.String(pick(w, "p", "q", "")))
	if w.rarely() {
		headers = headers.Append("x-delay", field.Int(20))
	}
	if values[queue.Headers] = headers; w.rarely() {
		values[queue.Expiration] = []byte(pick(w, "0", "30"))
	}
	head := queue.Head{Exchange: []byte(pick(w, "", "", "x", "y")), RoutingKey: []byte(w.queueName()), Properties: values.Append(nil)}
	p := Publish{Flags: pick(w, Confirm, Confirm, Confirm|Mandatory, Transactional, Confirm|Chunked), Vhost: "/", Head: head.Append(nil), Body: []byte("body")}
	count := pick(w, 1, 1, 1, 2, 4, 4, 300) // enough, at times, to fill a page
	if w.upTo(200) == 100 {
		count = 2 * scanBudget
	}
	for range count {
		if p.Flags&Chunked != 0 {
			batch = AppendChunk(AppendChunk(batch, channel, []byte("bo")), channel, []byte("dy"))
		}
		batch = p.Append(batch, channel)
	}
	return batch
}

func (w *world) settle(batch []byte, epoch, channel uint64) []byte {
	s := Settlement{Outcome: pick(w, Ack, Ack, Requeue, Reject, Release), Transactional: w.rarely()}
	if e := w.steady.epochs[epoch]; e != nil && e.channels[channel] != nil && !w.rarely() {
		if holds := e.channels[channel].image().Holds; len(holds) > 0 {
			s.First = holds[w.upTo(len(holds)-1)].State.Tag
			s.Last = s.First
		}
	}
	return s.Append(batch, channel)
}

func (w *world) entry() Entry {
	w.leader.now += pick[int64](w, 0, 0, 1, 15, 400)
	node := pick(w, "n1", "n1", "n2")
	epoch := w.steady.Member(node).Epoch
	switch _, running := w.steady.Sequence(epoch); {
	case !running:
		return w.leader.begin(w.steady.Machine, node)
	case w.upTo(40) == 20:
		w.leader.term++
		return w.leader.stamp(ClusterEntry(&EndEpoch{epoch}))
	}
	var batch []byte
	for _, name := range []string{"a", "b"} {
		if _, err := w.steady.Queue("/", name); err != nil {
			batch = AppendCommand(batch, 1, Caller{Vhost: "/"}, &DeclareQueue{Definition: Definition{Name: name, Arguments: w.queueArguments()}})
		}
	}
	for range 1 + w.upTo(3) {
		channel := uint64(1 + w.upTo(2))
		switch w.upTo(9) {
		case 0, 1, 2, 3:
			batch = AppendCommand(batch, channel, Caller{Vhost: "/", User: "u", Connection: channel}, w.command())
		case 4, 5, 6:
			batch = w.publish(batch, channel)
		case 7, 8:
			batch = w.settle(batch, epoch, channel)
		default:
			credit := Credit{Messages: NoLimit, Bytes: NoLimit, Link: uint64(w.upTo(9)), Drain: w.rarely()}
			batch = credit.Append(batch, channel, uint64(w.upTo(int(w.lastConsumer))), w.rarely())
		}
	}
	return w.leader.batch(epoch, batch)
}

func (w *world) step(entry Entry) {
	before := map[uint64]queue.Totals{}
	for id, q := range w.steady.queues {
		before[id] = q.Totals
	}
	want, got := w.steady.apply(entry), w.restarted.apply(entry)
	if len(want.Effects)+len(got.Effects) > 0 && !reflect.DeepEqual(want.Effects, got.Effects) {
		w.t.Fatalf("the effects differ:\n%+v\n%+v", want.Effects, got.Effects)
	}
	if w.steady.Due() != w.restarted.Due() {
		w.t.Fatalf("the timers differ")
	}
	for id, q := range w.steady.queues {
		if q.End < before[id].End && !q.Retired {
			w.t.Fatalf("the end of %s went down", q)
		}
		if resting := q.restingImage(); resting != nil {
			fresh := (&restingImage{image: q.image()}).packed()
			if !bytes.Equal(resting.packed().record, fresh.record) || !slices.Equal(resting.spans, fresh.spans) {
				w.t.Fatalf("%s has changed, and keeps its old image", q)
			}
		}
	}
	if err := checkInvariants(w.steady.Machine); err != nil {
		w.t.Fatal(err)
	}
}

// checkInvariants works out from the messages and holds what the counters claim.
func checkInvariants(m *Machine) error {
	type place struct {
		queue    *Queue
		position uint64
	}
	held, byConsumer := map[place]int{}, map[*Consumer]int{}
	for _, e := range m.epochs {
		for _, ch := range e.channels {
			for _, h := range ch.holds {
				if h.queue != nil {
					held[place{h.queue, h.Position}]++
					byConsumer[h.consumer]++
				}
			}
		}
	}
	for _, q := range m.queues {
		sizes := map[queue.State]queue.Size{}
		var message queue.Message
		for position, ok := q.Next(0, queue.Unacked); ok; position, ok = q.Next(position+1, queue.Unacked) {
			q.Get(position, &message)
			state := q.State(position)
			if sizes[state] = sizes[state].Plus(message.Size()); held[place{q, position}] != int(wire.Bit(state == queue.Unacked)) {
				return fmt.Errorf("position %d of %s is %s and has %d holders", position, q, state, held[place{q, position}])
			}
			if state != queue.Unacked && message.Expired(m.Now) && q.Due > m.Now {
				return fmt.Errorf("position %d of %s has expired, and no timer is due", position, q)
			}
		}
		if sizes[queue.Ready] != q.Ready || sizes[queue.Unacked] != q.Unacked || sizes[queue.Delayed] != q.Delayed() {
			return fmt.Errorf("%s counts %+v and holds %+v", q, q.Totals, sizes)
		}
		if err := checkLimit(q); err != nil {
			return err
		}
		for _, c := range q.consumers {
			if c.Unacked != byConsumer[c] || c.Prefetch > 0 && c.Unacked > c.Prefetch {
				return fmt.Errorf("a consumer of %s holds %d, counts %d and has prefetch %d", q, byConsumer[c], c.Unacked, c.Prefetch)
			}
		}
		if err := checkDispatched(m, q); err != nil {
			return err
		}
	}
	return nil
}

func checkLimit(q *Queue) error {
	// A requeue is never refused, so RabbitMQ's limits, which leave out the unacked, can be passed.
	limit := q.options.Limit
	if argument, _ := limit.Exceeded(limit.Used(&q.Totals)); argument != "" && !q.Unfinished && !q.Retired && (limit.Qpid || limit.Policy == queue.DropHead) {
		return fmt.Errorf("%s has passed its %s: %+v", q, argument, q.Totals)
	}
	return nil
}

// checkDispatched fails if a consumer with room is left waiting beside a message that it could have.
func checkDispatched(m *Machine, q *Queue) (err error) {
	if q.Paused || q.Unfinished {
		return nil
	}
	for _, t := range q.takers {
		if !t.consumer.mayTake() {
			continue
		}
		m.Step(q, &Scan{}, m.Now, 50, func(d *Delivery) bool {
			g, owned := q.groups[d.Group]
			if (!owned || g.Owner == t.consumer.Serial) && m.accepts(t, d) {
				err = fmt.Errorf("position %d of %s waits beside consumer %d", d.Position, q, t.consumer.ID)
			}
			return err == nil
		})
	}
	return err
}

// TestMain makes runs repeat. To explore, pass -rapid.seed=0 and more -rapid.checks.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "300")
	m.Run()
}

func TestReplicasAgreeAndSnapshotsAreInvisible(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{t: t, leader: newLeader(), steady: newReplica(t), restarted: newReplica(t)}
		for range 20 + w.upTo(100) {
			w.step(w.entry())
			w.tryForesight()
			switch w.upTo(7) {
			case 0:
				w.restarted.snapshot()
			case 1:
				w.restarted.restart()
			case 2:
				if n1 := w.steady.members["n1"]; n1 != nil && w.steady.Serving(n1) && w.rarely() {
					w.tryImport(n1.Epoch)
				}
			}
		}
		// Work that the budget put off must come to an end.
		for ticks := 0; w.steady.Due() != 0 && w.steady.Due() <= w.leader.now; ticks++ {
			if w.step(w.leader.stamp(ClusterEntry())); ticks > 1000 {
				t.Fatalf("the machine never comes to rest")
			}
		}
		if w.steady.digest() != w.restarted.digest() {
			t.Fatalf("the digests differ")
		}
	})
}

// FuzzApply checks that no bytes in a batch make apply panic or break an invariant.
func FuzzApply(f *testing.F) {
	seeds := rapid.Custom(func(t *rapid.T) []byte {
		w := &world{t: t, leader: newLeader(), steady: newReplica(t)}
		var batch []byte
		for range 6 {
			batch = w.settle(AppendCommand(batch, 1, Caller{Vhost: "/", Connection: 1}, w.command()), 0, 1)
		}
		return w.publish(batch, 1)
	})
	for seed := range 40 {
		if batch := seeds.Example(seed); len(batch) < 4096 {
			f.Add(batch)
		}
	}
	f.Fuzz(func(t *testing.T, batch []byte) {
		r, l := newReplica(t), newLeader()
		r.apply(l.begin(r.Machine, "n1"))
		epoch, caller := r.Member("n1").Epoch, Caller{Vhost: "/", Connection: 1}
		arguments := field.Table{}.Append("x-dead-letter-exchange", field.String("")).Append("x-message-ttl", field.Int(5))
		setup := AppendCommand(nil, 1, caller, &DeclareQueue{Definition: Definition{Name: "a", Arguments: arguments}})
		r.apply(l.batch(epoch, AppendCommand(setup, 1, caller, &Consume{ID: 1, Queue: "a", Prefetch: 1, Credit: Credit{9, NoLimit, NoLimit, false}})))
		for range 2 {
			entry := l.batch(epoch, batch)
			r.log[entry.Index] = entry.Data
			if _, err := r.Apply(entry); err != nil {
				return // an unknown command, or a blob with a bad checksum: a node would stop and say so
			}
			l.now += 10
		}
		if err := checkInvariants(r.Machine); err != nil {
			t.Fatal(err)
		}
		before := r.digest()
		if r.restart(); r.digest() != before {
			t.Fatal("a restart changed the digest")
		}
	})
}
