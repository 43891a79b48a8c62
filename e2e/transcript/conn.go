package transcript

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// RabbitMQVariable names the environment variable with the URL of a RabbitMQ to compare with.
const RabbitMQVariable = "SLUICE_TEST_RABBITMQ_URL"

// A Conn is an open connection. It sends nothing by itself, not even a close-ok.
type Conn struct {
	// Start is the server's connection.start.
	Start  Line
	socket net.Conn
	in     *bufio.Reader
}

// Dial connects to an AMQP URL and makes the handshake.
func Dial(url string) (*Conn, error) {
	uri, err := amqp.ParseURI(url)
	if err != nil {
		return nil, err
	}
	socket, err := net.Dial("tcp", net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)))
	if err != nil {
		return nil, err
	}
	c := &Conn{socket: socket, in: bufio.NewReader(socket)}
	if _, err = socket.Write([]byte("AMQP\x00\x00\x09\x01")); err == nil {
		_, c.Start, err = c.Receive()
	}
	for _, step := range [][2]string{
		{fmt.Sprintf(`connection.start-ok properties={"capabilities":{"consumer_cancel_notify":true}} mechanism=PLAIN locale=en_US response=0x%x`,
			"\x00"+uri.Username+"\x00"+uri.Password), "connection.tune"},
		{"connection.tune-ok channels=2047 frame=131072", ""},
		{"connection.open vhost=" + uri.Vhost, "connection.open-ok"},
	} {
		if err == nil {
			err = c.Send(0, Parse(step[0]))
		}
		if reply := (Line{}); err == nil && step[1] != "" {
			if _, reply, err = c.Receive(); err == nil && reply.Name != step[1] {
				err = fmt.Errorf("wanted %s, and got %s", step[1], reply)
			}
		}
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close drops the socket.
func (c *Conn) Close() { _ = c.socket.Close() }

// Send sends lines on a channel, in one write. A body must fit one frame.
func (c *Conn) Send(channel uint16, lines ...Line) error {
	var out []byte
	for _, line := range lines {
		payloads, err := line.frames()
		if err != nil {
			return err
		}
		for i, payload := range payloads { // method, header and body are the frame types 1, 2 and 3
			out = be.AppendUint32(be.AppendUint16(append(out, byte(i+1)), channel), uint32(len(payload)))
			out = append(append(out, payload...), 0xCE)
		}
	}
	_, err := c.socket.Write(out)
	return err
}

// Receive returns the next line on any channel.
func (c *Conn) Receive() (channel uint16, line Line, err error) {
	_ = c.socket.SetReadDeadline(time.Now().Add(rig.Patience))
	channel, payload, err := c.readFrame()
	if line = decodeMethod(payload); err != nil || !hasContent(line.Name) {
		return channel, line, err
	}
	_, payload, err = c.readFrame()
	for size := line.decodeHeader(payload); err == nil && uint64(len(line.Fields["body"])) < size; {
		_, payload, err = c.readFrame()
		line.Fields["body"] += string(payload)
	}
	return channel, line, err
}

func (c *Conn) readFrame() (channel uint16, payload []byte, err error) {
	var head [7]byte
	if _, err := io.ReadFull(c.in, head[:]); err != nil {
		return 0, nil, err
	}
	payload = make([]byte, be.Uint32(head[3:])+1)
	_, err = io.ReadFull(c.in, payload)
	return be.Uint16(head[1:]), payload[:len(payload)-1], err
}
