package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/jepsen/rig"
)

type lineCounter int

func (c *lineCounter) Write(text []byte) (int, error) {
	*c += lineCounter(bytes.Count(text, []byte("\n")))
	return len(text), nil
}

// BenchmarkCommands times whole runs of the commands, each once, against one node:
//
//	go test ./e2e/cli -run '^$' -bench Commands -benchtime 1x -v
//
// Bodies have 1 KiB. Those in the queue "orders" are JSON, so listing them takes escapes.
func BenchmarkCommands(b *testing.B) {
	for _, size := range []struct {
		name             string
		messages, queues int
	}{{"small", 10, 10}, {"large", 100_000, 20_000}} {
		b.Run(size.name, func(b *testing.B) {
			n, dir := rig.Start(b, 1).Nodes[0], b.TempDir()
			file := func(name, text string) string {
				path := filepath.Join(dir, name)
				rig.Must(b, os.WriteFile(path, []byte(text), 0o600))
				return path
			}
			// measure fails unless the command prints at least so many lines.
			measure := func(name, input string, lines int, line string) {
				command := command(b, []string{urls(n)}, strings.Fields(line)...)
				stdin, err := os.Open(input)
				rig.Must(b, err)
				defer func() { _ = stdin.Close() }()
				var printed lineCounter
				var said strings.Builder
				command.Stdin, command.Stdout, command.Stderr = stdin, &printed, &said
				began := time.Now()
				if err := command.Run(); err != nil || int(printed) < lines {
					b.Fatalf("sluice %s printed %d lines, and ended with %v: %s", line, printed, err, &said)
				}
				took, cpu := time.Since(began), command.ProcessState.UserTime()+command.ProcessState.SystemTime()
				b.Logf("%-26s %6d ms, with %5d ms of its own CPU", name, took.Milliseconds(), cpu.Milliseconds())
				b.ReportMetric(float64(took.Milliseconds()), strings.ReplaceAll(name, " ", "_")+"-ms")
			}
			text := strings.Repeat("0123456789abcdef", 64)
			order := "[" + strings.Repeat(`{"item": "a thing of some kind", "count": 1234567},`, 20) + "{}]"
			none, count, batch := os.DevNull, size.messages, min(size.messages, 10_000)
			ch := n.Channel()
			for _, name := range []string{"text", "orders", "copy", "moved"} {
				ch.Declare(name, nil)
			}

			measure("publish", file("input", strings.Repeat(text+"\n", count)), 1, "publish text")
			measure("publish json", file("input", strings.Repeat(order+"\n", count)), 1, "publish orders --input json")
			message := `{"properties":{"delivery_mode":2,"headers":{"odd":%t}},"payload":%q,"payload_encoding":"string"}` + "\n"
			pair := fmt.Sprintf(message, false, order) + fmt.Sprintf(message, true, order)
			measure("publish messages", file("input", strings.Repeat(pair, count/2)), 1, "publish copy --input messages")
			measure("browse", none, count, "browse text")
			measure("browse bodies", none, count, "browse text --bodies")
			measure("browse json", none, count, "browse text --json")
			measure("browse orders bodies", none, count, "browse orders --bodies")
			measure("browse orders json", none, count, "browse orders --json")
			measure("query", none, batch, "query text --max-entries -1 --json")
			measure("query consume", none, batch, "query copy --max-entries -1 --json --consume")
			measure("backup", none, 1, "backup "+filepath.Join(dir, "backup"))
			measure("move", none, 1, "queue move text moved")
			measure("move selector", none, 1, "queue move copy text --selector odd")
			measure("consume", none, count, fmt.Sprint("consume moved --count ", count))
			measure("consume orders json", none, count, fmt.Sprint("consume orders --json --count ", count))

			var queues, bindings []string
			for i := range size.queues {
				queues = append(queues, fmt.Sprintf(`{"name":"q%d","vhost":"/","durable":true,"arguments":{"x-max-length":1000}}`, i))
				bindings = append(bindings, fmt.Sprintf(`{"source":"amq.direct","vhost":"/","destination":"q%d","destination_type":"queue","routing_key":"k%[1]d"}`, i))
			}
			definitions := fmt.Sprintf(`{"queues":[%s],"bindings":[%s]}`, strings.Join(queues, ","), strings.Join(bindings, ","))
			measure("import", file("input", definitions), 1, "definitions import -")
			measure("export", none, size.queues, "definitions export")
			measure("list", none, size.queues, "queue list")
			measure("list json", none, 1, "queue list --json")
			measure("list bindings", none, size.queues, "binding list")
			b.ReportMetric(0, "ns/op")
		})
	}
}
