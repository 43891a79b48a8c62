package core

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestBadInputEndsOnlyItsOwnConnection(t *testing.T) {
	n := rig.Start(t, 1, rig.Flags("--handshake-timeout", "2s")).Nodes[0]
	bystander := n.Channel()
	bystander.Declare("q", nil)
	bystander.Send("q", "before")

	nested := ""
	for range 40 {
		nested = short("k") + "F" + long(nested)
	}
	for name, c := range map[string]struct {
		input       string
		class, code uint16
		text        string
	}{
		"oversize frame":     {"\x03\x00\x01\x7f\xff\xff\xff", 10, 501, "frame too large"},
		"bad frame end":      {"\x08\x00\x00\x00\x00\x00\x00!", 10, 501, "frame end"},
		"unknown frame":      {frameOf(9, 1, ""), 10, 501, "unknown frame type"},
		"oversize body":      {publishOf(1, "q", 1<<40, "\x00\x00"), 20, 406, "max-message-size"},
		"body past its size": {publishOf(1, "q", 1, "\x00\x00") + frameOf(3, 1, "ab"), 10, 501, "longer"},
		"method in content":  {publishOf(1, "q", 1, "\x00\x00") + methodOf(1, 90, 10, ""), 10, 505, "expected the content"},
		"stray body":         {frameOf(3, 1, "ab"), 10, 505, "out of place"},
		"deep headers":       {publishOf(1, "q", 0, "\x20\x00"+long(nested)), 10, 502, "max-table-nesting"},
		"deep arguments":     {methodOf(1, 50, 10, "\x00\x00"+short("z")+"\x00"+long(nested)), 10, 502, "max-table-nesting"},
		"short method":       {methodOf(1, 50, 10, "\x00"), 10, 502, "cut short"},
		"unknown method":     {methodOf(1, 77, 1, ""), 10, 503, "77.1"},
		"unopened channel":   {methodOf(2, 90, 10, ""), 10, 504, "channel.open"},
		"too many channels":  {methodOf(2048, 20, 10, "\x00"), 10, 530, "max-channels"},
	} {
		t.Run(name, func(t *testing.T) {
			r := openRaw(t, n, 0)
			r.send(c.input)
			r.expectClose(c.class, c.code, c.text)
		})
	}
	t.Run("wrong header", func(t *testing.T) {
		r := dialRaw(t, n)
		r.send("GET / HTTP/1.1\r\n\r\n")
		if answer, err := io.ReadAll(r); string(answer) != protocolHeader {
			t.Fatalf("got %q, %v", answer, err)
		}
	})
	t.Run("stalled handshake", func(t *testing.T) {
		r := dialRaw(t, n)
		r.send(protocolHeader)
		r.expectClose(10, 320, "handshake-timeout")
	})
	t.Run("missed heartbeats", func(t *testing.T) {
		r, beats := openRaw(t, n, 1), 0
		kind, _, err := r.next()
		for ; err == nil && kind == 8; kind, _, err = r.next() {
			beats++
		}
		if !errors.Is(err, io.EOF) || beats == 0 {
			t.Fatalf("after %d heartbeats: %v", beats, err)
		}
	})
	t.Run("mangled methods", func(t *testing.T) { sendMangled(t, n) })

	bystander.Send("q", "after")
	if q := n.Queue("q"); q.Messages != 2 {
		t.Fatalf("the queue has %d messages", q.Messages)
	}
}

