package amqp091

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
	"github.com/sluicemq/sluice/transport"
)

const (
	clientChannel = 1
	// A broker that sends nothing for two heartbeats is given up.
	clientHeartbeat = 5 * time.Second
	// clientFrameMax is far above what is negotiated: a content header cannot be
	// split, so brokers send it whole, with whatever they have added to it.
	clientFrameMax = 16 << 20
)

// ErrInterrupted is what a Client's reads return after Interrupt.
var ErrInterrupted = errors.New("interrupted")

// A Client is a connection to any AMQP 0-9-1 broker, with one channel. It is
// the command line's: it buffers what it writes and parses in place, so that it
// costs less than the broker that it feeds or measures.
//
// One goroutine may read (Next, Close, and the methods that await an answer)
// while others write. A refusal by the broker is a *queue.Error; after any
// error, only Close and Abort are of use.
type Client struct {
	// BeforeWait, unless nil, is called when Next has used up what has arrived.
	BeforeWait func() error

	socket         net.Conn
	in             transport.Input
	interrupted    atomic.Bool
	event          Event
	ended          chan struct{}
	end, interrupt sync.Once

	writing sync.Mutex
	out     writer
}

// A Login says who a Client is.
type Login struct {
	User, Password, Vhost string
	// External logs in by the TLS certificate, if the broker offers that.
	External bool
	// Cluster, unless empty, is the cluster_name that the broker must give before it is sent the password.
	Cluster string
	// Name is shown in the broker's list of connections.
	Name string
}

// Open logs in over a socket, which from then on is the client's to close.
func Open(ctx context.Context, socket net.Conn, login Login) (*Client, error) {
	c := &Client{socket: socket, ended: make(chan struct{})}
	c.in = transport.Input{Source: socket, BeforeRead: c.beforeRead}
	c.out.Socket, c.out.frameMax = socket, mostFrameMax
	stop := context.AfterFunc(ctx, c.Abort)
	if err := c.handshake(login); !stop() || err != nil {
		c.Abort()
		return nil, cmp.Or(ctx.Err(), err)
	}
	go c.beat()
	return c, nil
}

func (c *Client) handshake(login Login) error {
	start, err := c.call(connectionStart, func(w *writer) {
		w.Reserve()
		w.Append(Header[:])
	})
	if err != nil {
		return fmt.Errorf("no AMQP 0-9-1 greeting: %w", err)
	}
	start.Uint16()
	if name, _ := field.Table(start.Long()).Get("cluster_name").Text(); login.Cluster != "" && name != login.Cluster {
		return fmt.Errorf("this is the broker %q, not %q", name, login.Cluster)
	}
	mechanism, response := "PLAIN", "\x00"+login.User+"\x00"+login.Password
	if login.External && bytes.Contains(start.Long(), []byte("EXTERNAL")) {
		mechanism, response = "EXTERNAL", ""
	}
	var capabilities field.Table
	for _, name := range []string{"authentication_failure_close", "consumer_cancel_notify", "connection.blocked"} {
		capabilities = capabilities.Append(name, field.Bool(true))
	}
	properties := field.Table{}.Append("capabilities", field.Nested(capabilities)).
		Append("connection_name", field.String(login.Name)).Append("product", field.String("sluice"))
	tune, err := c.call(connectionTune, func(w *writer) {
		w.method(0, connectionStartOk).longBytes(properties).text(mechanism).longBytes([]byte(response)).text("en_US").end()
	})
	if err != nil {
		return err
	}
	tune.Uint16()
	c.out.frameMax = int(max(leastFrameMax, min(cmp.Or(tune.Uint32(), mostFrameMax), mostFrameMax)))
	if _, err := c.call(connectionOpenOk, func(w *writer) {
		w.method(0, connectionTuneOk).short(clientChannel).long(uint32(w.frameMax)).short(uint16(clientHeartbeat / time.Second)).end()
		w.method(0, connectionOpen).text(login.Vhost).text("").bit(false).end()
	}); err != nil {
		return err
	}
	_, err = c.call(channelOpenOk, func(w *writer) { w.method(clientChannel, channelOpen).text("").end() })
	return err
}

func (c *Client) beat() {
	ticker := time.NewTicker(clientHeartbeat / 2)
	defer ticker.Stop()
	for {
		select {
		case <-c.ended:
			return
		case <-ticker.C:
			c.write(func(w *writer) { w.begin(frameHeartbeat, 0).end() })
			_ = c.Flush() // the reader reports a broken socket
		}
	}
}

func (c *Client) write(frames func(*writer)) {
	c.writing.Lock()
	frames(&c.out)
	c.writing.Unlock()
}

// Flush sends what has been written, and reports any earlier failure to write.
func (c *Client) Flush() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.out.Flush()
}

func (c *Client) beforeRead() error {
	if c.BeforeWait != nil {
		if err := c.BeforeWait(); err != nil {
			return err
		}
	}
	// The deadline first: an Interrupt between the two then still ends the read.
	if err := c.socket.SetReadDeadline(time.Now().Add(2 * clientHeartbeat)); err != nil || !c.interrupted.Load() {
		return err
	}
	return ErrInterrupted
}

func (c *Client) read() (frame, error) {
	for {
		f, err := readFrame(&c.in, clientFrameMax)
		if err != nil && errors.Is(err, os.ErrDeadlineExceeded) {
			if c.interrupted.Load() {
				return f, ErrInterrupted
			}
			c.Abort() // frees a writer that the silent broker has stalled
		}
		if err != nil || f.kind != frameHeartbeat {
			return f, err
		}
	}
}

// nextMethod skips content, and turns a close by the broker into its error.
func (c *Client) nextMethod() (method, arguments, error) {
	for {
		f, err := c.read()
		if err != nil {
			return 0, arguments{}, err
		} else if f.kind != frameMethod {
			continue
		}
		a := arguments{wire.NewReader(f.payload)}
		m := method(a.Uint32())
		if m == connectionClose || m == channelClose {
			code := queue.Code(a.Uint16())
			return m, a, &queue.Error{Code: code, Text: strings.TrimPrefix(a.text(), code.String()+" - ")}
		}
		return m, a, nil
	}
}

// call sends frames and awaits their answer. It drops what comes in between, so
// it is for the time before messages flow, and for after.
func (c *Client) call(answer method, frames func(*writer)) (arguments, error) {
	c.write(frames)
	err := c.Flush()
	for err == nil {
		var m method
		var a arguments
		if m, a, err = c.nextMethod(); err == nil && m == answer {
			return a, nil
		}
	}
	return arguments{}, err
}

// Interrupt makes the reader return ErrInterrupted once it has used up what has arrived.
func (c *Client) Interrupt() {
	c.interrupt.Do(func() {
		c.interrupted.Store(true)
		_ = c.socket.SetReadDeadline(time.Now())
	})
}

// Close ends the connection. If it returns nil, the broker has taken all that was written.
func (c *Client) Close() error {
	defer c.Abort()
	defer time.AfterFunc(6*clientHeartbeat, c.Abort).Stop()
	c.BeforeWait = nil
	c.interrupt.Do(func() {}) // a late Interrupt must not cut the wait short
	c.interrupted.Store(false)
	_, err := c.call(connectionCloseOk, func(w *writer) {
		w.method(0, connectionClose).short(200).text("OK").long(0).end()
	})
	return err
}

// Abort closes the socket, which fails all reads and writes. Any goroutine may call it.
func (c *Client) Abort() {
	c.end.Do(func() {
		close(c.ended)
		_ = c.socket.Close()
	})
}
