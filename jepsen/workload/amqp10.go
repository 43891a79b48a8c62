package workload

import (
	"context"
	"errors"
	"fmt"

	amqp10 "github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/jepsen/history"
)

const bridged = "bridged"

// overAMQP10 shares a queue between AMQP 1.0 links and 0-9-1 channels.
func overAMQP10() workload {
	q := queue{name: bridged}
	return workload{
		queues:  []queue{q},
		workers: []worker{sender, sender, publisher(direct(bridged)), receiver, receiver, consumer{queue: q, prefetch: 2, requeues: 4}.run},
	}
}

// withSession runs work on a new AMQP 1.0 connection.
func (c *client) withSession(work func(*amqp10.Session) error) error {
	socket, err := c.dial("tcp", c.node.AMQP)
	if err != nil {
		return err
	}
	conn, err := amqp10.NewConn(c.alive, socket, &amqp10.ConnOptions{SASLType: amqp10.SASLTypePlain(c.node.User, c.node.Password)})
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	session, err := conn.NewSession(c.alive, nil)
	if err != nil {
		return err
	}
	return work(session)
}

// surprisingAMQP10 is surprising for the errors of AMQP 1.0.
func surprisingAMQP10(err error) bool {
	remote, _ := errors.AsType[*amqp10.Error](err)
	return remote != nil && remote.Condition != amqp10.ErrCondConnectionForced
}

func sender(c *client) error {
	return c.withSession(func(session *amqp10.Session) error {
		link, err := session.NewSender(c.alive, "/queues/"+bridged, nil)
		for channel := c.lastChannel.Add(1); err == nil && c.pause(); {
			var burst []history.Publish
			var receipts []amqp10.SendReceipt
			for n := 1 + c.random.IntN(maxBurst); n > 0 && err == nil; n-- {
				id, body := c.newMessage()
				burst = append(burst, history.Publish{Op: c.begin(), Channel: channel, Copies: direct(bridged).copies(id)})
				var receipt amqp10.SendReceipt
				receipt, err = link.SendWithReceipt(c.alive, amqp10.NewMessage(body), nil)
				receipts = append(receipts, receipt)
			}
			for i := 0; i < len(burst) && err == nil; i++ {
				var state amqp10.DeliveryState
				state, err = receipts[i].Wait(c.alive)
				c.end(&burst[i].Op, err)
				if _, accepted := state.(*amqp10.StateAccepted); err == nil && !accepted {
					burst[i].Outcome = history.Failed
				}
			}
			history.Add(c.history, &c.history.Publishes, burst...)
		}
		return err
	})
}

// receiver has the broker settle first, which it does once an outcome is committed.
func receiver(c *client) error {
	return c.withSession(func(session *amqp10.Session) error {
		const credit = 10
		template := history.Delivery{Node: c.node.Name, Channel: c.lastChannel.Add(1), Prefetch: credit, Since: c.history.Now()}
		link, err := session.NewReceiver(c.alive, "/queues/"+bridged, &amqp10.ReceiverOptions{
			Credit: credit, SettlementMode: amqp10.ReceiverSettleModeSecond.Ptr(),
		})
		for err == nil && c.pause() {
			err = c.settleLink(link, template)
		}
		return err
	})
}

func (c *client) settleLink(link *amqp10.Receiver, template history.Delivery) error {
	var held []history.Delivery
	var messages []*amqp10.Message
	defer func() { history.Add(c.history, &c.history.Deliveries, held...) }()
	for {
		waiting, cancel := context.WithTimeout(c.alive, lull)
		m, err := link.Receive(waiting, nil)
		if cancel(); errors.Is(err, context.DeadlineExceeded) {
			break
		} else if err != nil {
			return err
		}
		d := template
		d.Queue, d.At, d.Redelivered = bridged, c.history.Now(), m.Header != nil && !m.Header.FirstAcquirer
		d.ID, d.Altered = identify(m.GetData())
		held, messages = append(held, d), append(messages, m)
	}
	if err := c.obeyCutOff(len(held)); err != nil {
		return err
	}
	for i, m := range messages {
		d, settle := &held[i], link.AcceptMessage
		if d.Settlement, d.Settled = c.choose(consumer{requeues: 10}), c.history.Now(); d.Settlement == history.Requeue {
			settle = link.ReleaseMessage
		}
		if err := settle(c.alive, m); err != nil {
			return fmt.Errorf("settle: %w", err)
		}
		d.Committed = c.history.Now()
	}
	return nil
}
