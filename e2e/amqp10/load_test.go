package amqp10

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// inFlight is both a sender's unsettled messages and a receiver's credit.
const inFlight = 1000

// BenchmarkThroughput passes durable messages through one replicated queue,
// with go-amqp. Each is accepted by the broker and then by the receiver. The
// sender uses the node on which the queue was declared, and the receiver another.
//
// SLUICE_BENCH_URLS names the nodes of any broker that also speaks AMQP 0-9-1,
// separated by commas. Without it, three Sluice nodes are started.
func BenchmarkThroughput(b *testing.B) {
	urls := strings.FieldsFunc(os.Getenv("SLUICE_BENCH_URLS"), func(r rune) bool { return r == ',' })
	if len(urls) == 0 {
		for _, n := range rig.Start(b, 3).Nodes {
			urls = append(urls, n.URL())
		}
	}
	for _, size := range []int{16, 1024, 65536} {
		b.Run(fmt.Sprint("bytes=", size), func(b *testing.B) {
			address := declareReplicated(b, urls[0])
			sender, err := session(b, urls[0]).NewSender(b.Context(), address, nil)
			check(b, err)
			receiver, err := session(b, urls[len(urls)-1]).NewReceiver(b.Context(), address, &amqp.ReceiverOptions{Credit: inFlight})
			check(b, err)
			b.SetBytes(int64(size))
			b.ResetTimer()
			results, receipts := make(chan error, 3), make(chan amqp.SendReceipt, inFlight)
			go func() { results <- sendAll(b, sender, size, receipts) }()
			go func() { results <- awaitAll(b, receipts) }()
			go func() { results <- acceptAll(b, receiver, size) }()
			for range cap(results) {
				check(b, <-results)
			}
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msg/s")
		})
	}
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func declareReplicated(b *testing.B, url string) (address string) {
	conn, err := amqp091.Dial(url)
	check(b, err)
	ch, err := conn.Channel()
	check(b, err)
	q, err := ch.QueueDeclare("bench-"+rand.Text(), true, false, false, false, amqp091.Table{"x-queue-type": "quorum"})
	check(b, err)
	b.Cleanup(func() {
		_, err := ch.QueueDelete(q.Name, false, false, false)
		check(b, errors.Join(err, conn.Close()))
	})
	return "/queues/" + q.Name
}

func session(b *testing.B, url string) *amqp.Session {
	conn, err := amqp.Dial(b.Context(), url, nil)
	check(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	s, err := conn.NewSession(b.Context(), nil)
	check(b, err)
	return s
}

func sendAll(b *testing.B, sender *amqp.Sender, size int, receipts chan<- amqp.SendReceipt) error {
	defer close(receipts)
	m := &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{make([]byte, size)}}
	for range b.N {
		receipt, err := sender.SendWithReceipt(b.Context(), m, nil)
		if err != nil {
			return err
		}
		receipts <- receipt
	}
	return nil
}

func awaitAll(b *testing.B, receipts <-chan amqp.SendReceipt) error {
	for receipt := range receipts {
		state, err := receipt.Wait(b.Context())
		if _, accepted := state.(*amqp.StateAccepted); !accepted {
			return errors.Join(err, fmt.Errorf("the outcome is %#v", state))
		}
	}
	return nil
}

func acceptAll(b *testing.B, receiver *amqp.Receiver, size int) error {
	for range b.N {
		m, err := receiver.Receive(b.Context(), nil)
		if err != nil {
			return err
		}
		if len(m.GetData()) != size {
			return fmt.Errorf("a body has %d bytes", len(m.GetData()))
		}
		if err := receiver.AcceptMessage(b.Context(), m); err != nil {
			return err
		}
	}
	return nil
}
