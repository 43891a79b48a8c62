package clients

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/queue/field"
)

// disguise returns the URL of a relay to the node that changes only the product's
// name in connection.start. Some of amqp091-go's tests do nothing, and leak their
// connections, unless it is RabbitMQ.
func disguise(t *testing.T, n *rig.Node) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, n.AMQP)
		}
	}()
	return strings.Replace(n.URL(), n.AMQP, listener.Addr().String(), 1) + "/"
}

// A failure here shows as the client's.
func relay(client net.Conn, address string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	const frameSizeAt, tableSizeAt = 3, 13
	be, frame := binary.BigEndian, make([]byte, 7)
	if _, err := io.ReadFull(server, frame); err != nil || frame[0] != 1 {
		return
	}
	frame = append(frame, make([]byte, be.Uint32(frame[frameSizeAt:])+1)...)
	if _, err := io.ReadFull(server, frame[7:]); err != nil {
		return
	}
	ours, theirs := field.Table{}.Append("product", field.String("Sluice")), field.Table{}.Append("product", field.String("RabbitMQ"))
	frame = bytes.Replace(frame, ours, theirs, 1)
	for _, at := range []int{frameSizeAt, tableSizeAt} {
		be.PutUint32(frame[at:], be.Uint32(frame[at:])+uint32(len(theirs)-len(ours)))
	}
	_, _ = io.Copy(client, io.MultiReader(bytes.NewReader(frame), server))
}
