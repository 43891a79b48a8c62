package amqp091

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"runtime"
	"time"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
	"github.com/sluicemq/sluice/transport/broker"
)

// proposedHeartbeat is in seconds. The client has the last word.
const proposedHeartbeat = 60

func (c *connection) serverProperties() field.Table {
	var capabilities field.Table
	for _, name := range []string{
		"publisher_confirms", "basic.nack", "exchange_exchange_bindings", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to",
	} {
		capabilities = capabilities.Append(name, field.Bool(true))
	}
	return field.Table{}.Append("capabilities", field.Nested(capabilities)).
		Append("cluster_name", field.String(c.broker.ClusterName())).
		Append("platform", field.String(runtime.Version())).
		Append("product", field.String("Sluice")).
		Append("version", field.String(c.broker.Version))
}

// expect sends what has been written, and reads the client's next step.
func (c *connection) expect(wanted method) (*arguments, error) {
	if err := c.out.Flush(); err != nil {
		return nil, err
	}
	for {
		f, err := readFrame(&c.in, c.out.frameMax)
		if err != nil {
			return nil, err
		}
		if f.kind == frameHeartbeat {
			continue
		}
		a := &arguments{wire.NewReader(f.payload)}
		if c.cause = method(a.Uint32()); f.kind != frameMethod || f.channel != 0 || c.cause != wanted {
			return nil, queue.CommandInvalid.Errorf("expected method %s on channel 0 during the handshake", wanted)
		}
		return a, nil
	}
}

// handshake returns a *queue.Error if the client is to be told why it failed.
func (c *connection) handshake(ctx context.Context) error {
	client := broker.Client{Protocol: "AMQP 0-9-1", Local: c.socket.LocalAddr().String(), Remote: c.socket.RemoteAddr().String()}
	id, err := c.authenticate(ctx, &client)
	if err != nil {
		return err
	}
	if err := c.tune(&client); err != nil {
		return err
	}
	a, err := c.expect(connectionOpen)
	if err != nil {
		return err
	}
	vhost := a.text()
	refusal := a.malformed(connectionOpen)
	if refusal == nil {
		c.conn, refusal = c.broker.Connect(ctx, id, vhost, client)
	}
	if refusal != nil {
		return refusal
	}
	c.conn.Post(func() { c.out.method(0, connectionOpenOk).text("").end() })
	return nil
}

func (c *connection) authenticate(ctx context.Context, client *broker.Client) (broker.Identity, error) {
	mechanisms, certified := "PLAIN AMQPLAIN", ""
	if secure, ok := c.socket.(*tls.Conn); ok {
		client.TLS = true
		if certified = broker.CertifiedName(secure.ConnectionState()); certified != "" {
			mechanisms += " EXTERNAL"
		}
	}
	c.out.method(0, connectionStart).short(9).longBytes(c.serverProperties()).longBytes([]byte(mechanisms)).longBytes([]byte("en_US")).end()
	a, err := c.expect(connectionStartOk)
	if err != nil {
		return broker.Identity{}, err
	}
	client.Properties, client.Mechanism = bytes.Clone(a.Long()), a.text()
	response := a.Long()
	if refusal := cmp.Or(a.malformed(connectionStartOk), c.broker.CheckDefinition(client.Properties)); refusal != nil {
		return broker.Identity{}, refusal
	}
	capabilities := client.Properties.Get("capabilities").Table()
	c.notifyCancel, _ = capabilities.Get("consumer_cancel_notify").Bool()
	c.notifyBlocked, _ = capabilities.Get("connection.blocked").Bool()

	var id broker.Identity
	var refusal *queue.Error
	switch {
	case client.Mechanism == "PLAIN":
		id, refusal = c.broker.LoginPlain(ctx, client.Remote, response)
	case client.Mechanism == "AMQPLAIN":
		table := field.Table(response)
		id, refusal = c.broker.Login(ctx, client.Remote, string(table.Get("LOGIN").Data), string(table.Get("PASSWORD").Data))
	case client.Mechanism == "EXTERNAL" && certified != "":
		id, refusal = c.broker.LoginVerified(ctx, certified)
	default:
		refusal = queue.AccessRefused.Errorf("the mechanism %q is not one of %s", client.Mechanism, mechanisms)
	}
	if refusal != nil {
		return id, refusal
	}
	return id, nil
}

func (c *connection) tune(client *broker.Client) error {
	maxChannels := c.broker.Limits.MaxChannels
	c.out.method(0, connectionTune).short(uint16(maxChannels)).long(mostFrameMax).short(proposedHeartbeat).end()
	a, err := c.expect(connectionTuneOk)
	if err != nil {
		return err
	}
	client.MaxChannels, client.FrameMax = cmp.Or(int(a.Uint16()), maxChannels), cmp.Or(int(a.Uint32()), mostFrameMax)
	client.Heartbeat = time.Duration(a.Uint16()) * time.Second
	switch {
	case a.Err() != nil:
		return a.malformed(connectionTuneOk)
	case client.MaxChannels > maxChannels:
		return queue.NotAllowed.Errorf("negotiated channel_max = %d is higher than the maximum of %d (max-channels)", client.MaxChannels, maxChannels)
	case client.FrameMax < leastFrameMax || client.FrameMax > mostFrameMax:
		return queue.NotAllowed.Errorf("negotiated frame_max = %d is not between %d and %d", client.FrameMax, leastFrameMax, mostFrameMax)
	}
	c.out.frameMax = client.FrameMax
	return nil
}
