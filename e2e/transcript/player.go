package transcript

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// A Player plays a script against a broker. Each line of a script starts with a
// channel, such as b2 for channel 2 of connection b. Both are opened on first
// use, and a channel also after it has closed.
//
//	a1 METHOD          sends it, and expects its -ok if it has one
//	a1 > METHOD        sends it
//	a1 < METHOD        expects it next, with at least these fields
//	a1 METHOD -> REPLY sends one and expects the other
//	a1 METHOD ~> REPLY repeats that until it holds
//	a1 quiet           expects nothing to be waiting
//	a1 drop            drops the connection's socket
//	mark               notes the time
//	elapsed MILLIS     expects at least that long to have passed since the mark
//
// An expected field that is given as name= must be absent. In an expected value
// * matches anything, and (NAME) does too and sets {NAME} for later lines. Each $
// stands for the player's prefix, which keeps its names apart from other scripts'.
// A channel.close that was expected is answered, unless the line ends in "unanswered".
type Player struct {
	Prefix string
	// URLs are where connections a, b and so on go, in turn.
	URLs []string

	clients map[byte]*client
	values  []string
	mark    time.Time
}

type client struct {
	*Conn
	open    map[uint16]bool
	waiting map[uint16][]Line
}

// Close drops the player's connections. Later lines make new ones.
func (p *Player) Close() {
	for _, c := range p.clients {
		c.Close()
	}
	p.clients = nil
}

// Play plays a script up to its first line that does not hold.
func (p *Player) Play(script string) error {
	for text := range strings.Lines(script) {
		if text = strings.TrimSpace(text); text == "" || text[0] == '#' {
			continue
		}
		if err := p.play(strings.NewReplacer(append(p.values, "$", p.Prefix)...).Replace(text)); err != nil {
			return fmt.Errorf("%s\n\t%w", text, err)
		}
	}
	return nil
}

func (p *Player) play(text string) error {
	who, text, _ := strings.Cut(text, " ")
	switch who {
	case "mark":
		p.mark = time.Now()
		return nil
	case "elapsed":
		least, err := strconv.ParseInt(text, 10, 64)
		if passed := time.Since(p.mark); err == nil && passed.Milliseconds() < least {
			err = fmt.Errorf("only %s has passed", passed)
		}
		return err
	}
	c, number, err := p.channel(who)
	if err != nil {
		return err
	}
	if wanted, ok := strings.CutPrefix(text, "< "); ok {
		return p.expect(c, number, wanted)
	}
	if sent, ok := strings.CutPrefix(text, "> "); ok {
		return c.Send(number, Parse(sent))
	}
	if sent, wanted, ok := strings.Cut(text, " ~> "); ok {
		for deadline := time.Now().Add(rig.Patience); ; time.Sleep(10 * time.Millisecond) {
			if err := p.play(who + " " + sent + " -> " + wanted); err == nil || time.Now().After(deadline) {
				return err
			}
		}
	}
	switch text {
	case "drop":
		c.Close()
		delete(p.clients, who[0])
		return nil
	case "quiet": // the reply comes behind all that was due
		text = "exchange.declare exchange=amq.direct passive"
	}
	sent, wanted, _ := strings.Cut(text, " -> ")
	line := Parse(sent)
	if _, answered := methods[line.Name+"-ok"]; wanted == "" && answered {
		wanted = line.Name + "-ok"
	}
	if err := c.Send(number, line); err != nil || wanted == "" {
		return err
	}
	return p.expect(c, number, wanted)
}

func (p *Player) channel(who string) (*client, uint16, error) {
	n, err := strconv.ParseUint(who[1:], 10, 16)
	if err != nil {
		return nil, 0, err
	}
	c, number := p.clients[who[0]], uint16(n)
	if c == nil {
		conn, err := Dial(p.URLs[int(who[0]-'a')%len(p.URLs)])
		if err != nil {
			return nil, 0, err
		}
		if p.clients == nil {
			p.clients = map[byte]*client{}
		}
		c = &client{conn, map[uint16]bool{0: true}, map[uint16][]Line{}}
		p.clients[who[0]] = c
	}
	if !c.open[number] {
		c.open[number] = true
		err = p.play(who + " channel.open")
	}
	return c, number, err
}

var capturePattern = regexp.MustCompile(`\\\(([A-Z]+)\\\)`)

func (p *Player) expect(c *client, number uint16, text string) error {
	for len(c.waiting[number]) == 0 {
		channel, line, err := c.Receive()
		if err != nil {
			return err
		} else if channel == 0 && number != 0 {
			return fmt.Errorf("got %s", line)
		}
		c.waiting[channel] = append(c.waiting[channel], line)
	}
	text, unanswered := strings.CutSuffix(text, " unanswered")
	got, wanted := c.waiting[number][0], Parse(text)
	c.waiting[number] = c.waiting[number][1:]
	switch {
	case unanswered:
	case got.Name == "channel.close":
		if err := c.Send(number, Parse("channel.close-ok")); err != nil {
			return err
		}
		fallthrough
	case got.Name == "channel.close-ok":
		c.open[number] = false
	}
	if got.Name != wanted.Name {
		return fmt.Errorf("got %s", got)
	}
	for name, value := range wanted.Fields {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(value), `\*`, ".*")
		compiled := regexp.MustCompile("^" + capturePattern.ReplaceAllString(pattern, "(?P<${1}>.+)") + "$")
		match := compiled.FindStringSubmatch(got.Fields[name])
		if match == nil {
			return fmt.Errorf("%s differs in %s", name, got)
		}
		for i, captured := range match[1:] {
			p.values = append(p.values, "{"+compiled.SubexpNames()[i+1]+"}", captured)
		}
	}
	return nil
}
