package messaging

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/e2e/transcript"
	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/queue/field"
)

func TestWhatClientsDependOn(t *testing.T) {
	n := rig.Start(t, 1).Nodes[0]
	conn, err := transcript.Dial(n.URL())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	call := func(t *testing.T, text, reply string) transcript.Line {
		t.Helper()
		if err := conn.Send(1, transcript.Parse(text)); err != nil {
			t.Fatal(err)
		}
		_, line, err := conn.Receive()
		if line.Name != reply {
			t.Fatalf("%s: got %s, %v", text, line, err)
		}
		return line
	}

	t.Run("server properties", func(t *testing.T) {
		var properties field.Table
		if err := properties.UnmarshalJSON([]byte(conn.Start.Fields["properties"])); err != nil {
			t.Fatal(err)
		}
		if string(properties.Get("product").Data) != "Sluice" || conn.Start.Fields["locales"] != "en_US" ||
			len(properties.Get("version").Data) == 0 || len(properties.Get("cluster_name").Data) == 0 {
			t.Errorf("the server began with %s", conn.Start)
		}
		for _, name := range []string{
			"publisher_confirms", "basic.nack", "exchange_exchange_bindings", "consumer_cancel_notify", "connection.blocked",
			"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
		} {
			if has, _ := properties.Get("capabilities").Table().Get(name).Bool(); !has {
				t.Errorf("the capability %s is missing", name)
			}
		}
	})

	t.Run("a channel that holds nothing costs no log entry", func(t *testing.T) {
		applied := func() uint64 {
			var status struct {
				Nodes []struct {
					Applied uint64 `json:"applied_index"`
				}
			}
			if err := n.Get("/api/cluster", &status); err != nil || status.Nodes[0].Applied == 0 {
				t.Fatal(status, err)
			}
			return status.Nodes[0].Applied
		}
		before := applied()
		for range 1000 {
			call(t, "channel.open", "channel.open-ok")
			call(t, "confirm.select", "confirm.select-ok")
			call(t, "basic.qos count=10", "basic.qos-ok")
			call(t, "channel.close", "channel.close-ok")
		}
		if entries := applied() - before; entries > 10 { // asking may take some
			t.Errorf("1000 channels took %d log entries", entries)
		}
	})

	t.Run("every field type passes unchanged", func(t *testing.T) {
		var headers field.Table
		for letter, width := range map[field.Kind]int{
			't': 1, 'b': 1, 'B': 1, 's': 2, 'u': 2, 'I': 4, 'i': 4, 'l': 8, 'f': 4, 'd': 8, 'D': 5, 'T': 8, 'S': 3, 'x': 3, 'V': 0, 'A': 0, 'F': 0,
		} {
			headers = headers.Append(string(letter), field.Value{Kind: letter, Data: bytes.Repeat([]byte{0xc1}, width)})
		}
		call(t, "channel.open", "channel.open-ok")
		call(t, "queue.declare queue=types", "queue.declare-ok")
		call(t, "basic.consume queue=types no-ack", "basic.consume-ok")
		if got := call(t, fmt.Sprintf("basic.publish key=types headers=0x%x", []byte(headers)), "basic.deliver"); !bytes.Equal(got.Headers, headers) {
			t.Errorf("sent %x, and got %x", headers, got.Headers)
		}
	})
}
