package compare

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// An api is the URL of a node's management API, which the console and the command line also call.
type api string

var httpClient = &http.Client{Timeout: 2 * rig.Patience, Transport: &http.Transport{TLSClientConfig: anyCertificate}}

func (a api) call(method, path, body string, reply any) error {
	request, err := http.NewRequest(method, string(a)+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode/100 != 2:
		return &rig.StatusError{Status: response.StatusCode, Body: string(answer)}
	case err != nil || reply == nil:
		return err
	}
	return json.Unmarshal(answer, reply)
}

const quorumFields = `"durable":true,"auto_delete":false,"arguments":{"x-queue-type":"quorum"}`

// vhost makes a vhost for the length of the trial.
func (t trial) vhost() string {
	a, name := api(t.urls[leader]), "bench-"+rand.Text()
	rig.Must(t, a.call("PUT", "/api/vhosts/"+name, "{}", nil))
	t.Cleanup(func() { rig.Must(t, a.call("DELETE", "/api/vhosts/"+name, "", nil)) })
	return name
}

// importer returns the work of importing queues, which are named from q0 up.
func (t trial) importer(vhost string, count int) work {
	queues := make([]string, count)
	for n := range queues {
		queues[n] = fmt.Sprintf(`{"name":"q%d",%s}`, n, quorumFields)
	}
	definitions := `{"queues":[` + strings.Join(queues, ",") + `]}`
	return func() error { return api(t.urls[leader]).call("POST", "/api/definitions/"+vhost, definitions, nil) }
}

func BenchmarkHTTP(b *testing.B) {
	run(b, nodes(b, "http"), []row{
		{"publish", "msg", postMessages},
		{"get", "msg", fetchMessages},
		{"declare and delete", "queues", putQueues},
		{"whoami as a stored user", "requests", logIn},
		{"import", "queues", func(t trial) work { return t.importer(t.vhost(), t.N) }},
	})
}

// mailbox makes a queue, and returns its path and a step that publishes to it.
func (t trial) mailbox() (path string, publish func(n int) error) {
	vhost, body := t.vhost(), make([]byte, 1024)
	rig.Must(t, t.importer(vhost, 1)())
	return "/api/queues/" + vhost + "/q0", func(n int) error {
		var reply struct{ Routed bool }
		err := api(t.urls[leader]).call("POST", "/api/exchanges/"+vhost+"/amq.default/publish",
			`{"routing_key":"q0","properties":{"delivery_mode":2},"payload_encoding":"base64","payload":"`+base64.StdEncoding.EncodeToString(stamp(body, n))+`"}`, &reply)
		return expect(err, "routed", reply.Routed, true)
	}
}

func (t trial) fetch(path string, count int, ledger *ledger) error {
	var messages []struct{ Payload []byte }
	err := api(t.urls[follower]).call("POST", path+"/get", fmt.Sprintf(`{"count":%d,"ackmode":"ack_requeue_false","encoding":"base64"}`, count), &messages)
	for _, m := range messages {
		err = errors.Join(err, ledger.record(m.Payload))
	}
	return expect(err, "the count", len(messages), count)
}

func postMessages(t trial) work {
	path, publish := t.mailbox()
	ledger := t.ledger(1024)
	t.Cleanup(func() { rig.Must(t, t.fetch(path, t.N, ledger)) })
	return t.inTurn(publish)
}

func fetchMessages(t trial) work {
	path, publish := t.mailbox()
	ledger := t.ledger(1024)
	rig.Must(t, t.inTurn(publish)())
	return t.inTurn(func(int) error { return t.fetch(path, 1, ledger) })
}

func putQueues(t trial) work {
	a, vhost := api(t.urls[follower]), t.vhost()
	return t.inTurn(func(n int) error {
		path := fmt.Sprintf("/api/queues/%s/q%d", vhost, n)
		return errors.Join(a.call("PUT", path, "{"+quorumFields+"}", nil), a.call("DELETE", path, "", nil))
	})
}

// logIn checks a stored password with each request, as guest's need not be.
func logIn(t trial) work {
	a, name, password := api(t.urls[leader]), "bench-"+rand.Text(), rand.Text()
	rig.Must(t, a.call("PUT", "/api/users/"+name, `{"tags":"management","password":"`+password+`"}`, nil))
	t.Cleanup(func() { rig.Must(t, a.call("DELETE", "/api/users/"+name, "", nil)) })
	address, err := url.Parse(string(a))
	rig.Must(t, err)
	address.User = url.UserPassword(name, password)
	step := func(int) error {
		var user struct{ Name string }
		err := api(address.String()).call("GET", "/api/whoami", "", &user)
		return expect(err, "the user", user.Name, name)
	}
	rig.Must(t, step(0))
	return t.inTurn(step)
}

// BenchmarkThousandQueues reads from a cluster that has a thousand queues.
func BenchmarkThousandQueues(b *testing.B) {
	const count = 1000
	t := trial{b, nodes(b, "http")}
	vhost := t.vhost()
	rig.Must(b, t.importer(vhost, count)())
	type named struct{ Name string }
	type definitions struct{ Queues []named }
	type page struct{ Items []named }
	type overview struct {
		Totals struct{ Queues int } `json:"object_totals"`
	}
	run(b, t.urls, []row{
		{"list", "requests", read("/api/queues/"+vhost, func(all []named) bool { return len(all) == count })},
		{"a page of 100", "requests", read("/api/queues/"+vhost+"?page=2&page_size=100", func(p page) bool { return len(p.Items) == 100 })},
		{"one queue", "requests", read("/api/queues/"+vhost+"/q7", func(q named) bool { return q.Name == "q7" })},
		{"overview", "requests", read("/api/overview", func(o overview) bool { return o.Totals.Queues >= count })},
		{"export", "requests", read("/api/definitions/"+vhost, func(d definitions) bool { return len(d.Queues) == count })},
	})
}

func read[T any](path string, right func(T) bool) func(trial) work {
	return func(t trial) work {
		return t.inTurn(func(int) error {
			var reply T
			err := api(t.urls[follower]).call("GET", path, "", &reply)
			return expect(err, "whether the answer is right", right(reply), true)
		})
	}
}
