package amqp10

import (
	"net/http"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
)

const coordinator = 9

func (r *raw) coordinate() *raw {
	r.send(attach("coordinator", coordinator, false).Empty(codec.Source).Empty(codec.Coordinator).Null().Null().Uint(0))
	_, target := list(r.await(codec.Attach).fields[6])
	equal(r.scene, "whether there are local transactions", target[0].Has("amqp:local-transactions"), true)
	return r
}

func (r *raw) declare() (id []byte) {
	r.Helper()
	r.send(r.transfer(coordinator, false), new(codec.Writer).Describe(codec.BodyValue).Empty(codec.Declare).Bytes...)
	outcome, declared := r.outcome()
	equal(r.scene, "the outcome", outcome, codec.Declared)
	return declared[0].Data
}

func (r *raw) discharge(id []byte, fail bool, condition string) {
	r.Helper()
	r.send(r.transfer(coordinator, false), new(codec.Writer).Describe(codec.BodyValue).Fields(codec.Discharge).Sized(codec.Binary, id).Bool(fail).End().Bytes...)
	r.ends(codec.Disposition, condition)
}

func (r *raw) offerIn(id []byte, handle uint32, payload []byte) {
	r.send(r.transfer(handle, false).Null().Fields(codec.TransactionalState).Sized(codec.Binary, id).End(), payload...)
}

func (r *raw) sendIn(id []byte, handle uint32, body string) {
	r.Helper()
	r.offerIn(id, handle, text(body))
	kind, state := r.outcome()
	outcome, _ := list(state[1])
	equal(r.scene, "the state", []codec.Descriptor{kind, outcome}, []codec.Descriptor{codec.TransactionalState, codec.Accepted})
}

// take attaches a receiver, and returns the ID of its one delivery.
func (r *raw) take(handle uint32, address string) uint32 {
	r.Helper()
	r.receiver(handle, address)
	r.credit(handle, 0, 1, false, false)
	return uint32(r.await(codec.Transfer).fields[1].Uint())
}

func (r *raw) acceptIn(id []byte, delivery uint32, settled bool) {
	r.send(fields(codec.Disposition).Bool(true).Uint(delivery).Null().Bool(settled).
		Fields(codec.TransactionalState).Sized(codec.Binary, id).Empty(codec.Accepted).End())
}

func transactionAcrossLinks(s *scene) {
	s.dial(0, nil).send("tx-in", "a", "b")
	r := s.raw(1).coordinate()
	r.sender(0, "tx-left")
	r.sender(1, "tx-right")
	one, two := r.declare(), r.declare()
	r.sendIn(one, 0, "one")
	r.sendIn(two, 0, "two")
	r.sendIn(one, 1, "one")
	r.acceptIn(one, r.take(2, "tx-in"), true)
	r.acceptIn(one, r.take(3, "tx-in"), true)
	r.detach(3, true, "") // its outcome must outlive it
	s.holds("tx-in", 0, 2)
	s.holds("tx-left", 0, 0)
	r.discharge(one, false, "")
	s.holds("tx-in", 0, 0)
	s.holds("tx-left", 1, 0)
	s.holds("tx-right", 1, 0)
	r.discharge(one, false, "amqp:transaction:unknown-id")
	r.discharge(two, false, "")
	s.holds("tx-left", 2, 0)
}

func rollback(s *scene) {
	s.dial(0, nil).send(s.name, "settled", "unsettled")
	r := s.raw(2).coordinate()
	r.sender(0, s.name)
	id, settled, unsettled := r.declare(), r.take(1, s.name), r.take(2, s.name)
	r.sendIn(id, 0, "never")
	r.acceptIn(id, settled, true)
	r.acceptIn(id, unsettled, false)
	r.discharge(id, true, "")
	s.holds(s.name, 1, 1)

	// The unsettled one is the client's still. Losing the coordinator rolls back too.
	id = r.declare()
	r.acceptIn(id, unsettled, true)
	r.detach(coordinator, true, "")
	s.holds(s.name, 2, 0)
}

func failedTransactions(s *scene) {
	ch := s.Nodes[0].Channel()
	ch.Declare("tx-small", amqp091.Table{"qpid.max_count": 1})
	s.dial(0, nil).send(s.name, "input")
	r := s.raw(0).coordinate()
	r.sender(0, "tx-roomy")
	r.sender(1, "tx-small")
	r.sender(2, "tx-doomed")
	r.sender(3, "tx-roomy")
	for i, spoil := range []func(id []byte){
		func(id []byte) {
			r.sendIn(id, 1, "fits")
			r.sendIn(id, 1, "does not")
		},
		func(id []byte) {
			r.sendIn(id, 2, "lost")
			_, err := ch.QueueDelete("tx-doomed", false, false, false)
			s.must(err)
		},
		func(id []byte) {
			r.offerIn(id, 3, []byte("malformed"))
			r.ends(codec.Detach, "amqp:decode-error")
		},
	} {
		id := r.declare()
		r.acceptIn(id, r.take(uint32(10+i), s.name), true)
		r.sendIn(id, 0, "output")
		spoil(id)
		r.discharge(id, false, "amqp:transaction:rollback")
		s.holds(s.name, 1, 0)
		s.holds("tx-roomy", 0, 0)
		s.holds("tx-small", 0, 0)
	}
	r.offerIn([]byte("none"), 0, text("stray"))
	r.ends(codec.Disposition, "amqp:transaction:unknown-id")
}

func TestPermissionLostInTransaction(t *testing.T) {
	play(t, rig.Start(t, 1), map[string]func(*scene){"the connection lives": func(s *scene) {
		s.dial(0, nil).send(s.name, "held")
		mayRead := func(pattern string) {
			s.must(s.Nodes[0].Do(http.MethodPut, "/api/permissions/%2F/annabel", []byte(`{"configure": "", "write": "", "read": "`+pattern+`"}`), nil))
		}
		s.must(s.Nodes[0].Do(http.MethodPut, "/api/users/annabel", []byte(`{"password": "annabel", "tags": ""}`), nil))
		mayRead(".*")
		r := s.connect(0)
		r.user = "annabel"
		id := r.open(4096, 0).coordinate().declare()
		r.acceptIn(id, r.take(0, s.name), true)
		r.declare() // by its answer, the outcome has been read
		mayRead("^$")
		r.ends(codec.Detach, "amqp:unauthorized-access")
		r.send(fields(codec.Detach).Uint(0).Bool(true))
		r.discharge(id, false, "amqp:transaction:rollback")
		s.holds(s.name, 1, 0)
	}})
}
