// Package features tests browsing, queries, overflow, consumable topics and
// timed auto-delete through real clients and real processes.
package features

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
	"github.com/sluicemq/sluice/transport/messagejson"
)

func TestMain(m *testing.M) { rig.Main(m) }

func withConsole(n *rig.Node) { n.Flags = append(n.Flags, "--console-addr", n.Spare[0]) }

// A scene is one test's use of a cluster. Its helpers fail that test.
type scene struct {
	testing.TB
	nodes []*rig.Node
	// q is a name that no other scene of the cluster uses.
	q string
	// ch is on the first node, where the HTTP helpers go too.
	ch *rig.Channel
}

func newScene(t testing.TB, nodes ...*rig.Node) *scene {
	s := &scene{TB: t, q: strings.ReplaceAll(t.Name(), "/", ".")}
	for _, n := range nodes {
		s.nodes = append(s.nodes, n.For(t))
	}
	s.ch = s.nodes[0].Channel()
	return s
}

// on returns the scene with its HTTP helpers on another node.
func (s *scene) on(node int) *scene {
	other := *s
	other.nodes = append(append([]*rig.Node{}, s.nodes[node%len(s.nodes):]...), s.nodes[:node%len(s.nodes)]...)
	return &other
}

// play runs scenes side by side on one cluster of three, whose replicas must then agree.
func play(t *testing.T, scenes map[string]func(*scene), options ...rig.Option) {
	t.Parallel()
	cluster := rig.Start(t, 3, append(options, withConsole)...)
	t.Cleanup(cluster.Verify)
	for name, run := range scenes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newScene(t, cluster.Nodes...))
		})
	}
}

func equal[V comparable](t testing.TB, what string, got, want V) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.300v, want %.300v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) mentions(text string, words ...string) {
	s.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			s.Fatalf("%.400q does not mention %q", text, word)
		}
	}
}

// call makes a request that must succeed.
func call[V any](s *scene, method, path, body string) (reply V) {
	s.Helper()
	s.must(s.nodes[0].Do(method, path, []byte(body), &reply))
	return reply
}

// answers makes a request that must get a status, and an answer with the words.
func (s *scene) answers(status int, method, path, body string, words ...string) {
	s.Helper()
	got, answer, err := s.nodes[0].Request(context.Background(), method, path, []byte(body))
	s.must(err)
	if got != status {
		s.Fatalf("%s %s %s: got %d %.300s, want %d", method, path, body, got, answer, status)
	}
	s.mentions(string(answer), words...)
}

func (s *scene) browse(queue, parameters string) messagejson.BrowseReply {
	s.Helper()
	return call[messagejson.BrowseReply](s, http.MethodGet, rig.QueuePath(queue)+"/browse?"+parameters, "")
}

func (s *scene) query(queue, parameters string) messagejson.QueryReply {
	s.Helper()
	return call[messagejson.QueryReply](s, http.MethodPost, rig.QueuePath(queue)+"/query?"+parameters, "")
}

// startQuery runs a query in the background. If it fails, its channel is closed.
func (s *scene) startQuery(ctx context.Context, queue, parameters string) <-chan messagejson.QueryReply {
	replies := make(chan messagejson.QueryReply, 1)
	go func() {
		defer close(replies)
		var reply messagejson.QueryReply
		status, body, err := s.nodes[0].Request(ctx, http.MethodPost, rig.QueuePath(queue)+"/query?"+parameters, nil)
		if err == nil && status == http.StatusOK && json.Unmarshal(body, &reply) == nil {
			replies <- reply
		}
	}()
	return replies
}

func selecting(condition string) string { return "&selector=" + url.QueryEscape(condition) }

func payloads(messages []messagejson.Message) string {
	var all []string
	for _, m := range messages {
		all = append(all, m.Payload.Payload)
	}
	return strings.Join(all, " ")
}

// holds checks a queue's ready messages.
func (s *scene) holds(queue, want string) {
	s.Helper()
	equal(s, "queue "+queue, payloads(s.browse(queue, "limit=100000").Messages), want)
}