// sendMangled changes bytes of a valid conversation. The broker must answer or hang up.
func sendMangled(t *testing.T, n *rig.Node) {
	table := long(short("x-message-ttl") + "I\x00\x00\x00\x09")
	conversation := methodOf(1, 50, 10, "\x00\x00"+short("mangled")+"\x04"+table) + methodOf(1, 85, 10, "\x00") +
		methodOf(1, 50, 20, "\x00\x00"+short("mangled")+short("amq.topic")+short("a.#")+"\x00"+table) +
		methodOf(1, 60, 20, "\x00\x00"+short("mangled")+short("tag")+"\x00"+table) +
		publishOf(1, "mangled", 2, "\x20\x00"+table) + frameOf(3, 1, "hi") + methodOf(1, 60, 80, "\x00\x00\x00\x00\x00\x00\x00\x01\x00")
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		mangled := []byte(conversation)
		mangled[random.IntN(len(mangled))] = byte(random.Uint32())
		r := openRaw(t, n, 0)
		r.send(string(mangled))
		_ = r.Conn.(*net.TCPConn).CloseWrite()
		if _, err := io.Copy(io.Discard, r.in); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("the broker hung on %q", mangled)
		}
	}
}

func TestAConsumerThatNeverReadsHoldsUpNobody(t *testing.T) {
	const size, count = 32 << 10, 3000
	n := rig.Start(t, 1).Nodes[0]
	ch := n.Channel()
	ch.Declare("q", nil)
	stalled := openRaw(t, n, 0)
	stalled.send(methodOf(1, 60, 20, "\x00\x00"+short("q")+short("tag")+"\x02"+long("")))
	stalled.await(60, 21)
	startLoad(ch, "q", size, count).finish(t)
	q := n.Queue("q")
	if taken := count - q.MessagesReady; taken*size > 32<<20 {
		t.Fatalf("%d messages left the queue for a consumer that reads nothing", taken)
	}
	// Once it reads it gets them all, those that had left the queue too.
	for i := range int64(count) {
		stalled.await(60, 60)
		_, _, _ = stalled.next()
		if _, body, err := stalled.next(); string(body) != string(numbered(i, size)) {
			t.Fatalf("message %d is wrong: %v", i, err)
		}
	}
}

func TestAClientThatNeverReadsItsAnswersIsSlowed(t *testing.T) {
	n := rig.Start(t, 1).Nodes[0]
	r := openRaw(t, n, 0)
	requests := strings.Repeat(methodOf(1, 20, 20, "\x01"), 10_000)
	for sent := 0; ; sent += len(requests) {
		_ = r.SetWriteDeadline(time.Now().Add(time.Second))
		if _, err := io.WriteString(r, requests); errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if err != nil || sent > 256<<20 {
			t.Fatalf("the broker took %d bytes of requests: %v", sent, err)
		}
	}
	n.Channel().Declare("others-are-served", nil)
}

func TestBodiesOfEverySizeArriveWhole(t *testing.T) {
	c := rig.Start(t, 3)
	consumer := c.Nodes[1].Channel()
	consumer.Declare("q", nil)
	deliveries := consumer.Subscribe("q", 2, nil)
	for _, frameSize := range []int{4096, 128 << 10} {
		conn, err := amqp.DialConfig(c.Nodes[0].URL(), amqp.Config{FrameSize: frameSize})
		consumer.Must(err)
		for i, size := range []int{0, 1, 4089, 131_064, 131_065, 256 << 10, 256<<10 + 1, 1_000_003, 16 << 20} {
			t.Run(fmt.Sprint(frameSize, "/", size), func(t *testing.T) {
				ch, err := conn.Channel()
				consumer.Must(err)
				consumer.Must(ch.Publish("", "q", false, false, amqp.Publishing{Body: numbered(int64(i), size)}))
				expectNumbered(t, deliveries, int64(i), int64(i+1), size)
			})
		}
		consumer.Must(conn.Close())
	}
	c.Verify()
}

func TestEmptyMessagesCountAgainstTheTransactionLimit(t *testing.T) {
	r := openRaw(t, rig.Start(t, 1, rig.Flags("--max-transaction-size", "10KiB")).Nodes[0], 0)
	r.send(methodOf(1, 90, 10, ""), strings.Repeat(publishOf(1, "q", 0, "\x00\x00"), 40), methodOf(1, 90, 20, ""))
	r.await(90, 21)
	r.send(strings.Repeat(publishOf(1, "q", 0, "\x00\x00"), 41))
	r.expectClose(20, 406, "max-transaction-size")
}
