package fsm

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

// TestTranscripts runs each file in testdata. A file is blocks of commands,
// then "----", then the effects that they must give. Each also runs with a
// restart from a snapshot after every entry, which must change nothing.
func TestTranscripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("there are no transcripts")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, restarts := range []bool{false, true} {
			t.Run(fmt.Sprint(filepath.Base(path), "/restarts=", restarts), func(t *testing.T) {
				s := newScript(t)
				s.restarts = restarts
				for block := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
					commands, want, _ := strings.Cut(block, "----")
					s.said = nil
					for line := range strings.Lines(commands) {
						if !strings.HasPrefix(line, "#") {
							s.run(parseLine(line))
						}
					}
					if got := strings.Join(s.said, "\n"); got != strings.TrimSpace(want) {
						t.Fatalf("after\n%swanted%s\ngot\n%s", commands, want, got)
					}
				}
			})
		}
	}
}

// A line is a verb, words, and options. An option with "-" or "." in its name is an argument or a header.
type line struct {
	verb      string
	words     []string
	options   map[string]string
	arguments field.Table
}

func parseLine(text string) line {
	text, selector, _ := strings.Cut(strings.TrimSpace(text), " where ")
	parts := strings.Fields(text)
	l := line{verb: parts[0], options: map[string]string{"where": selector}}
	for _, part := range parts[1:] {
		switch key, value, isOption := strings.Cut(part, "="); {
		case !isOption:
			l.words = append(l.words, part)
		case !strings.ContainsAny(key, "-."):
			l.options[key] = value
		default:
			v := field.String(value)
			if n, err := strconv.ParseInt(value, 10, 64); err == nil {
				v = field.Int(n)
			}
			l.arguments = l.arguments.Append(strings.TrimPrefix(key, "h."), v)
		}
	}
	return l
}

func (l line) number(option string) int64 {
	n, _ := strconv.ParseInt(l.options[option], 10, 64)
	return n
}

func (l line) is(option string) bool { return l.options[option] == "yes" }

// A client is a connection with one channel and at most one consumer, all with the same id.
type client struct {
	name, node, user string
	id               uint64
	tags             map[string]uint64
	transactional    bool
}

type script struct {
	t        testing.TB
	replica  *replica
	leader   *leader
	restarts bool
	clients  map[string]*client
	last     Entry
	lease    uint64
	said     []string
}

func newScript(t testing.TB) *script {
	return &script{t: t, replica: newReplica(t), leader: newLeader(), clients: map[string]*client{}}
}

func (s *script) runf(format string, args ...any) { s.run(parseLine(fmt.Sprintf(format, args...))) }

func (s *script) say(format string, args ...any) {
	s.said = append(s.said, fmt.Sprintf(format, args...))
}

func (s *script) client(l line) *client {
	name := cmp.Or(l.options["as"], "someone")
	if s.clients[name] == nil {
		c := &client{name: name, node: cmp.Or(l.options["node"], "n1"), user: cmp.Or(l.options["user"], "u"), id: uint64(len(s.clients) + 1), tags: map[string]uint64{}}
		if s.clients[name] = c; s.replica.Member(c.node).Epoch == 0 {
			s.apply(s.leader.begin(s.replica.Machine, c.node))
		}
	}
	return s.clients[name]
}

func (s *script) send(c *client, commands []byte) {
	s.last = s.leader.batch(s.replica.Member(c.node).Epoch, commands)
	s.apply(s.last)
}

func (s *script) do(c *client, commands ...Command) {
	var batch []byte
	for _, command := range commands {
		batch = AppendCommand(batch, c.id, Caller{Vhost: "/", User: c.user, Connection: c.id}, command)
	}
	s.send(c, batch)
}

func (s *script) apply(entry Entry) {
	for _, e := range s.replica.apply(entry).Effects {
		for _, c := range s.clients {
			if c.id == e.Channel {
				s.report(c, &e)
			}
		}
	}
	if s.restarts {
		s.replica.restart()
	}
}

func (s *script) body(d *Delivery) (body string) {
	if err := d.ReadBody(s.replica.log, func(part []byte) { body += string(part) }); err != nil {
		s.t.Fatal(err)
	}
	return body
}

func (s *script) deliver(verb string, c *client, d *Delivery) {
	text := fmt.Sprintf("%s %s to=%s", verb, s.body(d), c.name)
	if c.tags[s.body(d)] = d.Tag; d.Requeues > 0 {
		text += " redelivered"
	}
	for _, death := range queue.ParseNotes(d.Notes).Deaths {
		text += fmt.Sprintf(" died=%s/%s/%d", death.Queue, death.Reason, death.Count)
	}
	s.say("%s", text)
}

func (s *script) report(c *client, e *Effect) {
	switch e.Kind {
	case Delivered:
		s.deliver("deliver", c, &e.Delivery)
	case Returned:
		s.say("return %s %d", s.body(&e.Delivery), e.Reply.Err.Code)
	case Refused:
		s.say("nack: %s", e.Reply.Err.Text)
	case Cancelled:
		s.say("cancel %s", c.name)
	case Drained:
		s.say("drained %s", c.name)
	case Failed:
		s.say("close %s %d: %s", c.name, e.Reply.Err.Code, e.Reply.Err.Text)
	case Replied:
		if err := e.Reply.Err; err != nil {
			s.say("refuse %d: %.99s", err.Code, err.Text)
		}
		for i := range e.Reply.Deliveries {
			s.deliver("take", c, &e.Reply.Deliveries[i])
			s.lease = e.Reply.ID
		}
	}
}

