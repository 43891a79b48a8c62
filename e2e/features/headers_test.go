package features

import (
	"net"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/amqp091"
)

// Headers that just fit in a frame outgrow it with x-death. They are sent whole all the same.
func TestHeadersThatOutgrowAFrameArriveWhole(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, 1).Nodes[0]
	s, large := newScene(t, n), strings.Repeat("h", 128<<10-100)
	s.ch.Declare("dead", nil)
	s.ch.Declare("brief", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	s.must(s.ch.Publish("", "brief", false, false, amqp.Publishing{Headers: amqp.Table{"large": large}}))

	socket, err := net.Dial("tcp", n.AMQP)
	s.must(err)
	client, err := amqp091.Open(t.Context(), socket, amqp091.Login{User: n.User, Password: n.Password, Vhost: "/"})
	s.must(err)
	defer client.Abort()
	s.must(client.Consume("dead", 1, nil))
	delivery, err := client.Next()
	s.must(err)
	equal(t, "whether the headers are larger than a frame", len(delivery.Properties) > 128<<10, true)
	equal(t, "the header", string(delivery.Properties.Headers().Get("large").Data), large)
}
