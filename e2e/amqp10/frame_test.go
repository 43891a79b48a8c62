package amqp10

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
)

func TestFrames(t *testing.T) {
	cluster := rig.Start(t, 3, rig.Flags("--max-message-size", "1MiB"))
	play(t, cluster, map[string]func(*scene){
		"the bare message is kept":       bareMessage,
		"the session window is kept":     sessionWindow,
		"drain and echo":                 drainAndEcho,
		"a drain of the most credit":     drainOfMostCredit,
		"aborted and interleaved":        abortedAndInterleaved,
		"unsubscribing as JMS does":      unsubscribe,
		"faults of a connection":         connectionFaults,
		"faults of a session":            sessionFaults,
		"faults of a link":               linkFaults,
		"a transaction spans links":      transactionAcrossLinks,
		"a rollback":                     rollback,
		"a transaction that cannot work": failedTransactions,
	})
	cluster.Verify()
}

func TestIdleTimeouts(t *testing.T) {
	play(t, rig.Start(t, 1, rig.Flags("--idle-timeout", "2s")), map[string]func(*scene){"both ways": func(s *scene) {
		r := s.connect(0).open(512, 200)
		equal(s, "what a silent broker sends", r.next().performative, 0)
		r.ends(codec.Close, "amqp:resource-limit-exceeded")
	}})
}

func bareMessage(s *scene) {
	// These use symbolic descriptors, wide encodings and types that AMQP 0-9-1 lacks.
	const start = "\x00\xa3\x14amqp:properties:list\xd0\x00\x00\x00\x0d\x00\x00\x00\x01\x80\x00\x00\x00\x00\x00\x00\x00\x07" +
		"\x00\x53\x74\xc1\x12\x02\xb1\x00\x00\x00\x03key\x84\x01\x02\x03\x04\x05\x06\x07\x08"
	const annotations, footer = "\x00\x53\x72\xc1\x07\x02\xa3\x03x-a\x41", "\x00\x53\x78\xc1\x01\x00"
	sender, receiver := s.raw(0), s.raw(1)
	sender.sender(0, s.name)
	receiver.receiver(0, s.name)
	receiver.credit(0, 0, 100, false, false)
	for _, body := range []string{
		"", "\x00\x53\x75\xb0\x00\x00\x00\x02hi", "\x00\x53\x75\xa0\x01a\x00\x53\x75\xa0\x00", "\x00\x53\x76\x45\x00\x53\x76\xc0\x02\x01\x41",
		"\x00\x53\x77\xa1\x02hi", "\x00\x53\x77\x40", "\x00\x53\x77\x00\x53\x01\xe0\x04\x02\x50\x01\x02",
	} {
		kept := annotations + start + body + footer
		sender.send(sender.transfer(0, false), []byte("\x00\x53\x70\x45"+"\x00\x53\x71\xc1\x07\x02\xa3\x03x-b\x41"+kept)...)
		sender.accepted()
		_, afterHeader, err := codec.Read(receiver.await(codec.Transfer).payload)
		s.must(err)
		equal(s, "what follows the header", string(afterHeader), kept)
	}
}

func sessionWindow(s *scene) {
	body := make([]byte, 600<<10)
	_, _ = rand.Read(body)
	c := s.dial(0, nil)
	c.send(s.name, string(body))
	c.send("other-window", "small")
	r := s.connect(1)
	r.window = 3
	r.open(4096, 0).receiver(0, s.name)
	r.receiver(1, "other-window")
	r.credit(0, 0, 5, true, false)
	s.holds(s.name, 0, 1)
	r.credit(1, 0, 1, false, false)
	s.holds("other-window", 0, 1)
	var payloads [2][]byte
	for drained := false; !drained || payloads[1] == nil; r.send(r.sessionFlow()) {
		// What comes before the echo is all that the window let through.
		from := r.received
		r.send(r.sessionFlow().Null().Null().Null().Null().Null().Bool(true))
		for f := r.next(); f.performative != codec.Flow || !f.fields[4].IsNull(); f = r.next() {
			if f.performative == codec.Transfer {
				payloads[f.fields[0].Uint()] = append(payloads[f.fields[0].Uint()], f.payload...)
			} else if drained = true; !bytes.HasSuffix(payloads[0], body) {
				s.Fatal("the drain was answered before the message had come whole")
			}
		}
		if r.received-from > r.window {
			s.Fatalf("%d frames came in a window of %d", r.received-from, r.window)
		}
	}
	equal(s, "the other link's message", bytes.HasSuffix(payloads[1], []byte("small")), true)
}

func (r *raw) linkState() string {
	r.Helper()
	f := r.await(codec.Flow).fields
	return fmt.Sprintf("count=%d credit=%d drain=%t", f[5].Uint(), f[6].Uint(), f[8].Bool())
}