// comesToHold waits for a queue to have these ready messages.
func (s *scene) comesToHold(queue, want string) {
	s.Helper()
	rig.Eventually(s, "queue "+queue, func() error {
		var page messagejson.BrowseReply
		err := s.nodes[0].Get(rig.QueuePath(queue)+"/browse?limit=100000", &page)
		if got := payloads(page.Messages); err == nil && got != want {
			return fmt.Errorf("it holds %.200q, not %.200q", got, want)
		}
		return err
	})
}

func (s *scene) await(queue string, condition func(httpapi.QueueJSON) bool) {
	s.Helper()
	rig.Eventually(s, "queue "+queue, func() error {
		if q := s.nodes[0].Queue(queue); !condition(q) {
			return fmt.Errorf("it is %+v", q)
		}
		return nil
	})
}

func (s *scene) exists(queue string) bool {
	s.Helper()
	err := s.nodes[0].Get(rig.QueuePath(queue), nil)
	if status := new(rig.StatusError); errors.As(err, &status) && status.Status == http.StatusNotFound {
		return false
	}
	s.must(err)
	return true
}

// awaitGone returns a time by which the queue had been deleted.
func (s *scene) awaitGone(queue string) time.Time {
	s.Helper()
	rig.Eventually(s, "the deletion of "+queue, func() error {
		if s.exists(queue) {
			return errors.New("it still exists")
		}
		return nil
	})
	return time.Now()
}

// fill declares the scene's queue, and sends it each word.
func (s *scene) fill(arguments amqp.Table, words string) {
	s.Helper()
	s.ch.Declare(s.q, arguments)
	s.ch.Send(s.q, strings.Fields(words)...)
}

func numbers(from, to int) (all []string) {
	for n := from; n < to; n++ {
		all = append(all, strconv.Itoa(n))
	}
	return all
}

func text(body string) amqp.Publishing { return amqp.Publishing{Body: []byte(body)} }

func coloured(body, colour string) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"colour": colour}}
}

// publish sends messages that must be confirmed.
func (s *scene) publish(exchange, key string, messages ...amqp.Publishing) {
	s.Helper()
	for _, message := range messages {
		if !s.ch.Offer(exchange, key, message) {
			s.Fatalf("%.40q was not confirmed", message.Body)
		}
	}
}

// get takes a message and leaves it unacked.
func (s *scene) get(queue string) amqp.Delivery {
	s.Helper()
	d, ok, err := s.ch.Get(queue, false)
	s.must(err)
	equal(s, "basic.get finds a message", ok, true)
	return d
}

// settled returns once all that a channel has sent has taken effect.
func (s *scene) settled(ch *rig.Channel) {
	s.Helper()
	s.must(ch.ExchangeDeclarePassive("amq.direct", "direct", true, false, false, false, nil))
}

// expect receives each word in turn, and returns the last delivery.
func (s *scene) expect(deliveries <-chan amqp.Delivery, words string) (last amqp.Delivery) {
	s.Helper()
	for word := range strings.FieldsSeq(words) {
		last = rig.Receive(s, deliveries)
		equal(s, "delivery", string(last.Body), word)
	}
	return last
}

func (s *scene) refusal(err error, code int, words ...string) {
	s.Helper()
	var refusal *amqp.Error
	if !errors.As(err, &refusal) || refusal.Code != code {
		s.Fatalf("got %v, want a refusal with %d that mentions %q", err, code, words)
	}
	s.mentions(refusal.Reason, words...)
}

// addUser makes a user with no tags, who may use the names that match, and returns the scene as that user.
func (s *scene) addUser(name, pattern string) *scene {
	s.Helper()
	admin := s.nodes[0]
	s.must(admin.Do(http.MethodPut, "/api/users/"+name, []byte(`{"password":"a secret","tags":""}`), nil))
	s.must(admin.Do(http.MethodPut, "/api/permissions/%2F/"+name, fmt.Appendf(nil, `{"configure":%q,"write":%[1]q,"read":%[1]q}`, pattern), nil))
	var nodes []*rig.Node
	for _, n := range s.nodes {
		n = n.For(s.TB)
		n.User, n.Password = name, "a secret"
		nodes = append(nodes, n)
	}
	return newScene(s.TB, nodes...)
}
