package management

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
)

func testTags(t *testing.T, root caller, _ []*rig.Node) {
	root.want(201, "PUT queues/tags/q", "")
	const policy = `{"pattern":"^none$","definition":{"expires":1}}`
	users := []caller{
		root.newUser("untagged", "", "tags"), root.newUser("manager", "management", "tags"),
		root.newUser("maker", "policymaker", "tags"), root.newUser("monitor", "monitoring"),
	}
	for _, c := range []struct {
		request, body string
		statuses      [4]int
	}{
		{"GET whoami", "", [4]int{200, 200, 200, 200}},
		{"GET queues/tags/q", "", [4]int{401, 200, 200, 200}},
		{"GET queues/%2F", "", [4]int{401, 401, 401, 200}},
		{"PUT queues/tags/q", "", [4]int{401, 204, 204, 401}},
		{"POST queues/tags/q/get", `{"ackmode":"ack_requeue_true"}`, [4]int{200, 200, 200, 401}},
		{"POST exchanges/tags/amq.default/publish", "not JSON", [4]int{400, 400, 400, 401}},
		{"PUT policies/tags/p", policy, [4]int{401, 401, 201, 401}},
		{"PUT policies/%2F/p", policy, [4]int{401, 401, 401, 401}},
		{"PUT operator-policies/tags/p", policy, [4]int{401, 401, 401, 401}},
		{"GET nodes", "", [4]int{401, 401, 401, 200}},
		{"GET connections/username/root", "", [4]int{401, 401, 401, 200}},
		{"DELETE connections/username/root", "", [4]int{401, 401, 401, 401}},
		{"GET users", "", [4]int{401, 401, 401, 401}},
		{"GET definitions/tags", "", [4]int{401, 401, 401, 401}},
		{"PUT vhosts/mine", "", [4]int{401, 401, 401, 401}},
	} {
		for i, user := range users {
			user.want(c.statuses[i], c.request, c.body)
		}
	}
	manager, monitor := users[1], users[3]
	equal(t, manager.names("vhosts"), "tags")
	equal(t, manager.names("queues"), "q")
	manager.channel("tags")
	users[0].channel("tags")
	equal(t, get[httpapi.OverviewJSON](manager, "overview").ObjectTotals, httpapi.ObjectTotalsJSON{Connections: 1, Channels: 1, Exchanges: 6, Queues: 1})
	equal(t, len(get[[]httpapi.ChannelJSON](manager, "channels")), 1)
	all := get[[]httpapi.ConnectionJSON](monitor, "vhosts/tags/connections")
	equal(t, len(all), 2)
	manager.want(404, "DELETE connections/"+url.PathEscape(all[1].Name), "")
	manager.want(204, "DELETE connections/"+url.PathEscape(all[0].Name), "")
}

func testPrivateQueues(t *testing.T, root caller, _ []*rig.Node) {
	joe, ann := root.newUser("joe", "management", "private"), root.newUser("ann", "policymaker", "private")
	const q = "queues/private/client%2Fjoe"
	ann.publish(200, "private", "amq.default", "client/joe", `"routed":true`)
	joe.want(201, "POST bindings/private/e/amq.topic/q/client%2Fjoe", "")
	ch, _ := joe.channel("private")
	must(ch.Consume("client/joe", "", false, false, false, false, nil))
	for _, list := range []string{"queues", "bindings/private", "consumers", "exchanges/private/amq.topic/bindings/source"} {
		joe.want(200, "GET "+list, "", "client/joe")
		equal(t, ann.want(200, "GET "+list, ""), "[]\n")
	}
	for _, request := range []string{"GET " + q, "GET " + q + "/bindings", "DELETE " + q, "DELETE " + q + "/contents", "POST " + q + "/get"} {
		ann.want(401, request, `{"ackmode":"ack_requeue_true"}`)
	}
	root.want(201, "PUT queues/private/open", "")
	root.want(200, "GET ../metrics", "", `queue="client/joe"`)
	if scrape := root.newUser("scraper", "monitoring").want(200, "GET ../metrics", "", `queue="open"`); strings.Contains(scrape, "client/joe") {
		t.Fatal("the metrics name a private queue to another user")
	}
	const divert = `{"pattern":"","definition":{"dead-letter-exchange":"amq.fanout"}}`
	ann.want(201, "PUT policies/private/all", divert)
	equal(t, get[httpapi.QueueJSON](joe, q).Policy, "")
	exported := root.want(200, "GET definitions/private", "", `"pattern":"",`, `"public_only":true`)
	root.want(204, "POST definitions/private", exported)
	equal(t, get[httpapi.QueueJSON](joe, q).Policy, "")
	equal(t, get[httpapi.QueueJSON](joe, "queues/private/open").Policy, "all")
	equal(t, root.want(200, "GET definitions/private", ""), exported)
	root.want(400, "PUT policies/private/all", `{"pattern":"a)|(","public_only":true,"definition":{"max-length":1}}`, "pattern")
	root.want(204, "PUT policies/private/all", divert)
	equal(t, get[httpapi.QueueJSON](root, q).Policy, "all")
}

