package core

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/queue/wire"
)

// A raw connection sends what no client library would.
type raw struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

const protocolHeader = "AMQP\x00\x00\x09\x01"

var be = binary.BigEndian

func frameOf(kind byte, channel uint16, payload string) string {
	return string(wire.AppendLong(be.AppendUint16([]byte{kind}, channel), payload)) + "\xce"
}

func methodOf(channel, class, id uint16, fields string) string {
	return frameOf(1, channel, string(be.AppendUint16(be.AppendUint16(nil, class), id))+fields)
}

func short(s string) string { return string(wire.AppendShort(nil, s)) }
func long(s string) string  { return string(wire.AppendLong(nil, s)) }

func publishOf(channel uint16, queue string, size uint64, properties string) string {
	return methodOf(channel, 60, 40, "\x00\x00"+short("")+short(queue)+"\x00") +
		frameOf(2, channel, "\x00\x3c\x00\x00"+string(be.AppendUint64(nil, size))+properties)
}

func dialRaw(t *testing.T, n *rig.Node) *raw {
	t.Helper()
	conn, err := net.Dial("tcp", n.AMQP)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(rig.Patience))
	return &raw{conn, t, bufio.NewReader(conn)}
}

// openRaw returns a connection with channel 1 open.
func openRaw(t *testing.T, n *rig.Node, heartbeatSeconds byte) *raw {
	t.Helper()
	r := dialRaw(t, n)
	r.send(protocolHeader, methodOf(0, 10, 11, long("")+short("PLAIN")+long("\x00guest\x00guest")+short("en_US")),
		methodOf(0, 10, 31, "\x00\x00\x00\x02\x00\x00\x00"+string(heartbeatSeconds)), methodOf(0, 10, 40, short("/")+"\x00\x00"),
		methodOf(1, 20, 10, "\x00"))
	r.await(20, 11)
	return r
}

func (r *raw) send(pieces ...string) {
	r.t.Helper()
	if _, err := io.WriteString(r, strings.Join(pieces, "")); err != nil {
		r.t.Fatal(err)
	}
}

func (r *raw) next() (kind byte, payload []byte, err error) {
	head := make([]byte, 7)
	if _, err := io.ReadFull(r.in, head); err != nil {
		return 0, nil, err
	}
	payload = make([]byte, be.Uint32(head[3:])+1)
	_, err = io.ReadFull(r.in, payload)
	return head[0], payload[:len(payload)-1], err
}

// await skips frames until a method, and returns its fields.
func (r *raw) await(class, id uint16) []byte {
	r.t.Helper()
	for {
		kind, payload, err := r.next()
		if err != nil {
			r.t.Fatalf("waiting for method %d.%d: %v", class, id, err)
		}
		if kind == 1 && be.Uint16(payload) == class && be.Uint16(payload[2:]) == id {
			return payload[4:]
		}
	}
}

// expectClose waits for the close of the connection, or with class 20 of a channel.
func (r *raw) expectClose(class, code uint16, text string) {
	r.t.Helper()
	fields := wire.NewReader(r.await(class, map[uint16]uint16{10: 50, 20: 40}[class]))
	if gotCode, gotText := fields.Uint16(), string(fields.Short()); gotCode != code || !strings.Contains(gotText, text) {
		r.t.Fatalf("closed with %d %q, not %d %q", gotCode, gotText, code, text)
	}
}
