// Package management tests the management API, access control, policies and
// definitions through real clients and real processes.
package management

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"runtime/debug"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A caller makes requests to one node as one user.
type caller struct {
	t              testing.TB
	node           *rig.Node
	user, password string
	header         http.Header
}

func admin(t testing.TB, n *rig.Node) caller {
	return caller{t: t, node: n, user: n.User, password: n.Password}
}

func (c caller) on(n *rig.Node) caller {
	c.node = n
	return c
}

func (c caller) with(key, value string) caller {
	c.header = http.Header{key: {value}}
	return c
}

// Every user has one password, which is put as RabbitMQ's hash because that is quick to check.
const (
	password     = "s3cret"
	passwordHash = "i1u1OjywE95OqlVT63fKKABT4x0TVanacSBghWCmm4AOoUsC"
	everything   = `{"configure":".*","write":".*","read":".*"}`
)

// newUser makes a user who may do everything in the vhosts.
func (c caller) newUser(name, tags string, vhosts ...string) caller {
	c.t.Helper()
	c.want(201, "PUT users/"+name, fmt.Sprintf(`{"password_hash":%q,"tags":%q}`, passwordHash, tags))
	for _, vhost := range vhosts {
		c.want(201, "PUT permissions/"+vhost+"/"+name, everything)
	}
	c.user, c.password = name, password
	return c
}

// want makes a request such as "GET queues", and checks its status and that its answer has each text.
func (c caller) want(status int, request, body string, texts ...string) string {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r := must(http.NewRequest(method, "http://"+c.node.HTTP+"/api/"+path, strings.NewReader(body)))
	if c.header != nil {
		r.Header, r.Host = c.header.Clone(), c.header.Get("Host")
	}
	r.SetBasicAuth(c.user, c.password)
	response, err := http.DefaultClient.Do(r)
	check(err)
	defer func() { _ = response.Body.Close() }()
	answer := string(must(io.ReadAll(response.Body)))
	if response.StatusCode != status {
		c.t.Fatalf("%s as %s: got %d, want %d: %.500s", request, c.user, response.StatusCode, status, answer)
	}
	for _, text := range texts {
		if !strings.Contains(answer, text) {
			c.t.Fatalf("%s: no %s in %.2000s", request, text, answer)
		}
	}
	return answer
}

func get[T any](c caller, path string) (value T) {
	c.t.Helper()
	if err := json.Unmarshal([]byte(c.want(200, "GET "+path, "")), &value); err != nil {
		c.t.Fatal(err)
	}
	return value
}

// names returns the names in a list, with spaces between.
func (c caller) names(path string) string {
	c.t.Helper()
	var names []string
	for _, item := range get[[]struct{ Name string }](c, path) {
		names = append(names, item.Name)
	}
	return strings.Join(names, " ")
}

func (c caller) publish(status int, vhost, exchange, key string, texts ...string) {
	c.t.Helper()
	body := fmt.Sprintf(`{"routing_key":%q,"payload":"m","payload_encoding":"string","properties":{}}`, key)
	c.want(status, "POST exchanges/"+vhost+"/"+exchange+"/publish", body, texts...)
}

func (c caller) dial(vhost string) (*amqp.Connection, error) {
	conn, err := amqp.Dial((&url.URL{Scheme: "amqp", User: url.UserPassword(c.user, c.password), Host: c.node.AMQP, Path: "/" + vhost}).String())
	if err == nil {
		c.t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

// channel returns a channel on a new connection, and where the reason for its end will come.
func (c caller) channel(vhost string) (*amqp.Channel, <-chan *amqp.Error) {
	ch := must(must(c.dial(vhost)).Channel())
	return ch, ch.NotifyClose(make(chan *amqp.Error, 1))
}

// must is for steps that are not what a test is about. Its panic is caught by run.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// run runs a subtest, and turns a panic into its failure, so that the nodes are stopped and their logs shown.
func run(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		defer func() {
			if failure := recover(); failure != nil {
				t.Fatalf("%v\n%s", failure, debug.Stack())
			}
		}()
		test(t)
	})
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}
