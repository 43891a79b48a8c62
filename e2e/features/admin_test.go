package features

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
	"github.com/sluicemq/sluice/transport/messagejson"
)

func TestAdminCommands(t *testing.T) {
	play(t, map[string]func(*scene){
		"gateways":         gatewaysAgree,
		"history":          historyQueues,
		"personal":         personalQueues,
		"permissions":      queriesNeedPermission,
		"console":          consoleSession,
		"console guards":   consoleGuards,
		"console leaves":   consoleClientLeaves,
		"message order":    commandKeepsItsPlace,
		"message in 1.0":   commandOverAMQP10,
		"message waits":    commandWaits,
		"message no reply": commandWithoutAReplyConsumesNothing,
	}, rig.Flags("--max-message-size", "64KiB"))
}

const adminPath = "/api/admin/%2F"

type console struct {
	*net.TCPConn
	s     *scene
	lines *bufio.Reader
}

func (s *scene) dialConsole() *console {
	s.Helper()
	socket, err := net.Dial("tcp", s.nodes[0].Spare[0])
	s.must(err)
	s.Cleanup(func() { _ = socket.Close() })
	s.must(socket.SetDeadline(time.Now().Add(rig.Patience)))
	return &console{socket.(*net.TCPConn), s, bufio.NewReader(socket)}
}

func (s *scene) console() *console {
	s.Helper()
	c := s.dialConsole()
	s.mentions(c.ask("connect "+s.nodes[0].User+" "+s.nodes[0].Password), `"vhost":"/"`)
	return c
}

func (c *console) tell(line string) {
	c.s.Helper()
	_, err := io.WriteString(c, line+"\r\n")
	c.s.must(err)
}

func (c *console) ask(line string) string {
	c.s.Helper()
	c.tell(line)
	answer, err := c.lines.ReadString('\n')
	c.s.must(err)
	return answer
}

// rest returns all that comes before the console hangs up.
func (c *console) rest() string {
	c.s.Helper()
	rest, err := io.ReadAll(c.lines)
	c.s.must(err)
	return string(rest)
}

const directReplyTo = "amq.rabbitmq.reply-to"

func (s *scene) replies(ch *rig.Channel) <-chan amqp.Delivery {
	s.Helper()
	replies, err := ch.Consume(directReplyTo, "", true, false, false, false, nil)
	s.must(err)
	return replies
}

func commandMessage(parameters, replyTo string) amqp.Publishing {
	return amqp.Publishing{Body: []byte(parameters), ReplyTo: replyTo, CorrelationId: "about " + parameters[:min(20, len(parameters))]}
}

// gateways returns a way to run a command through each gateway.
func (s *scene) gateways() map[string]func(command string) string {
	ch := s.nodes[2].Channel()
	replies := s.replies(ch)
	return map[string]func(string) string{
		"http": func(command string) string {
			_, answer, err := s.nodes[0].Request(s.Context(), http.MethodPost, adminPath, []byte("\ufeff"+command+"\r\n"))
			s.must(err)
			return string(answer)
		},
		"console": s.on(1).console().ask,
		"amqp": func(command string) string {
			key, parameters, _ := strings.Cut(strings.TrimPrefix(command, "get "), "=")
			message := commandMessage(parameters, directReplyTo)
			equal(s, "confirmed", ch.Offer("", "__cmd:"+key, message), true)
			reply := rig.Receive(s, replies)
			equal(s, "correlation id", reply.CorrelationId, message.CorrelationId)
			return string(reply.Body)
		},
	}
}

func (s *scene) entries(answer string) string {
	s.Helper()
	var reply messagejson.QueryReply
	if json.Unmarshal([]byte(answer), &reply) != nil || reply.Messages == nil {
		s.Fatalf("not a query's reply: %.300s", answer)
	}
	return summary(reply)
}