func testNoInheritance(t *testing.T, root caller, nodes []*rig.Node) {
	const subject, session = "queues/heirs/client%2Fkim", "queues/heirs/client%2Fkim%2Fsession%2F1"
	kim, other := root.newUser("kim", "management", "heirs"), root.on(nodes[1])
	refused := func(left string) {
		t.Helper()
		other.want(400, "PUT users/kim", `{"tags":""}`, left)
		other.want(400, "POST definitions", `{"users":[{"name":"kim","tags":""}]}`, left)
		other.want(404, "GET users/kim", "")
	}
	ch, _ := kim.channel("heirs")
	must(ch.QueueDeclare("kept", false, false, true, false, amqp.Table{"qpid.auto_delete_timeout": 600}))
	root.publish(200, "heirs", "amq.default", "client/kim", `"routed":true`)
	root.want(204, "PUT users/kim", `{"tags":"management"}`)
	root.want(204, "DELETE users/kim", "")
	refused("'client/kim'")
	root.newUser("ki", "")
	root.want(200, "GET "+subject, "", `"messages":1`)
	root.want(204, "DELETE "+subject+"/contents", "")

	root.want(201, "PUT "+session, `{"arguments":{"x-dead-letter-exchange":"amq.fanout"}}`)
	refused("'client/kim/session/1'")
	root.want(204, "DELETE "+session, "")

	root.want(201, "POST bindings/heirs/e/amq.topic/q/kept", "")
	refused("'kept'")
	root.want(204, "DELETE queues/heirs/kept", "")
	root.newUser("kim", "management", "heirs").want(200, "GET "+subject, "", `"messages":0`)
}

func testRevocation(t *testing.T, root caller, nodes []*rig.Node) {
	const permission = "permissions/revoke/worker"
	root.want(201, "PUT queues/revoke/q", "")
	worker := root.newUser("worker", "management", "revoke").on(nodes[2])

	consuming, consumerEnd := worker.channel("revoke")
	deliveries := must(consuming.Consume("q", "", false, false, false, false, nil))
	publishing, publisherEnd := worker.channel("revoke")
	check(publishing.Publish("", "q", false, false, amqp.Publishing{}))
	rig.Receive(t, deliveries)
	root.want(204, "PUT "+permission, `{"configure":"","write":"^(?!amq\\.)","read":"^(?!q$)"}`)
	equal(t, rig.Receive(t, consumerEnd).Code, 403)
	check(publishing.Publish("", "q", false, false, amqp.Publishing{}))
	equal(t, rig.Receive(t, publisherEnd).Code, 403)
	rig.Eventually(t, "the requeue", func() error {
		if q := get[httpapi.QueueJSON](root, "queues/revoke/q"); q.MessagesReady != 1 || q.End != 1 {
			return errors.New("the message is not back, or there is a second")
		}
		return nil
	})

	for _, request := range []string{"DELETE " + permission, "DELETE users/worker"} {
		_, end := worker.channel("revoke")
		root.want(204, request, "")
		worker.want(401, "GET queues/revoke?consistency=local", "")
		equal(t, rig.Receive(t, end).Code, 320)
		if request != "DELETE users/worker" {
			root.want(201, "PUT "+permission, everything)
		}
	}
	_, end := root.on(nodes[1]).channel("revoke")
	root.want(204, "DELETE vhosts/revoke", "")
	equal(t, rig.Receive(t, end).Code, 320)
}

