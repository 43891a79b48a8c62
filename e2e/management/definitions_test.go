package management

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
)

// rabbitExport came from RabbitMQ 4.2.5, with its names changed.
const rabbitExport = "testdata/rabbitmq-4.2.json"

// manyQueues returns definitions of queues that are bound to amq.direct, with more bindings after.
func manyQueues(vhost string, count int, more string) string {
	var queues, bindings []string
	for i := range count {
		queues = append(queues, fmt.Sprintf(`{"vhost":%q,"name":"orders.region-%d.pending","durable":true,"arguments":{"x-message-ttl":60000}}`, vhost, i))
		bindings = append(bindings, fmt.Sprintf(`{"vhost":%q,"source":"amq.direct","destination":"orders.region-%d.pending","routing_key":"%[2]d"}`, vhost, i))
	}
	return fmt.Sprintf(`{"users":[{"name":"importer"}],"queues":[%s],"bindings":[%s%s]}`, strings.Join(queues, ","), strings.Join(bindings, ","), more)
}

func testAtomicImport(t *testing.T, root caller, nodes []*rig.Node) {
	const count = 8000 // which is several commands' worth
	other := root.on(nodes[2])
	other.want(400, "POST definitions", manyQueues("atomic", count, `,{"vhost":"atomic","source":"missing","destination":"x"}`), "no exchange 'missing'", "nothing was imported")
	root.want(201, "PUT queues/atomic/orders.region-7.pending", "")
	other.want(400, "POST definitions", manyQueues("atomic", count, ""), "inequivalent", "region-7")
	root.want(204, "DELETE queues/atomic/orders.region-7.pending", "")
	equal(t, root.names("queues/atomic"), "")
	root.want(404, "GET users/importer", "")
	for range 2 {
		other.want(204, "POST definitions", manyQueues("atomic", count, ""))
	}
	equal(t, get[httpapi.PageJSON[httpapi.BindingJSON]](root, "bindings/atomic?page=1").TotalCount, 2*count)
	root.publish(200, "atomic", "amq.direct", "7999", `"routed":true`)

	shovel := `{"parameters":[{"component":"shovel","name":"s","value":{"src-uri":"amqp://u:wrong horse@h"}}],
		"queues":[{"name":"log","arguments":{"x-queue-type":"stream"}}],"exchanges":[{"name":"x","type":"x-random"}],
		"bindings":[{"source":"x","destination":"q"}],"qeues":[]}`
	checkNoSecret(t, root.want(400, "POST definitions/atomic", shovel, "shovel", "queue 'log'", "x-random", "binding from 'x'", "qeues"))
	for _, body := range []string{"", "null", "[]", `{"queues":{}}`, "{\"queues\":[{\"name\":\"caf\xe9\"}]}"} {
		root.want(400, "POST definitions", body, "not valid")
	}
}

func TestRabbitMQsDefinitions(t *testing.T) {
	t.Parallel()
	first := rig.Start(t, 1).Nodes[0]
	guest, file := admin(t, first), string(must(os.ReadFile(rabbitExport)))
	unsupported := []string{"limits of user 'clerk'", "topic permissions", "vhost-limits"}
	guest.want(400, "POST definitions", file, unsupported...)
	equal(t, guest.names("vhosts"), "/")
	guest.want(200, "POST definitions?skip_unsupported=true", file, append(unsupported, "'guest'", "queue-version")...)
	equal(t, guest.names("users"), "clerk")
	clerk := caller{t: t, node: first, user: "clerk", password: password}
	clerk.publish(200, "shop", "events", "a.b", `"routed":true`)
	clerk.want(200, "GET queues/shop/jobs", "", `"policy":"p"`, `"operator_policy":"op"`, `"messages":1`)

	// What Sluice exports starts another cluster, even after an editor on Windows has saved it.
	guest.want(201, "PUT users/boss", `{"password":"correct horse","tags":"administrator"}`)
	guest.want(201, "PUT exchanges/shop/tasks", `{"type":"fanout","arguments":{"x-distributor":"ConsumableQueue"}}`)
	ch, _ := guest.channel("shop")
	check(ch.QueueBind(must(ch.QueueDeclare("", false, false, true, false, nil)).Name, "", "events", false, nil))
	exported := guest.want(200, "GET definitions", "")
	path := filepath.Join(t.TempDir(), "definitions.json")
	check(os.WriteFile(path, must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(exported))), 0o600))
	cluster := rig.Start(t, 3, rig.Flags("--definitions", path), func(n *rig.Node) { n.User, n.Password = "boss", "correct horse" })
	boss := admin(t, cluster.Nodes[1])
	equal(t, boss.want(200, "GET definitions", ""), exported)
	must(clerk.on(cluster.Nodes[2]).dial("shop"))

	// A restart with the same file undoes nothing.
	boss.want(204, "DELETE users/clerk", "")
	cluster.KillAll()
	cluster.StartAll()
	boss.want(404, "GET users/clerk", "")
	boss.want(200, "GET queues/shop/jobs", "", `"policy":"p"`)
	cluster.Verify()
}

func TestANodeDoesNotStartWithoutItsDefinitions(t *testing.T) {
	t.Parallel()
	dangling := filepath.Join(t.TempDir(), "dangling.json")
	check(os.WriteFile(dangling, []byte(`{"queues":[{"name":"q","vhost":"absent"}]}`), 0o600))
	n := rig.New(t, 1).Nodes[0]
	for path, reason := range map[string]string{rabbitExport: "topic permissions", dangling: "no vhost 'absent'", "missing.json": "missing.json"} {
		n.Flags = []string{"--definitions", path}
		n.Start()
		equal(t, n.AwaitExit(), 1)
		n.AwaitLog(reason)
	}
	n.Flags = []string{"--definitions", rabbitExport, "--definitions-skip-unsupported"}
	n.Start()
	n.AwaitReady()
	equal(t, admin(t, n).names("queues"), "jobs urgent")
	n.AwaitLog("left out of the definitions")
}

func BenchmarkHundredThousandQueues(b *testing.B) {
	root := admin(b, rig.Start(b, 1).Nodes[0])
	file, start := manyQueues("/", 100_000, ""), time.Now()
	root.want(204, "POST definitions", file)
	b.Logf("imported %d bytes in %v", len(file), time.Since(start)) // shown by -v
	for _, path := range []string{
		"queues?page=1", "queues?page=1&name=region-77", "queues?page=1&name=7.p&use_regex=true", "queues?page=1&sort=messages",
		"queues", "overview", "bindings?page=1", "definitions",
	} {
		b.Run(path, func(b *testing.B) {
			for b.Loop() {
				admin(b, root.node).want(200, "GET "+path, "")
			}
		})
	}
	b.Run("policy", func(b *testing.B) {
		limit := 0
		for b.Loop() {
			limit++
			check(root.node.Do("PUT", "/api/policies/%2F/p", fmt.Appendf(nil, `{"pattern":"^(?!amq\\.).*","definition":{"max-length":%d}}`, limit), nil))
		}
	})
}