func drainAndEcho(s *scene) {
	r := s.raw(2)
	r.receiver(0, s.name)
	r.credit(0, 0, 5, true, false)
	equal(s, "a drain of an empty queue", r.linkState(), "count=5 credit=0 drain=true")
	s.dial(0, nil).send(s.name, "a", "b")
	r.credit(0, 5, 3, false, true)
	r.await(codec.Transfer)
	r.await(codec.Transfer)
	equal(s, "an echo", r.linkState(), "count=7 credit=1 drain=false")
	r.credit(0, 7, 0, false, true)
	equal(s, "an echo of no credit", r.linkState(), "count=7 credit=0 drain=false")
	s.dial(0, nil).send(s.name, "c")
	s.holds(s.name, 1, 2)
	r.send(fields(codec.Disposition).Bool(true).Uint(0).Uint(1 << 30).Bool(true).Empty(codec.Accepted))
	s.holds(s.name, 1, 0)

	r.sender(1, s.name)
	r.credit(1, 0, 0, false, true)
	equal(s, "a sender's echo", r.linkState(), "count=0 credit=8192 drain=false")
}

func drainOfMostCredit(s *scene) {
	r := s.raw(0)
	r.receiver(0, s.name)
	r.credit(0, 0, math.MaxUint32, true, false)
	equal(s, "the drain", r.linkState(), "count=4294967295 credit=0 drain=true")
	s.dial(0, nil).send(s.name, "a", "b", "c")
	r.credit(0, math.MaxUint32, 2, false, false)
	r.await(codec.Transfer)
	r.await(codec.Transfer)
	r.credit(0, 1, 0, false, true)
	equal(s, "the count, once it has wrapped", r.linkState(), "count=1 credit=0 drain=false")
	s.holds(s.name, 1, 2)
}

func abortedAndInterleaved(s *scene) {
	r, whole := s.raw(0), text("whole")
	r.sender(0, s.name)
	r.sender(1, s.name)
	r.send(r.transfer(0, true), whole[:4]...)
	r.send(r.transfer(1, true), text("aborted")...)
	r.send(fields(codec.Transfer).Uint(1).Null().Null().Null().Null().Null().Null().Null().Null().Bool(true))
	r.send(fields(codec.Transfer).Uint(0), whole[4:]...)
	r.accepted()
	s.holds(s.name, 1, 0)
	equal[any](s, "the body", s.receive(s.dial(1, nil).receiver(s.name, nil)).Value, "whole")
}

func unsubscribe(s *scene) {
	lookUp := func(r *raw, link string) (address string) {
		r.send(attach(link, 0, true).Null().Empty(codec.Target).Null().Null().Null().Null().Null().Symbols("SHARED-SUBS"))
		answer := r.await(codec.Attach)
		equal(s, "the capability", answer.fields[11].Has("SHARED-SUBS"), true)
		_, source := list(answer.fields[5])
		return string(source[0].Data)
	}
	for link, options := range map[string]*amqp.ReceiverOptions{"own": durable("own"), "all|global": durable("all|global", "shared", "global")} {
		c, r := s.dial(0, &amqp.ConnOptions{ContainerID: "raw"}), s.raw(1)
		c.receiver(s.name, options)
		equal(s, "the topic", lookUp(r, link), s.name)
		r.detach(0, true, "amqp:resource-locked")
		s.must(c.conn.Close())
		equal(s, "the topic", lookUp(r, link), s.name)
		r.detach(0, false, "")
		equal(s, "the topic, after a detach that does not close", lookUp(r, link), s.name)
		r.detach(0, true, "")
		equal(s, "the topic, after unsubscribing", lookUp(r, link), "")
		r.ends(codec.Detach, "amqp:not-found")
	}
}

func nested(depth int) *codec.Writer {
	w := new(codec.Writer)
	for range depth {
		w.Map().Symbol("x-a")
	}
	for w.Null(); depth > 0; depth-- {
		w.End()
	}
	return w
}

