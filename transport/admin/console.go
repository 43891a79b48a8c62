package admin

import (
	"bufio"
	"context"
	"errors"
	"net"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport"
	"github.com/sluicemq/sluice/transport/broker"
	"github.com/sluicemq/sluice/transport/messagejson"
)

const (
	// maxFailedLogins is how many wrong passwords end a connection.
	maxFailedLogins = 3
	// linesAhead is how many lines are read past the running one, to see the input end.
	linesAhead = 16
	// resetWait is how long a client whose input has ended is given to reset the
	// connection, which is what tells one that has gone from one that still reads.
	resetWait = 250 * time.Millisecond
)

// WriteTimeout is how long a client may take no part of a reply. Past it the
// reply is cut off, and the messages that it holds return to their queue.
const WriteTimeout = 30 * time.Second

// httpRequest matches the first line of an HTTP request. A web page can send
// one to any port, with commands as its body.
var httpRequest = regexp.MustCompile(`(?i) HTTP/\d(?:\.\d)?\s*$`)

var help = struct {
	Help []string `json:"help"`
}{[]string{
	"connect USER PASSWORD",
	"vhost NAME",
	`get queue/NAME/?entries="maxEntries=1;maxBytes=-1;consumable=false;waitingDelay=0"`,
	"get client/USER/session/ID/?callbackQueueEntries",
	"get client/USER/?subjectQueueEntries",
	"get topic/NAME/?historyQueueEntries",
	"get queue/NAME/?dispatcherActive",
	"set queue/NAME/?dispatcherActive=false",
	"help",
	"quit",
}}

type login struct {
	User  string `json:"user"`
	Vhost string `json:"vhost"`
}

// A console is one client of the line console.
type console struct {
	broker *broker.Broker
	socket net.Conn
	// input ends when the client has sent its last byte.
	input        context.Context
	user         broker.Identity
	vhost        string
	failedLogins int
}

// ServeConsole serves the line console to one client, until it leaves or ctx ends.
func ServeConsole(ctx context.Context, b *broker.Broker, socket net.Conn) {
	input, endInput := context.WithCancel(ctx)
	defer endInput()
	c := &console{broker: b, socket: socket, input: input, vhost: fsm.DefaultVhost}
	_ = socket.SetReadDeadline(time.Now().Add(b.Limits.HandshakeTimeout))
	defer context.AfterFunc(ctx, func() { _ = socket.SetReadDeadline(time.Now()) })()
	scanner, lines := bufio.NewScanner(socket), make(chan string, linesAhead)
	scanner.Buffer(nil, broker.MaxCommandBytes)
	go func() {
		defer close(lines)
		defer endInput()
		for scanner.Scan() && scanner.Err() == nil && input.Err() == nil {
			lines <- scanner.Text()
		}
	}()
	open := true
	for line := range lines {
		if open && (httpRequest.MatchString(line) || c.handle(ctx, line) != nil) {
			open = false
			endInput()
			_ = socket.SetReadDeadline(time.Now())
		}
	}
	switch err := scanner.Err(); {
	case !open || ctx.Err() != nil:
	case errors.Is(err, bufio.ErrTooLong):
		_ = c.refuse(broker.ErrCommandTooLarge)
	case errors.Is(err, os.ErrDeadlineExceeded) && c.user.Name == "":
		_ = c.refuse(queue.AccessRefused.Errorf("no login within %v (handshake-timeout)", b.Limits.HandshakeTimeout))
	}
	transport.Linger(socket)
}

var errHangUp = errors.New("the console hangs up")

func (c *console) Write(data []byte) (int, error) {
	_ = c.socket.SetWriteDeadline(time.Now().Add(WriteTimeout))
	return c.socket.Write(data)
}

func (c *console) say(line []byte) error {
	_, err := c.Write(line)
	return err
}

func (c *console) refuse(err *queue.Error) error { return c.say(errorLine(err)) }

// handle answers a line. An error ends the connection.
func (c *console) handle(ctx context.Context, line string) error {
	verb, rest := firstWord(line)
	switch verb = strings.ToLower(verb); {
	case verb == "":
		return nil
	case verb == "quit" || verb == "exit":
		return errHangUp
	case verb == "help":
		return c.say(jsonLine(help))
	case verb == "connect":
		return c.connect(ctx, rest)
	case c.user.Name == "":
		return c.refuse(queue.AccessRefused.Errorf("log in first: connect USER PASSWORD"))
	case verb == "vhost":
		return c.enter(ctx, rest)
	}
	command, err := Parse(line)
	if err != nil {
		return c.refuse(err)
	}
	return c.run(ctx, command)
}

func (c *console) connect(ctx context.Context, credentials string) error {
	name, password := firstWord(credentials)
	user, err := c.broker.Login(ctx, c.socket.RemoteAddr().String(), name, password)
	if err == nil {
		c.user = user
		_ = c.socket.SetReadDeadline(time.Time{})
		return errors.Join(ctx.Err(), c.say(jsonLine(login{name, c.vhost})))
	}
	if c.failedLogins++; c.failedLogins == maxFailedLogins {
		return errors.Join(c.refuse(err), errHangUp)
	}
	return c.refuse(err)
}

func (c *console) enter(ctx context.Context, vhost string) error {
	request, err := c.broker.Begin(ctx, c.user, vhost)
	if err == nil {
		request.End()
		err = c.user.Enter(vhost)
	}
	if err != nil {
		return c.refuse(err)
	}
	c.vhost = vhost
	return c.say(jsonLine(login{c.user.Name, vhost}))
}

var errInputEnded = queue.ConnectionForced.Errorf("the input ended while the query was waiting, so nothing was consumed")

func (c *console) run(ctx context.Context, command *Command) error {
	request, err := Begin(ctx, c.broker, c.user, c.vhost, command.Local)
	if err != nil {
		return c.refuse(err)
	}
	defer request.End()
	// While nothing is written, the end of its input is the only sign that a client has gone.
	stopWatching := func() bool { return true }
	command.Query.OnWait = func() *queue.Error {
		stopWatching = context.AfterFunc(c.input, func() { request.Abort(errInputEnded) })
		return nil
	}
	answer, err := command.Run(request)
	stopWatching()
	switch {
	case err != nil:
		return c.refuse(err)
	case answer.Listing == nil:
		return c.say(jsonLine(answer.Dispatcher))
	}
	return messagejson.SendListing(c, answer.Listing, c.probe)
}

// probe fails if the client has reset the connection in answer to what was just written.
func (c *console) probe() error {
	if c.input.Err() != nil {
		time.Sleep(resetWait)
	}
	return c.say([]byte(" "))
}
