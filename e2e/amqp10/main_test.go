// Package amqp10 tests AMQP 1.0 through real clients and real processes.
package amqp10

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A scene is one test's use of a cluster that it shares.
type scene struct {
	*testing.T
	*rig.Cluster
	ctx context.Context
	// name is for the test's queue or exchange.
	name string
}

func play(t *testing.T, cluster *rig.Cluster, scenes map[string]func(*scene)) {
	for title, run := range scenes {
		t.Run(title, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
			defer cancel()
			run(&scene{t, cluster, ctx, strings.ReplaceAll(title, " ", "-")})
		})
	}
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func equal[T any](s *scene, what string, got, want T) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

// refused fails unless the error carries the condition.
func (s *scene) refused(err error, condition amqp.ErrCond) {
	s.Helper()
	if remote := new(amqp.Error); !errors.As(err, &remote) || remote.Condition != condition {
		s.Fatalf("got %v, want %s", err, condition)
	}
}

type client struct {
	*scene
	conn    *amqp.Conn
	session *amqp.Session
}

func (s *scene) dial(node int, options *amqp.ConnOptions) *client {
	s.Helper()
	return s.dialURL(s.Nodes[node].URL(), options)
}

func (s *scene) dialURL(url string, options *amqp.ConnOptions) *client {
	s.Helper()
	conn, err := amqp.Dial(s.ctx, url, options)
	s.must(err)
	s.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(s.ctx, nil)
	s.must(err)
	return &client{s, conn, session}
}

func (c *client) sender(address string, options *amqp.SenderOptions) *amqp.Sender {
	c.Helper()
	sender, err := c.session.NewSender(c.ctx, address, options)
	c.must(err)
	return sender
}

func (c *client) receiver(address string, options *amqp.ReceiverOptions) *amqp.Receiver {
	c.Helper()
	receiver, err := c.session.NewReceiver(c.ctx, address, options)
	c.must(err)
	return receiver
}

func (s *scene) offer(sender *amqp.Sender, m *amqp.Message) amqp.DeliveryState {
	s.Helper()
	receipt, err := sender.SendWithReceipt(s.ctx, m, nil)
	s.must(err)
	state, err := receipt.Wait(s.ctx)
	s.must(err)
	return state
}

func (s *scene) put(sender *amqp.Sender, m *amqp.Message) {
	s.Helper()
	equal[amqp.DeliveryState](s, "the outcome", s.offer(sender, m), &amqp.StateAccepted{})
}

func (s *scene) rejected(state amqp.DeliveryState, condition amqp.ErrCond) {
	s.Helper()
	rejection, ok := state.(*amqp.StateRejected)
	if !ok {
		s.Fatalf("got %#v, want a rejection", state)
	}
	s.refused(rejection.Error, condition)
}

// send sends each body, with its number among them as the property n.
func (c *client) send(address string, bodies ...string) {
	c.Helper()
	c.sendBy(c.sender(address, nil), bodies...)
}

// publish is send as a JMS producer on a topic does it.
func (c *client) publish(topic string, bodies ...string) {
	c.Helper()
	c.sendBy(c.sender(topic, &amqp.SenderOptions{TargetCapabilities: []string{"topic"}}), bodies...)
}

func (c *client) sendBy(sender *amqp.Sender, bodies ...string) {
	c.Helper()
	for n, body := range bodies {
		c.put(sender, &amqp.Message{Data: [][]byte{[]byte(body)}, ApplicationProperties: map[string]any{"n": n}})
	}
	c.must(sender.Close(c.ctx))
}

func (s *scene) receive(receiver *amqp.Receiver) *amqp.Message {
	s.Helper()
	m, err := receiver.Receive(s.ctx, nil)
	s.must(err)
	return m
}

// expect receives and accepts the bodies, in order.
func (s *scene) expect(receiver *amqp.Receiver, bodies ...string) {
	s.Helper()
	for _, body := range bodies {
		m := s.receive(receiver)
		equal(s, "the body", string(m.GetData()), body)
		s.must(receiver.AcceptMessage(s.ctx, m))
	}
}

// holds waits until a queue has so many messages.
func (s *scene) holds(name string, ready, unacked int) {
	s.Helper()
	rig.Eventually(s, "the counts of "+name, func() error {
		var q struct {
			Ready   int `json:"messages_ready"`
			Unacked int `json:"messages_unacknowledged"`
		}
		err := s.Nodes[0].Get(rig.QueuePath(name), &q)
		if err == nil && (q.Ready != ready || q.Unacked != unacked) {
			err = fmt.Errorf("%d are ready and %d unacked, not %d and %d", q.Ready, q.Unacked, ready, unacked)
		}
		return err
	})
}

// gone waits until there is nothing at a path.
func (s *scene) gone(path string) {
	s.Helper()
	rig.Eventually(s, "the end of "+path, func() error {
		err := s.Nodes[0].Get(path, nil)
		if status := new(rig.StatusError); errors.As(err, &status) && status.Status == 404 {
			return nil
		}
		return fmt.Errorf("the answer is %w", err)
	})
}
