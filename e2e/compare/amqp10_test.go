package compare

import (
	"context"
	"errors"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func BenchmarkAMQP10(b *testing.B) {
	run(b, nodes(b, "amqp"), []row{
		{"usual", "msg", transfer(1024, 1000, 1000)},
		{"16 bytes", "msg", transfer(16, 1000, 1000)},
		{"64 KiB", "msg", transfer(64<<10, 100, 100)},
		{"1 MiB", "msg", transfer(1<<20, 16, 16)},
		{"one at a time", "msg", transfer(1024, 1, 1000)},
		{"credit 1", "msg", transfer(1024, 1000, 1)},
		{"connection churn", "connections", churnSessions},
		{"sender churn", "links", churnSenders},
		{"receiver churn", "links", churnReceivers},
	})
}

func (t trial) session(node int) *amqp.Session {
	conn, err := amqp.Dial(t.Context(), t.urls[node], nil)
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	s, err := conn.NewSession(t.Context(), nil)
	rig.Must(t, err)
	return s
}

// transfer is a flow in AMQP 1.0. Each message is accepted by the broker, and then by the receiver.
func transfer(size, window int, credit int32) func(trial) work {
	return func(t trial) work {
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		t.Cleanup(cancel)
		address, ledger := "/queues/"+t.queue(nil), t.ledger(size)
		sender, err := t.session(leader).NewSender(ctx, address, nil)
		rig.Must(t, err)
		receiver, err := t.session(follower).NewReceiver(ctx, address, &amqp.ReceiverOptions{Credit: credit})
		rig.Must(t, err)
		m := &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{make([]byte, size)}}
		var pending []amqp.SendReceipt
		send := func(n int) error {
			stamp(m.Data[0], n)
			receipt, err := sender.SendWithReceipt(ctx, m, nil)
			for pending = append(pending, receipt); err == nil && (len(pending) == window || n == t.N-1 && len(pending) > 0); pending = pending[1:] {
				state, failure := pending[0].Wait(ctx)
				_, accepted := state.(*amqp.StateAccepted)
				err = expect(failure, "acceptance", accepted, true)
			}
			return err
		}
		accept := func(int) error {
			m, err := receiver.Receive(ctx, nil)
			if err != nil {
				return err
			}
			return errors.Join(ledger.record(m.GetData()), receiver.AcceptMessage(ctx, m))
		}
		return together(t.inTurn(send), t.inTurn(accept))
	}
}

func churnSessions(t trial) work {
	return t.inTurn(func(int) error {
		conn, err := amqp.Dial(t.Context(), t.urls[follower], nil)
		rig.Must(t, err)
		_, err = conn.NewSession(t.Context(), nil)
		return errors.Join(err, conn.Close())
	})
}

func churnSenders(t trial) work {
	address, session := "/queues/"+t.queue(nil), t.session(leader)
	return t.inTurn(func(int) error {
		sender, err := session.NewSender(t.Context(), address, nil)
		rig.Must(t, err)
		return sender.Close(t.Context())
	})
}

func churnReceivers(t trial) work {
	address, session := "/queues/"+t.queue(nil), t.session(leader)
	return t.inTurn(func(int) error {
		receiver, err := session.NewReceiver(t.Context(), address, nil)
		rig.Must(t, err)
		return receiver.Close(t.Context())
	})
}
