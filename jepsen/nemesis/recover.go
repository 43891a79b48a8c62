package nemesis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/history"
	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/jepsen/testbed"
	"github.com/sluicemq/sluice/transport/httpapi"
)

// Recover waits until every member is a voter that confirms a publish, and has
// them compare digests. A node that has exited by itself is a problem.
func (n *Nemesis) Recover(ctx context.Context) error {
	r := history.Recovery{Start: n.History.Now()}
	var verified httpapi.VerifyJSON
	err := await(ctx, n.Deadline, func() (err error) {
		members := n.Bed.Members()
		for _, node := range members {
			if !node.Running() {
				log := strings.TrimSpace(node.Log())
				n.History.Problemf("%s exited: %s", node.Name, log[strings.LastIndexByte(log, '\n')+1:])
				node.Start()
				rig.Sleep(ctx, time.Second)
			}
			err = errors.Join(err, testbed.Ask(ctx, node, http.MethodGet, "/readyz", nil))
		}
		for _, node := range members {
			if err == nil {
				err = publish(ctx, node, 1, 0)
			}
		}
		if verified = (httpapi.VerifyJSON{}); err == nil {
			err = testbed.Ask(ctx, members[0], http.MethodGet, "/api/cluster/verify", &verified)
		}
		if err == nil && (len(verified.Errors) > 0 || len(verified.Digests) != len(members)) {
			err = fmt.Errorf("of %d nodes, these gave digests: %v %v", len(members), verified.Digests, verified.Errors)
		}
		return err
	})
	if r.End = n.History.Now(); err != nil {
		r.Error, err = err.Error(), fmt.Errorf("the cluster did not recover: %w", err)
	} else {
		history.Add(n.History, &n.History.Verifications, history.Verification{Index: verified.Index, Digests: verified.Digests})
	}
	history.Add(n.History, &n.History.Recoveries, r)
	return err
}

// fillerSize is the size of the messages that only make the log grow.
const fillerSize = 128 << 10

// publishTimeout bounds one try at publishing.
const publishTimeout = 10 * time.Second

// publish has a node confirm messages that go to no queue, and only through the log.
func publish(ctx context.Context, node *rig.Node, count, size int) error {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	conn, err := amqp.DialConfig(node.URL(), amqp.Config{Dial: func(network, address string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = socket.Close() })
		}
		return socket, err
	}})
	var ch *amqp.Channel
	if err == nil {
		ch, err = conn.Channel()
	}
	if err == nil {
		err = ch.Confirm(false)
	}
	for body := make([]byte, size); count > 0 && err == nil; count-- {
		var confirmation *amqp.DeferredConfirmation
		if confirmation, err = ch.PublishWithDeferredConfirm("", "nowhere", false, false, amqp.Publishing{Body: body}); err == nil && !confirmation.Wait() {
			err = errors.New("no confirm came")
		}
	}
	if err != nil {
		return fmt.Errorf("publish to %s: %w", node.Name, err)
	}
	return conn.Close()
}