var outcomes = map[string]Outcome{"ack": Ack, "requeue": Requeue, "reject": Reject, "release": Release}

func (s *script) run(l line) {
	c, name := s.client(l), ""
	if len(l.words) > 0 {
		name = l.words[0]
	}
	switch l.verb {
	case "declare":
		s.do(c, &DeclareQueue{Definition: Definition{Name: name, AutoDelete: l.is("autodelete"), Exclusive: l.is("exclusive"), Arguments: l.arguments}})
	case "exchange":
		s.do(c, &DeclareExchange{ExchangeDefinition: ExchangeDefinition{Name: name, Type: l.words[1], Arguments: l.arguments}})
	case "bind":
		if filter := l.options["where"]; filter != "" {
			l.arguments = l.arguments.Append(SelectorKey, field.String(filter))
		}
		s.do(c, &Bind{queue.Binding{Source: name, Destination: l.words[1], Key: l.options["key"], Arguments: l.arguments}})
	case "delete":
		s.do(c, &DeleteQueue{Name: name})
	case "purge":
		s.do(c, &PurgeQueue{name})
	case "pause", "resume":
		s.do(c, &PauseQueue{name, l.verb == "pause"})
	case "publish":
		s.publish(c, l)
	case "consume", "browse":
		consume := &Consume{
			ID: c.id, Queue: name, Prefetch: int(l.number("prefetch")), Priority: l.number("priority"), Selector: l.options["where"], Steal: l.is("steal"),
			Credit: Credit{Messages: NoLimit, Bytes: NoLimit, Link: NoLimit},
		}
		if l.verb == "browse" {
			consume.Browse = &Browse{AutoClose: l.is("autoclose")}
		}
		s.do(c, consume)
	case "take":
		s.do(c, &Take{Queue: name, Bounds: Bounds{cmp.Or(l.number("most"), 1), -1}, Lease: l.number("lease")})
	case "ack-lease":
		s.do(c, &SettleLease{Queue: name, Receipts: []Receipt{{Lease: s.lease, Tag: uint64(l.number("tag"))}}})
	case "ack", "requeue", "reject", "release":
		settlement := Settlement{c.tags[name], c.tags[name], outcomes[l.verb], c.transactional, 0}
		if holder := s.clients[l.options["for"]]; holder != nil {
			settlement.First, settlement.Last, settlement.Holder = holder.tags[name], holder.tags[name], holder.id
		}
		s.send(c, settlement.Append(nil, c.id))
	case "begin":
		c.transactional = true
	case "commit":
		s.do(c, &Commit{})
	case "disconnect":
		s.do(s.clients[name], &CloseChannel{}, &CloseConnection{})
	default:
		s.runOnCluster(l, name)
	}
}

func (s *script) runOnCluster(l line, name string) {
	switch l.verb {
	case "lose":
		s.apply(s.leader.stamp(ClusterEntry(&EndEpoch{s.replica.Member(name).Epoch})))
	case "resend":
		s.apply(s.leader.stamp(CopyEntry(s.last.Data)))
	case "elect":
		s.leader.term++
		s.apply(s.leader.stamp(ClusterEntry()))
	case "wait":
		millis, _ := strconv.ParseInt(name, 10, 64)
		until := s.leader.now + millis
		for due := s.replica.Due(); due != 0 && due <= until; due = s.replica.Due() {
			s.leader.now = max(s.leader.now, due)
			s.apply(s.leader.stamp(ClusterEntry()))
		}
		s.leader.now = until
	case "show":
		q, err := s.replica.Queue("/", name)
		if err != nil {
			s.say("no %s", name)
			return
		}
		text := fmt.Sprintf("%s %d..%d:", name, q.Start(), q.End)
		s.replica.Step(q, &Scan{Order: ByPosition, States: queue.Ready | queue.Unacked | queue.Delayed}, 0, 1000, func(d *Delivery) bool {
			if text += " " + s.body(d); d.State != queue.Ready {
				text += "(" + d.State.String() + ")"
			}
			return true
		})
		s.say("%s", text)
	default:
		s.t.Fatalf("unknown verb %q", l.verb)
	}
}

func (s *script) publish(c *client, l line) {
	var values queue.PropertyValues
	values[queue.Headers] = l.arguments
	for option, p := range map[string]queue.Property{"ttl": queue.Expiration, "id": queue.MessageID} {
		if text, given := l.options[option]; given {
			values[p] = []byte(text)
		}
	}
	values[queue.Priority] = []byte{byte(l.number("priority"))}
	head := queue.Head{Exchange: []byte(l.options["via"]), RoutingKey: []byte(l.words[0]), Properties: values.Append(nil)}
	p := Publish{Vhost: "/", Head: head.Append(nil), Flags: Strict | Confirm}
	if c.transactional {
		p.Flags = Strict | Transactional
	} else if l.options["confirm"] == "no" {
		p.Flags = Strict
	}
	if l.is("mandatory") {
		p.Flags |= Mandatory
	}
	var batch []byte
	for _, body := range l.words[1:] {
		p.Body = []byte(body)
		batch = p.Append(batch, c.id)
	}
	s.send(c, batch)
}