func gatewaysAgree(s *scene) {
	s.fill(nil, "")
	path := "queue/" + s.q + "/?"
	for name, run := range s.gateways() {
		s.ch.Send(s.q, "a", "b", "c")
		_, want, err := s.nodes[0].Request(s.Context(), http.MethodPost, rig.QueuePath(s.q)+"/query?maxEntries=2", nil)
		s.must(err)
		equal(s, name, run(`get `+path+`entries="maxEntries=2"`), string(want))
		equal(s, name, s.entries(run(`GET Queue/`+s.q+`/?ENTRIES="MaxEntries=2&Consumable=TRUE"`)), "a b +")
		equal(s, name, s.nodes[0].Queue(s.q).Messages, 1)
		qos := `&xmlBlaster.qos=<qos><querySpec type='QueueQuery'><![CDATA[maxEntries=-1&consumable=true]]></querySpec></qos>`
		equal(s, name, s.entries(run(`get `+path+`entries=`+qos)), "c")
		s.holds(s.q, "")
		for _, active := range []bool{false, true} {
			want := fmt.Sprintf("{\"dispatcherActive\":%t}\n", active)
			equal(s, name, run(fmt.Sprint("set ", path, "dispatcherActive=", active)), want)
			equal(s, name, run("get "+path+"dispatcherActive"), want)
			equal(s, name, s.nodes[0].Queue(s.q).Paused, !active)
		}
		s.mentions(run(`get `+path+`entries="maxEntrys=1"`), `"error":"bad_request"`, "maxEntrys")
		s.mentions(run("get queue/"+strings.ToUpper(s.q)+"/?entries"), `"error":"Object Not Found"`)
	}
}

func historyQueues(s *scene) {
	run := s.gateways()["http"]
	s.must(s.ch.ExchangeDeclare(s.q, "topic", true, false, false, false, amqp.Table{"x-history-size": 3}))
	s.publish(s.q, "unrouted", text("a"), text("b"), coloured("c", "red"), text("d"))
	command := "get topic/" + s.q + "/?historyQueueEntries"
	equal(s, "history", s.entries(run(command+`="maxEntries=-1"`)), "d c b")
	equal(s, "selected", s.entries(run(command+`="maxEntries=-1&selector=colour IS NULL"`)), "d b")
	equal(s, "consumed", s.entries(run(command+`="consumable=true"`)), "d +")
	equal(s, "newest", s.entries(run(command)), "c +")

	s.must(s.ch.ExchangeDeclare(s.q+".c", "fanout", true, false, false, false, consumable(nil)))
	s.publish(s.q+".c", "", text("a"), text("b"))
	equal(s, "backlog", s.entries(run("get topic/"+s.q+`.c/?historyQueueEntries="maxEntries=-1"`)), "a b")
	s.answers(http.StatusNotFound, http.MethodPost, adminPath, "get topic/amq.topic/?historyQueueEntries", "x-history-size")
}

func personalQueues(s *scene) {
	joe, eve := s.addUser("joe", ".*"), s.addUser("eve", ".*")
	const subject, session = "client/joe", "client/joe/session/1"
	eve.publish("", subject, text("hello"))
	eve.publish("", "client/nobody", text("lost"))
	equal(s, "a queue for no user", s.exists("client/nobody"), false)
	joe.ch.Declare(session, nil)
	joe.ch.Send(session, "mine")
	commands := map[string]string{"get client/joe/?subjectQueueEntries": "hello", "get CLIENT/joe/Session/1/?callbackQueueEntries": "mine"}
	for _, user := range []*scene{joe, s, eve} {
		for name, run := range user.gateways() {
			for command, want := range commands {
				if user == eve {
					s.mentions(run(command), "not_authorized")
				} else {
					equal(s, name, s.entries(run(command)), want)
				}
			}
			equal(s, name+" refuses set", strings.Contains(run("set client/joe/session/1/?dispatcherActive=true"), "not_authorized"), user == eve)
		}
	}
	for _, name := range []string{subject, session} {
		for _, try := range []func(*rig.Channel) error{
			func(ch *rig.Channel) error { return second(ch.QueueDeclare(name, true, false, false, false, nil)) },
			func(ch *rig.Channel) error { return ch.QueueBind(name, "", "amq.fanout", false, nil) },
			func(ch *rig.Channel) error { return second(ch.Consume(name, "", true, false, false, false, nil)) },
			func(ch *rig.Channel) error { return second(ch.QueuePurge(name, false)) },
			func(ch *rig.Channel) error { return second(ch.QueueDelete(name, false, false, false)) },
		} {
			s.refusal(try(eve.nodes[0].Channel()), amqp.AccessRefused, name)
		}
		eve.answers(http.StatusUnauthorized, http.MethodGet, rig.QueuePath(name)+"/browse", "", name)
	}
	joe.holds(subject, "hello")
}

func second[V any](_ V, err error) error { return err }

