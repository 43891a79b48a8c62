package amqp10

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"runtime"
	"strings"
	"time"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/transport"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
	"github.com/sluicemq/sluice/transport/broker"
)

// The outcomes of SASL.
const (
	saslOK        = 0
	saslRefused   = 1
	saslTemporary = 4
)

// leastIdleTimeout is the shortest that a client may ask for.
const leastIdleTimeout = 100 * time.Millisecond

// sharedSubscriptions is the capability, of a connection and of a link, that JMS looks for.
const sharedSubscriptions = "SHARED-SUBS"

// errTurnedAway ends a handshake in which the client has been told all that it can be.
var errTurnedAway = errors.New("turned away")

// expect sends what has been written, and reads the client's next step.
func (c *connection) expect(kind byte, wanted codec.Descriptor) (*codec.Items, error) {
	if err := c.out.Flush(); err != nil {
		return nil, err
	}
	for {
		switch err := c.frame.read(&c.in, kind); {
		case err != nil:
			return nil, err
		case c.frame.performative == wanted:
			return &c.frame.fields, nil
		case c.frame.performative != codec.Undescribed:
			return nil, illegalState.errorf("expected performative %#x during the handshake", uint64(wanted))
		}
	}
}

func (c *connection) handshake(ctx context.Context, header transport.Header) error {
	// To a client that skips SASL, this says that it is required.
	if c.out.raw(SASLHeader[:]...); header != SASLHeader {
		return errTurnedAway
	}
	client := broker.Client{Protocol: "AMQP 1.0", Local: c.socket.LocalAddr().String(), Remote: c.socket.RemoteAddr().String()}
	id, err := c.authenticate(ctx, &client)
	if err != nil {
		code := uint64(saslRefused)
		if refused, ok := errors.AsType[*fault](err); ok && refused.condition == connectionForced {
			code = saslTemporary
		}
		c.out.begin(0, codec.SASLOutcome).Number(codec.Ubyte, code)
		c.out.end()
		c.broker.Logger.Info("refused a client's login", "client", client.Remote, "reason", err.Error())
		return errTurnedAway
	}
	c.out.begin(0, codec.SASLOutcome).Number(codec.Ubyte, saslOK)
	c.out.end()
	c.out.raw(Header[:]...)
	if err := c.out.Flush(); err != nil {
		return err
	}
	if second, err := c.in.Peek(len(Header)); err != nil || transport.Header(second) != Header {
		return errTurnedAway
	}
	c.in.Discard(len(Header))
	err = c.open(ctx, id, client)
	c.writeOpen(err != nil) // even a refusal must follow one
	return err
}

func (c *connection) authenticate(ctx context.Context, client *broker.Client) (id broker.Identity, err error) {
	mechanisms, certified := []string{"PLAIN"}, ""
	if secure, ok := c.socket.(*tls.Conn); ok {
		client.TLS = true
		if certified = broker.CertifiedName(secure.ConnectionState()); certified != "" {
			mechanisms = append(mechanisms, "EXTERNAL")
		}
	}
	c.out.begin(0, codec.SASLMechanisms).Symbols(mechanisms...)
	c.out.end()
	fields, err := c.expect(frameSASL, codec.SASLInit)
	if err != nil {
		return id, err
	}
	client.Mechanism = string(fields.Required(codec.Symbol).Data)
	response := fields.Optional(codec.Binary)
	if client.Mechanism == "PLAIN" && response.IsNull() && fields.Err() == nil {
		c.out.begin(0, codec.SASLChallenge).Sized(codec.Binary, nil)
		c.out.end()
		if fields, err = c.expect(frameSASL, codec.SASLResponse); err != nil {
			return id, err
		}
		response = fields.Required(codec.Binary)
	}
	var refused *queue.Error
	switch {
	case fields.Err() != nil:
		return id, malformed("SASL frame", fields)
	case client.Mechanism == "PLAIN":
		id, refused = c.broker.LoginPlain(ctx, client.Remote, response.Data)
	case client.Mechanism == "EXTERNAL" && certified != "":
		id, refused = c.broker.LoginVerified(ctx, certified)
	default:
		return id, notAllowed.errorf("the mechanism %.40q is not one of %s", client.Mechanism, mechanisms)
	}
	if refused != nil {
		return id, refusal(refused)
	}
	return id, nil
}

func (c *connection) open(ctx context.Context, id broker.Identity, client broker.Client) error {
	fields, err := c.expect(frameAMQP, codec.Open)
	if err != nil {
		return err
	}
	c.container = string(fields.Required(codec.String).Data)
	vhost, named := strings.CutPrefix(string(fields.Optional(codec.String).Data), "vhost:")
	if !named {
		vhost = "/"
	}
	client.FrameMax = int(min(cmp.Or(fields.Optional(codec.Uint).Uint(), mostFrameSize), mostFrameSize))
	fields.Skip(1)
	client.Heartbeat, client.MaxChannels = time.Duration(fields.Optional(codec.Uint).Uint())*time.Millisecond, c.broker.Limits.MaxChannels
	fields.Skip(4)
	client.Properties = client.Properties.Append("container-id", field.String(c.container))
	for key, value := range fields.Optional(codec.Map).Pairs() {
		if key.IsText() && value.IsText() {
			client.Properties = client.Properties.Append(string(key.Data), field.String(string(value.Data)))
		}
	}
	switch {
	case fields.Err() != nil:
		return malformed("open", fields)
	case client.FrameMax < leastFrameSize:
		return invalidField.errorf("max-frame-size must be at least %d", leastFrameSize)
	case client.Heartbeat != 0 && client.Heartbeat < leastIdleTimeout:
		return invalidField.errorf("idle-time-out must be at least %s", leastIdleTimeout)
	}
	conn, refused := c.broker.Connect(ctx, id, vhost, client)
	if refused != nil {
		return refusal(refused)
	}
	c.conn, c.out.frameSize = conn, client.FrameMax
	return nil
}

func (c *connection) writeOpen(failed bool) {
	// The specification has a peer announce half of the silence that it will bear.
	w := c.out.begin(0, codec.Open).String("sluice@"+c.broker.Node().ClusterID()).Null().Uint(mostFrameSize).
		Number(codec.Ushort, uint64(c.broker.Limits.MaxChannels-1)).Uint(uint32(c.idleTimeout.Milliseconds()/2)).Null().Null().
		Symbols("ANONYMOUS-RELAY", sharedSubscriptions, "DELAYED_DELIVERY").Null().
		Map().Symbol("product").String("Sluice").Symbol("version").String(c.broker.Version).Symbol("platform").String(runtime.Version())
	if failed {
		w.Symbol("amqp:connection-establishment-failed").Bool(true)
	}
	w.End()
	c.out.end()
}
