package core

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// numbered returns a body that depends only on its number and size.
func numbered(n int64, size int) []byte {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], uint64(n))
	body := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(body)
	copy(body, seed[:8])
	return body
}

// A load publishes numbered messages with a window of confirms, until it is
// stopped or its connection ends.
type load struct {
	confirmed, refused atomic.Int64
	stopping           atomic.Bool
	sent               int64
	done               chan struct{}
}

func startLoad(ch *rig.Channel, queue string, size int, most int64) *load {
	l := &load{done: make(chan struct{})}
	window := make(chan *amqp.DeferredConfirmation, 200)
	go func() {
		defer close(window)
		for ; l.sent < most && !l.stopping.Load(); l.sent++ {
			confirmation, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Body: numbered(l.sent, size)})
			if err != nil {
				return
			}
			window <- confirmation
		}
	}()
	go func() {
		defer close(l.done)
		for confirmation := range window {
			if confirmation.Wait() {
				l.confirmed.Add(1)
			} else {
				l.refused.Add(1)
			}
		}
	}()
	return l
}

const endless = 1 << 62

func (l *load) advance(t *testing.T, more int64) {
	t.Helper()
	goal := l.confirmed.Load() + more
	rig.Eventually(t, "more confirms", func() error {
		if got := l.confirmed.Load(); got < goal {
			return fmt.Errorf("%d of %d, and %d refused", got, goal, l.refused.Load())
		}
		return nil
	})
}

// finish waits for the load to end, and fails unless all that it sent was confirmed.
func (l *load) finish(t *testing.T) {
	t.Helper()
	<-l.done
	if l.confirmed.Load() != l.sent {
		t.Fatalf("%d of %d messages were confirmed", l.confirmed.Load(), l.sent)
	}
}

func (l *load) stop(t *testing.T) {
	t.Helper()
	l.stopping.Store(true)
	l.finish(t)
}

// expectNumbered acknowledges the messages from first up to end, which must come whole and in order.
func expectNumbered(t *testing.T, deliveries <-chan amqp.Delivery, first, end int64, size int) {
	t.Helper()
	for n := first; n < end; n++ {
		d := rig.Receive(t, deliveries)
		if !bytes.Equal(d.Body, numbered(n, size)) || d.Redelivered {
			t.Fatalf("wanted message %d, and got %d (redelivered: %v)", n, binary.BigEndian.Uint64(d.Body), d.Redelivered)
		}
		if err := d.Ack(false); err != nil {
			t.Fatal(err)
		}
	}
}