// Each of these is given to the broker, in a request that succeeds or one that fails.
var secrets = []string{adminPassword, password, passwordHash, "correct horse", "wrong horse", "90210555", rig.Key}

func testUsers(t *testing.T, root caller, nodes []*rig.Node) {
	eve := root.newUser("eve", "management", "users").on(nodes[1])
	root.want(204, "PUT users/eve", `{"password":"correct horse"}`)
	eve.want(401, "GET whoami", "")
	eve.password = "correct horse"
	eve.want(200, "GET whoami", "", `"tags":["management"]`)
	root.want(200, "GET users/eve", "", "pbkdf2")
	root.want(204, "PUT users/eve", `{"tags":["administrator"]}`)
	eve.want(200, "GET users", "")
	wrong := eve
	wrong.password = "wrong horse"
	_, err := wrong.dial("users")
	refusal, _ := errors.AsType[*amqp.Error](err)
	equal(t, refusal.Code, 403)
	eve.want(204, "DELETE users/eve", "")

	for _, c := range []struct{ request, body, reason string }{
		{"PUT users/guest", `{"password":"correct horse"}`, "never stored"},
		{"PUT users/a%2Fb", `{"tags":""}`, "'/'"},
		{"PUT users/u", "{\n\"password\":\"caf\xe9\"}", "line 2 is not UTF-8"},
		{"POST queues/users/q/move", "{\"destination\":\"caf\xe9\"}", "not UTF-8"},
		{"PUT users/u", `{}`, "needs password"},
		{"PUT users/u", `{"password":90210555}`, "password cannot be a JSON number"},
		{"PUT users/u", `{"password":wrong horse}`, "line 1"},
		{"PUT users/u", `{"password_hash":"wrong horse"}`, "36 bytes"},
		{"PUT users/u", `{"password_hash":"AAAA","hashing_algorithm":"bcrypt"}`, "bcrypt"},
		{"PUT permissions/users/root", `{"configure":"(","write":"","read":""}`, "configure permission"},
		{"PUT permissions/users/root", `{"read":".*"}`, "needs configure"},
		{"PUT permissions/users/guest", everything, "never stored"},
		{"DELETE users/root", "", "last administrator"},
		{"PUT users/root", `{"tags":"monitoring"}`, "last administrator"},
		{"PUT vhosts/" + strings.Repeat("v", 256), "", "255 bytes"},
		{"PUT vhosts/v", `{"default_queue_type":"stream"}`, "stream"},
	} {
		checkNoSecret(t, root.want(400, c.request, c.body, c.reason))
	}
	root.want(201, "PUT users/certified", `{"password":"","tags":"management"}`)
	caller{t: t, node: root.node, user: "certified"}.want(401, "GET whoami", "")
	caller{t: t, node: root.node, user: "guest", password: "guest"}.want(401, "GET whoami", "")
}

func checkNoSecret(t *testing.T, text string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%q is shown in %.300s", secret, text)
		}
	}
}

func testLogs(t *testing.T, nodes []*rig.Node) {
	for _, n := range nodes {
		checkNoSecret(t, n.Log())
	}
}

func TestGuestIsNotForWebPages(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, 1).Nodes[0]
	guest := admin(t, n)
	guest.with("Origin", "http://"+n.HTTP).want(201, "PUT vhosts/v", "")
	guest.want(204, "PUT permissions/v/guest", everything)
	equal(t, guest.names("users"), "")
	for _, origin := range []string{"http://example.test", "http://127.0.0.1:1", "null"} {
		guest.with("Origin", origin).want(403, "DELETE vhosts/v", "")
	}
	guest.with("Host", "example.test:15672").want(401, "DELETE vhosts/v", "", "loopback")
	guest.with("Host", "127.0.0.1.example.test").want(401, "GET whoami", "")
	guest.with("Sec-Fetch-Site", "cross-site").want(401, "GET whoami", "")
	guest.with("Host", "localhost:15672").want(200, "GET vhosts/v", "")
	guest.newUser("real", "management").with("Host", "example.test").want(200, "GET whoami", "")
	caller{t: t, node: n}.want(200, "GET openapi.json", "", `"openapi":"3.1.0"`)
}
