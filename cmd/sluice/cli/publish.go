package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
	"github.com/sluicemq/sluice/transport/amqp091"
)

// These bound what awaits a confirm, and so may be sent twice. At either we stop reading.
const (
	maxUnconfirmed      = 20_000
	maxUnconfirmedBytes = 32 << 20
)

// A publisher sends batches, and keeps each message until the broker has answered for it.
type publisher struct {
	*client
	exchange  string
	mandatory bool
	reconnect time.Duration

	// pending is in the order sent. Its first has the tag firstTag, and no answer yet.
	pending      []outgoing
	pendingBytes int
	firstTag     uint64
	tally        tally
	// failure ends the input. What is under way is still seen through.
	failure error
	bar     *progress
}

type tally struct {
	Published int `json:"published"`
	Refused   int `json:"refused"`
	Unrouted  int `json:"unrouted"`
}

// An answer is what the broker says to a publisher, or the error that ended the connection.
type answer struct {
	kind     amqp091.EventKind
	tag      uint64
	multiple bool
	text     string
	err      error
}

func (c *client) publish() *cobra.Command {
	p, s := &publisher{client: c}, &source{}
	var publish *cobra.Command
	publish = command("publish [QUEUE] [MESSAGE...]", "Publish the arguments, or each line of standard input, with confirms", func(ctx context.Context, args []string) error {
		if s.keyFixed = publish.Flags().Changed("key"); p.exchange == "" {
			if len(args) == 0 || args[0] == "" || s.keyFixed {
				return errors.New("name a queue, or else an --exchange and its --key")
			}
			s.key, s.keyFixed, p.mandatory, args = args[0], true, true, args[1:]
		}
		if err := cmp.Or(checkNames(p.exchange, s.key), s.prepare(args)); err != nil {
			return err
		}
		return p.run(ctx, s)
	})
	publish.Example = `  sluice publish orders 'first order' 'second order'
  sluice publish orders --input json < orders.jsonl
  sluice publish --topic news --key weather.oslo 'Rain'
  sluice browse orders --json | sluice publish orders.copy --input messages`
	f := publish.Flags()
	f.SortFlags = false
	f.StringVar(&p.exchange, "exchange", "", "publish to this `exchange`, and name no queue")
	f.StringVar(&p.exchange, "topic", "", "the same as --exchange, for a `topic`")
	f.StringVar(&s.key, "key", "", "the routing `key`, with --exchange")
	f.BoolVar(&p.mandatory, "mandatory", false, "with --exchange, fail if no queue takes a message")
	f.StringVar(&s.form, "input", asLines, "`form` of standard input: lines (each a body), json (the same, checked to be JSON), messages (each line as --json prints one) or whole (one body)")
	headers, properties := tableFlags{f, &s.headers}, tableFlags{f, &s.properties}
	headers.pairs("header", "a header")
	properties.define("content-type", "content_type", asText, "the bodies' media `type`")
	properties.define("priority", "priority", asNumber, "from 0 to 255")
	properties.define("ttl", "expiration", asMillis, "how long each message may wait")
	headers.define("delay", "x-delay", asMillis, "how long until each message may be delivered")
	properties.define("message-id", "message_id", asText, "the message `id`")
	properties.define("correlation-id", "correlation_id", asText, "the correlation `id`")
	properties.define("reply-to", "reply_to", asText, "the `queue` for replies")
	properties.pairs("property", "any other property")
	f.DurationVar(&p.reconnect, "reconnect", time.Minute, "how long to try again after losing the connection")
	return publish
}

func (p *publisher) run(ctx context.Context, s *source) error {
	conn, err := p.connect(ctx, 0)
	if err != nil {
		return err
	}
	p.bar = newProgress("published", -1)
	p.bar.off = p.bar.off || isTerminal(os.Stdin)
	batches := make(chan []outgoing, 2)
	go s.send(batches)
	for err == nil {
		if err = p.pump(ctx, conn, s, batches); err == nil {
			_ = conn.Close() // everything has its answer
			break
		}
		if conn.Abort(); remote.Transient(err) && ctx.Err() == nil {
			p.bar.clear()
			notice("connection lost (%v); reconnecting, and %s may be published twice", err, count(p.unanswered(), "message"))
			conn, err = p.connect(ctx, p.reconnect)
		}
	}
	p.bar.clear()
	return p.conclude(err)
}

func (p *publisher) connect(ctx context.Context, patience time.Duration) (*amqp091.Client, error) {
	return p.broker.Redial(ctx, "sluice publish", patience, (*amqp091.Client).SelectConfirms)
}

func (p *publisher) unanswered() (n int) {
	for i := range p.pending {
		if !p.pending[i].answered {
			n++
		}
	}
	return n
}