func queriesNeedPermission(s *scene) {
	s.fill(nil, "secret")
	bob := s.addUser("bob", `^(bob\.|amq\.default)`)
	for _, resource := range []string{"query", "query?consumable=true", "query?consistency=local", "query?selector=1%3D1&consumable=true", "pause", "resume"} {
		bob.answers(http.StatusUnauthorized, http.MethodPost, rig.QueuePath(s.q)+"/"+resource, "", "bob")
	}
	bob.answers(http.StatusUnauthorized, http.MethodGet, rig.QueuePath(s.q)+"/browse?consistency=local", "", "bob")
	bob.answers(http.StatusUnauthorized, http.MethodPost, rig.QueuePath(s.q)+"/ack", `{"receipts":[]}`, "bob")
	bob.ch.Declare("bob.own", nil)
	bob.ch.Send("bob.own", "a")
	bob.answers(http.StatusUnauthorized, http.MethodPost, rig.QueuePath(s.q)+"/move", `{"destination":"bob.own"}`, s.q)
	bob.answers(http.StatusUnauthorized, http.MethodPost, rig.QueuePath("bob.own")+"/move", `{"destination":"`+s.q+`"}`, s.q)
	s.must(second(s.ch.QueueDeclare("bob.locked", false, false, true, false, nil)))
	bob.answers(http.StatusBadRequest, http.MethodGet, rig.QueuePath("bob.locked")+"/browse", "", "exclusive")
	bob.holds("bob.own", "a")
	s.holds(s.q, "secret")

	waiting := bob.startQuery(s.Context(), "bob.own", "maxEntries=2&consumable=true&waitingDelay=-1")
	s.letWait("bob.own")
	s.answers(http.StatusNoContent, http.MethodDelete, "/api/users/bob", "")
	_, answered := <-waiting
	equal(s, "a deleted user's query is answered", answered, false)
}

func consoleSession(s *scene) {
	s.fill(nil, "a")
	c := s.dialConsole()
	s.mentions(c.ask("HELP"), "connect USER PASSWORD")
	s.mentions(c.ask("get queue/"+s.q+"/?entries"), "not_authorized", "connect")
	s.mentions(c.ask("connect guest wrong"), "not_authorized")
	s.mentions(c.ask("\r\nConnect guest guest"), `"user":"guest"`)
	s.mentions(c.ask("fetch it"), "bad_request", "fetch")
	s.mentions(c.ask("vhost elsewhere"), "elsewhere", `"error"`)
	equal(s, "entries", s.entries(c.ask("get queue/"+s.q+"/?entries")), "a")
	c.tell("quit")
	equal(s, "after quit", c.rest(), "")
}

func consoleGuards(s *scene) {
	s.fill(nil, "a")
	commands := "connect guest guest\nget queue/" + s.q + "/?entries=consumable=true\n"
	c := s.dialConsole()
	c.tell("POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/plain\r\n\r\n" + commands)
	equal(s, "the answer to HTTP", c.rest(), "")
	c = s.dialConsole()
	c.tell("POST /" + strings.Repeat("x", 70_000) + " HTTP/1.1\r\n\r\n" + commands)
	s.mentions(c.rest(), "too_large", "65536")
	c = s.dialConsole()
	c.tell(strings.Repeat("connect guest wrong\n", 3) + commands)
	equal(s, "answers before hanging up", strings.Count(c.rest(), "\n"), 3)
	s.holds(s.q, "a")
}

func consoleClientLeaves(s *scene) {
	s.fill(nil, "a b")
	c := s.console()
	c.tell("get queue/" + s.q + `/?entries="consumable=true"`)
	c.tell("get queue/" + s.q + `/?entries="consumable=true&maxEntries=2&waitingDelay=-1"`)
	s.must(c.CloseWrite())
	first, last, _ := strings.Cut(c.rest(), "\n")
	equal(s, "a client that still reads", s.entries(first), "a +")
	s.mentions(last, "nothing was consumed")
	s.holds(s.q, "b")
}

func TestConsoleListener(t *testing.T) {
	t.Parallel()
	s := newScene(t, rig.Start(t, 1, withConsole, rig.Flags("--handshake-timeout", "2s")).Nodes...)
	user := s.console()
	s.mentions(s.dialConsole().rest(), "handshake-timeout")
	s.mentions(user.ask("help"), "quit")

	// It is refused before anything listens.
	exposed := rig.New(t, 1, rig.Flags("--console-addr", "0.0.0.0:0")).Nodes[0]
	exposed.Start()
	equal(s, "exit code", exposed.AwaitExit(), 1)
	s.mentions(exposed.Log(), "SLUICE_ADMIN_PASSWORD")
}

