package amqp10

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
)

// A raw client writes frames by hand, for what real ones will not send or do not show.
// It has one session, on channel 0.
type raw struct {
	*scene
	socket net.Conn
	// user is its password too.
	user string
	// sent and received count transfer frames, and delivery numbers our deliveries.
	sent, received, delivery uint32
	window                   uint32
}

// A reply is a frame from the broker.
type reply struct {
	performative codec.Descriptor
	fields       []codec.Value
	payload      []byte
}

func fields(d codec.Descriptor) *codec.Writer { return new(codec.Writer).Fields(d) }

func list(v codec.Value) (d codec.Descriptor, values []codec.Value) {
	d, items := v.Fields()
	for range 16 {
		values = append(values, items.Next())
	}
	return d, values
}

func framed(kind byte, channel uint16, body []byte) []byte {
	return append(append(binary.BigEndian.AppendUint32(nil, uint32(8+len(body))), 2, kind, byte(channel>>8), byte(channel)), body...)
}

func (s *scene) connect(node int) *raw {
	socket, err := net.Dial("tcp", s.Nodes[node].AMQP)
	s.must(err)
	s.Cleanup(func() { _ = socket.Close() })
	s.must(socket.SetDeadline(time.Now().Add(rig.Patience)))
	return &raw{scene: s, socket: socket, user: "guest", window: 1 << 20}
}

func (r *raw) write(data []byte) {
	r.Helper()
	_, err := r.socket.Write(data)
	r.must(err)
}

func (r *raw) bytes(n int) []byte {
	r.Helper()
	data := make([]byte, n)
	_, err := io.ReadFull(r.socket, data)
	r.must(err)
	return data
}

func (r *raw) send(performative *codec.Writer, payload ...byte) {
	r.Helper()
	r.write(framed(0, 0, append(performative.End().Bytes, payload...)))
}

// login takes the long way through PLAIN, without an initial response.
func (r *raw) login() *raw {
	r.write([]byte("AMQP\x03\x01\x00\x00"))
	r.bytes(8)
	r.await(codec.SASLMechanisms)
	r.write(framed(1, 0, fields(codec.SASLInit).Symbol("PLAIN").End().Bytes))
	r.await(codec.SASLChallenge)
	r.write(framed(1, 0, fields(codec.SASLResponse).Sized(codec.Binary, []byte("\x00"+r.user+"\x00"+r.user)).End().Bytes))
	equal(r.scene, "the SASL outcome", r.await(codec.SASLOutcome).fields[0].Uint(), 0)
	r.write([]byte("AMQP\x00\x01\x00\x00"))
	r.bytes(8)
	return r
}

func (r *raw) open(frameSize, idleMillis uint32) *raw {
	r.login().send(fields(codec.Open).String("raw").Null().Uint(frameSize).Null().Uint(idleMillis))
	r.await(codec.Open)
	return r.begin()
}

func (r *raw) begin() *raw {
	r.send(fields(codec.Begin).Null().Uint(0).Uint(r.window).Uint(1 << 20))
	r.await(codec.Begin)
	return r
}

func (s *scene) raw(node int) *raw { return s.connect(node).open(1<<20, 0) }

func (r *raw) next() (f reply) {
	r.Helper()
	body := r.bytes(int(binary.BigEndian.Uint32(r.bytes(8))) - 8)
	if len(body) == 0 {
		return f
	}
	v, payload, err := codec.Read(body)
	r.must(err)
	r.must(v.Validate(32))
	if f.performative, f.fields = list(v); f.performative == codec.Transfer {
		r.received++
	}
	f.payload = payload
	return f
}

// await reads the next frame, which must be the wanted one. It passes over empty frames and flows.
func (r *raw) await(wanted codec.Descriptor) reply {
	r.Helper()
	for {
		if f := r.next(); f.performative == wanted {
			return f
		} else if f.performative != 0 && f.performative != codec.Flow {
			r.Fatalf("got performative %#x, want %#x: %q", f.performative, wanted, fmt.Sprint(f.condition()))
		}
	}
}

// condition returns that of the error in a detach, an end, a close or a rejection.
func (f reply) condition() string {
	for _, v := range f.fields {
		if d, inner := list(v); d == codec.Error {
			return string(inner[0].Data)
		} else if d == codec.Rejected {
			return reply{fields: inner}.condition()
		}
	}
	return ""
}

func (r *raw) ends(performative codec.Descriptor, condition string) {
	r.Helper()
	equal(r.scene, "the condition", r.await(performative).condition(), condition)
}

func attach(name string, handle uint32, receives bool) *codec.Writer {
	return fields(codec.Attach).String(name).Uint(handle).Bool(receives).Null().Null()
}

func (r *raw) sender(handle uint32, address string) {
	r.Helper()
	r.send(attach(fmt.Sprint(handle), handle, false).Null().Fields(codec.Target).String(address).End().Null().Null().Uint(0))
	r.await(codec.Attach)
	r.await(codec.Flow)
}

func (r *raw) receiver(handle uint32, address string) {
	r.Helper()
	r.send(attach(fmt.Sprint(handle), handle, true).Fields(codec.Source).String(address).End())
	r.await(codec.Attach)
}

func (r *raw) sessionFlow() *codec.Writer {
	return fields(codec.Flow).Uint(r.received).Uint(r.window).Uint(r.sent).Uint(1 << 20)
}

func (r *raw) credit(handle, deliveryCount, credit uint32, drain, echo bool) {
	r.send(r.sessionFlow().Uint(handle).Uint(deliveryCount).Uint(credit).Null().Bool(drain).Bool(echo))
}

// transfer starts a delivery, up to its field "more".
func (r *raw) transfer(handle uint32, more bool) *codec.Writer {
	r.sent++
	r.delivery++
	return fields(codec.Transfer).Uint(handle).Uint(r.delivery-1).Sized(codec.Binary, []byte{byte(r.delivery)}).Uint(0).Bool(false).Bool(more)
}

// outcome returns the state in the next disposition.
func (r *raw) outcome() (codec.Descriptor, []codec.Value) {
	r.Helper()
	return list(r.await(codec.Disposition).fields[4])
}

func (r *raw) accepted() {
	r.Helper()
	outcome, _ := r.outcome()
	equal(r.scene, "the outcome", outcome, codec.Accepted)
}

func (r *raw) detach(handle uint32, closed bool, condition string) {
	r.Helper()
	r.send(fields(codec.Detach).Uint(handle).Bool(closed))
	r.ends(codec.Detach, condition)
}

func text(body string) []byte { return new(codec.Writer).Describe(codec.BodyValue).String(body).Bytes }