func connectionFaults(s *scene) {
	const framing, decode, illegal = "amqp:connection:framing-error", "amqp:decode-error", "amqp:illegal-state"
	deep, _, _ := codec.Read(nested(5000).Bytes)
	frame := func(w *codec.Writer) string { return string(framed(0, 0, w.End().Bytes)) }
	begin := fields(codec.Begin).Null().Uint(0).Uint(1).Uint(1).End().Bytes
	for data, condition := range map[string]string{
		"\xff\xff\xff\xff\x02\x00\x00\x00": framing, "\x00\x00\x00\x04\x02\x00\x00\x00": framing,
		"\x00\x00\x00\x08\x01\x00\x00\x00": framing, "\x00\x00\x00\x08\x02\x01\x00\x00": framing,
		string(framed(0, 60000, begin)): framing, frame(attach("a", 1<<31, true)): framing,
		string(framed(0, 0, []byte{0x41})): decode, string(framed(0, 0, make([]byte, 100_000))): decode,
		string(framed(0, 0, []byte("\x00\x53\x12\xd0\xff\xff\xff\xff"))):                 decode,
		string(framed(0, 0, []byte("\x00\x53\x12\xd0\x00\x00\x00\x04\xff\xff\xff\xff"))): decode,
		frame(fields(0x99)): decode, frame(fields(codec.Attach)): decode, frame(fields(codec.Flow).String("zero")): decode,
		frame(attach("a", 0, true).Fields(codec.Source).Null().Null().Null().Null().Null().Value(deep).End()): decode,
		frame(fields(codec.Disposition).Bool(true).Uint(5).Uint(4)):                                           "amqp:invalid-field",
		frame(fields(codec.Open).String("again")):                                                             illegal,
		string(framed(0, 0, begin)):                                                                           illegal, string(framed(0, 7, fields(codec.End).End().Bytes)): illegal,
	} {
		r := s.raw(0)
		r.write([]byte(data))
		r.ends(codec.Close, condition)
	}

	r := s.connect(0)
	r.write([]byte("AMQP\x00\x01\x00\x00"))
	equal(s, "the answer to a client that skips SASL", string(r.bytes(8)), "AMQP\x03\x01\x00\x00")
	r = s.connect(0).login()
	r.send(fields(codec.Open).String("raw").Null().Uint(100))
	r.await(codec.Open)
	r.ends(codec.Close, "amqp:invalid-field")
	r = s.connect(0).open(512, 0)
	r.send(attach(strings.Repeat("long", 200), 0, true).Fields(codec.Source).String(s.name).End())
	r.ends(codec.Close, "amqp:frame-size-too-small")
}

func sessionFaults(s *scene) {
	s.dial(0, nil).send(s.name, "held")
	r := s.raw(1)
	r.receiver(0, s.name)
	r.credit(0, 0, 1, false, false)
	r.await(codec.Transfer)
	r.send(attach("twin", 0, true))
	r.ends(codec.End, "amqp:session:handle-in-use")
	s.holds(s.name, 1, 0)
	r.send(r.transfer(9, false)) // discarded
	r.send(fields(codec.End))
	r.begin().send(r.transfer(9, false))
	r.ends(codec.End, "amqp:session:unattached-handle")
}

func linkFaults(s *scene) {
	r := s.raw(2)
	fails := func(condition string, misuse func()) {
		s.Helper()
		r.sender(0, s.name)
		misuse()
		r.ends(codec.Detach, condition)
		r.send(r.transfer(0, false), text("discarded")...)
		r.send(fields(codec.Detach).Uint(0).Bool(true))
	}
	for _, payload := range []string{
		"", "plain text", "\x00\x53\x75\xb0\xff\xff\xff\xff", "\x00\x53\x75\xa1\x00", "\x00\x53\x77\x40\x00\x53\x70\x45", "\x00\x53\x77\x40\x00\x53\x77\x40",
		"\x00\x53\x74\xd1\x00\x00\x00\x04\xff\xff\xff\xfe", "\x00\x53\x72" + string(nested(33).Bytes), "\x00\x53\x74\xc1\x05\x02\x40\xe0\x01\x00",
	} {
		fails("amqp:decode-error", func() { r.send(r.transfer(0, false), []byte(payload)...) })
	}
	fails("amqp:invalid-field", func() { r.send(fields(codec.Transfer).Uint(0), text("no id")...) })
	fails("amqp:invalid-field", func() {
		r.send(r.transfer(0, true))
		r.send(r.transfer(0, true))
	})
	unfinished := func(handle uint32, pieces int) {
		r.send(r.transfer(handle, true))
		for range pieces {
			r.send(fields(codec.Transfer).Uint(handle).Null().Null().Null().Null().Bool(true), make([]byte, 100<<10)...)
		}
	}
	fails("amqp:link:message-size-exceeded", func() { unfinished(0, 20) })
	fails("amqp:resource-limit-exceeded", func() {
		for handle := uint32(1); handle <= 4; handle++ {
			r.sender(handle, s.name)
			unfinished(handle, 11)
		}
		unfinished(0, 11)
	})
	r.receiver(5, s.name)
	r.send(r.transfer(5, false), text("backwards")...)
	r.ends(codec.Detach, "amqp:not-allowed")
	r.sender(0, s.name)
	r.send(r.transfer(0, false), text("the session lives")...)
	r.accepted()
	s.holds(s.name, 1, 0)
}