func commandKeepsItsPlace(s *scene) {
	s.fill(amqp.Table{"qpid.max_count": 1}, "")
	replies := s.replies(s.ch)
	var confirmations []*amqp.DeferredConfirmation
	send := func(key string, message amqp.Publishing) {
		confirmation, err := s.ch.PublishWithDeferredConfirm("", key, true, false, message)
		s.must(err)
		confirmations = append(confirmations, confirmation)
	}
	all := numbers(0, 10)
	for _, body := range all {
		send(s.q, text(body))
		send(s.q, text("refused"))
		send("__cmd:queue/"+s.q+"/?entries", commandMessage("consumable=true&maxEntries=9", directReplyTo))
	}
	for i, confirmation := range confirmations {
		equal(s, fmt.Sprint("confirm ", i+1), confirmation.Wait(), i%3 != 1)
	}
	for _, body := range all {
		equal(s, "reply", s.entries(string(rig.Receive(s, replies).Body)), body)
	}
}

func commandWaits(s *scene) {
	s.fill(nil, "")
	key, inbox := "__cmd:queue/"+s.q+"/?entries", s.q+".inbox"
	s.ch.Declare(inbox, nil)
	departed := s.nodes[0].Channel()
	equal(s, "confirmed", departed.Offer("", key, commandMessage("consumable=true&waitingDelay=-1", inbox)), true)
	s.must(departed.Close())
	s.publish("", key, commandMessage("consumable=true&maxEntries=2&waitingDelay=-1", inbox))
	s.ch.Send(s.q, "a", "b", "c")
	equal(s, "reply", payloads(s.query(inbox, "waitingDelay=-1").Messages)[:1], "{")
	equal(s, "entries", strings.TrimSuffix(s.entries(string(s.get(inbox).Body)), " +"), "a b")
	s.holds(s.q, "c")
	s.holds(inbox, "")
}

func commandWithoutAReplyConsumesNothing(s *scene) {
	s.fill(nil, "a")
	key, full := "__cmd:queue/"+s.q+"/?entries", s.q+".full"
	s.ch.Declare(full, amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	for _, replyTo := range []string{"absent", full} {
		s.publish("", key, commandMessage("consumable=true", replyTo), commandMessage("consumable=true&lease=3600000", replyTo))
		s.holds(s.q, "a")
	}
	// JSON makes this too large for a reply.
	s.ch.Send(s.q, strings.Repeat("\x01", 20_000))
	replies := s.replies(s.ch)
	s.publish("", key, commandMessage("consumable=true&maxEntries=2", directReplyTo))
	s.mentions(string(rig.Receive(s, replies).Body), "max-message-size")
	s.await(s.q, func(q httpapi.QueueJSON) bool { return q.MessagesReady == 2 })

	closed := s.ch.NotifyClose(make(chan *amqp.Error, 1))
	equal(s, "confirmed without a reply-to", s.ch.Offer("", key, text("consumable=true")), false)
	s.refusal(rig.Receive(s, closed), amqp.PreconditionFailed, "reply-to")
}

func commandOverAMQP10(s *scene) {
	s.fill(nil, "a b")
	ctx, cancel := context.WithTimeout(s.Context(), rig.Patience)
	defer cancel()
	conn, err := amqp10.Dial(ctx, s.nodes[1].URL(), nil)
	s.must(err)
	defer func() { _ = conn.Close() }()
	session, err := conn.NewSession(ctx, nil)
	s.must(err)
	replies, err := session.NewReceiver(ctx, "", &amqp10.ReceiverOptions{DynamicAddress: true})
	s.must(err)
	sender, err := session.NewSender(ctx, "__cmd:queue/"+s.q+"/?entries", nil)
	s.must(err)
	for i, id := range []any{"text", uint64(7)} {
		properties := &amqp10.MessageProperties{ReplyTo: new(replies.Address()), CorrelationID: id}
		s.must(sender.Send(ctx, &amqp10.Message{Value: "consumable=true", Properties: properties}, nil))
		reply, err := replies.Receive(ctx, nil)
		s.must(err)
		s.must(replies.AcceptMessage(ctx, reply))
		equal(s, "entries", s.entries(string(reply.GetData())), []string{"a +", "b"}[i])
		equal[any](s, "correlation id", reply.Properties.CorrelationID, fmt.Sprint(id))
	}
}