func (p *publisher) conclude(err error) error {
	// A message that came back is confirmed too.
	p.tally.Published = max(0, p.tally.Published-p.tally.Unrouted)
	text := "published " + count(p.tally.Published, "message")
	if p.tally.Refused > 0 {
		text += fmt.Sprintf("; %d refused", p.tally.Refused)
	}
	if p.tally.Unrouted > 0 {
		text += fmt.Sprintf("; %d more matched no queue", p.tally.Unrouted)
	}
	if err != nil && len(p.pending) > 0 {
		err = fmt.Errorf("%w; no confirm came for %s, from number %d on", err, count(p.unanswered(), "message"), p.pending[0].number)
	}
	return errors.Join(p.failure, err, report(p.client, p.tally, text))
}

// pump uses one connection, until all input has its answer or the connection fails.
func (p *publisher) pump(ctx context.Context, conn *amqp091.Client, s *source, batches <-chan []outgoing) error {
	// There is room for every answer, so reading goes on while a write is held up.
	answers := make(chan answer, 2*(maxUnconfirmed+maxBatch)+16)
	listening := make(chan struct{})
	go func() {
		defer close(listening)
		listen(conn, answers)
	}()
	defer func() {
		for conn.Interrupt(); ; {
			select {
			case <-answers:
			case <-listening:
				return
			}
		}
	}()
	earlier := p.pending
	p.pending, p.pendingBytes, p.firstTag = nil, 0, 1
	p.send(conn, earlier)
	for interrupted := ctx.Done(); batches != nil && p.failure == nil || len(p.pending) > 0; {
		input := batches
		if p.failure != nil || len(p.pending) >= maxUnconfirmed || p.pendingBytes >= maxUnconfirmedBytes {
			input = nil
		}
		select {
		case batch, more := <-input:
			if p.send(conn, batch); !more {
				batches, p.failure = nil, s.err
			}
		case a := <-answers:
			if a.err != nil {
				return a.err
			}
			p.hear(a)
		case <-interrupted:
			interrupted, p.failure = nil, cmp.Or(p.failure, ctx.Err())
		}
	}
	return nil
}

func listen(conn *amqp091.Client, answers chan<- answer) {
	for {
		e, err := conn.Next()
		if err != nil {
			answers <- answer{err: err}
			return
		}
		a := answer{kind: e.Kind, tag: e.Tag, multiple: e.Multiple, text: e.Reason}
		if e.Kind == amqp091.Returned {
			a.text = string(e.RoutingKey)
		}
		answers <- a
	}
}

func (p *publisher) send(conn *amqp091.Client, batch []outgoing) {
	for i := range batch {
		if m := &batch[i]; !m.answered {
			conn.Publish(p.exchange, m.key, m.properties, m.body)
			p.pending, p.pendingBytes = append(p.pending, *m), p.pendingBytes+len(m.body)
		}
	}
	_ = conn.Flush() // the listener learns why
}

func (p *publisher) hear(a answer) {
	switch a.kind {
	case amqp091.Blocked:
		p.bar.clear()
		notice("the broker is blocking publishers: %s", a.text)
	case amqp091.Returned:
		if p.tally.Unrouted++; p.exchange == "" && p.failure == nil {
			p.failure = fmt.Errorf("there is no queue %q in vhost %q: create it with sluice queue declare", a.text, p.broker.Vhost)
		} else if p.mandatory && p.failure == nil {
			p.failure = fmt.Errorf("no queue is bound to %q for the key %q", p.exchange, a.text)
		}
	case amqp091.Acked, amqp091.Nacked:
		p.confirm(a)
	}
}

func (p *publisher) confirm(a answer) {
	if a.tag < p.firstTag || a.tag-p.firstTag >= uint64(len(p.pending)) {
		return
	}
	covered := p.pending[:a.tag-p.firstTag+1]
	if !a.multiple {
		covered = covered[len(covered)-1:]
	}
	for i := range covered {
		switch m := &covered[i]; {
		case m.answered:
		case a.kind == amqp091.Acked:
			p.tally.Published++
		default:
			if p.tally.Refused++; p.tally.Refused == 1 {
				p.failure = errors.Join(p.failure, fmt.Errorf("the broker refused message %d: a queue is at its limit (sluice queue show gives it)", m.number))
			}
		}
		covered[i].answered = true
	}
	for len(p.pending) > 0 && p.pending[0].answered {
		p.pendingBytes -= len(p.pending[0].body)
		p.pending[0] = outgoing{}
		p.pending, p.firstTag = p.pending[1:], p.firstTag+1
	}
	p.bar.add(int64(p.tally.Published) - p.bar.done)
}
