// Package admin reads and runs admin commands, in xmlBlaster's syntax, for the
// three gateways: HTTP, the line console and AMQP messages. The parameters of
// the HTTP API's browse and query are read here too, by the same rules.
package admin

import (
	"encoding/xml"
	"errors"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

// An Action is what a command does.
type Action int

// The actions.
const (
	GetEntries Action = iota
	GetActive
	SetActive
)

// A Command is a parsed admin command.
type Command struct {
	Action Action
	// Query names the queue of every command. The rest of it is for GetEntries.
	Query broker.Query
	// Local asks for consistency=local.
	Local bool
	// Active is the value for SetActive.
	Active bool
}

const activeProperty = "dispatcherActive"

// A target is one kind of thing that a path can name.
type target struct {
	path *regexp.Regexp
	// name is the queue's name, as a template over the path's groups.
	name string
	// properties are the names under which its messages are read.
	properties []string
}

var targets = []target{
	{regexp.MustCompile(`(?is)^queue/(.+)$`), "$1", []string{"entries"}},
	{regexp.MustCompile(`(?is)^client/(.+?)/session/(.+)$`), fsm.SubjectPrefix + "$1/session/$2", []string{"callbackQueueEntries", "cbQueueEntries"}},
	{regexp.MustCompile(`(?is)^client/(.+)$`), fsm.SubjectPrefix + "$1", []string{"subjectQueueEntries"}},
	{regexp.MustCompile(`(?is)^topic/(.+)$`), fsm.TopicPrefix + "$1", []string{historyProperty}},
}

const historyProperty = "historyQueueEntries"

var (
	// Every node has every queue, so xmlBlaster's absolute paths may name any.
	pathPrefix = regexp.MustCompile(`(?i)^(?:` + broker.CommandPrefix + `)?(?:/node/[^/]+)?/?`)
	qosKey     = regexp.MustCompile(`(?i)(?:^|&)xmlBlaster\.qos=`)
)

// Parse reads a command that begins with its verb.
func Parse(text string) (*Command, *queue.Error) {
	verb, rest := firstWord(text)
	if !isVerb(verb) {
		return nil, invalid("unknown command %.40q; it must begin with get or set, as in: get queue/orders/?entries", verb)
	}
	return parse(verb, rest, "")
}

// ParseMessage reads a command that came as a routing key, in which get is
// implied, and more of its parameters from a body.
func ParseMessage(key, body string) (*Command, *queue.Error) {
	if verb, rest := firstWord(key); isVerb(verb) {
		return parse(verb, rest, trim(body))
	}
	return parse("get", trim(key), trim(body))
}

func isVerb(word string) bool {
	return strings.EqualFold(word, "get") || strings.EqualFold(word, "set")
}

// trim takes off spaces, line ends and a byte order mark.
func trim(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) }

func firstWord(text string) (word, rest string) {
	text = trim(text)
	if i := strings.IndexFunc(text, unicode.IsSpace); i >= 0 {
		return text[:i], strings.TrimSpace(text[i:])
	}
	return text, ""
}

func parse(verb, text, body string) (*Command, *queue.Error) {
	if len(text)+len(body) > broker.MaxCommandBytes {
		return nil, broker.ErrCommandTooLarge
	}
	path, property, found := strings.Cut(text, "/?")
	if !found {
		path, property, found = strings.Cut(text, "?")
	}
	if !found {
		return nil, invalid("%.60q names no property; write it as in: queue/orders/?entries", text)
	}
	var tail string
	if i := strings.IndexAny(property, "=&"); i >= 0 {
		property, tail = property[:i], strings.TrimPrefix(property[i:], "=")
	}
	path, property = path[len(pathPrefix.FindString(path)):], strings.TrimSpace(property)
	for _, t := range targets {
		if groups := t.path.FindStringSubmatchIndex(path); groups != nil {
			return t.command(verb, string(t.path.ExpandString(nil, t.name, path, groups)), property, tail, body)
		}
	}
	return nil, invalid("unknown path %.60q; it must be queue/NAME, client/USER, client/USER/session/ID or topic/NAME", path)
}

func (t *target) command(verb, name, property, tail, body string) (*Command, *queue.Error) {
	setting := strings.EqualFold(verb, "set")
	if strings.EqualFold(property, activeProperty) {
		return activeCommand(name, setting, unquote(tail)+body)
	}
	if !slices.ContainsFunc(t.properties, func(known string) bool { return strings.EqualFold(known, property) }) {
		return nil, invalid("unknown property %.40q; this path has %s and %s", property, t.properties[0], activeProperty)
	} else if setting {
		return nil, invalid("%s cannot be set; only %s can", t.properties[0], activeProperty)
	}
	values := url.Values{}
	for _, text := range []string{tail, body} {
		if err := addParameters(values, text); err != nil {
			return nil, err
		}
	}
	query, local, err := ParseQuery(name, values)
	if err != nil {
		return nil, err
	}
	query.History = t.properties[0] == historyProperty
	return &Command{Query: query, Local: local}, nil
}

func activeCommand(name string, setting bool, value string) (*Command, *queue.Error) {
	c := &Command{Action: GetActive, Query: broker.Query{Queue: name}}
	if !setting && value != "" {
		return nil, invalid("get takes no value for %s; use set to change it", activeProperty)
	} else if !setting {
		return c, nil
	}
	p := readParameters(url.Values{activeProperty: {value}})
	c.Action, c.Active = SetActive, p.flag(activeProperty)
	if err := p.finish(); err != nil {
		return nil, err
	}
	return c, nil
}

func unquote(text string) string {
	text = strings.TrimSpace(text)
	if len(text) >= 2 && (text[0] == '"' || text[0] == '\'') && text[len(text)-1] == text[0] {
		return text[1 : len(text)-1]
	}
	return text
}

// addParameters reads pairs, a qos, or pairs and then a qos.
func addParameters(values url.Values, text string) *queue.Error {
	pairs, qos := text, ""
	if strings.HasPrefix(text, "<") {
		pairs, qos = "", text
	} else if at := qosKey.FindStringIndex(text); at != nil {
		pairs, qos = text[:at[0]], unquote(text[at[1]:])
	}
	addPairs(values, unquote(pairs))
	specified, err := querySpec(qos)
	addPairs(values, specified)
	return err
}

// addPairs reads key=value pairs, which & or ; separates. Values are not
// URL-encoded, and a selector's quoted strings may hold either character.
func addPairs(values url.Values, text string) {
	for text != "" {
		end, quoted := 0, false
		for ; end < len(text) && (quoted || text[end] != '&' && text[end] != ';'); end++ {
			quoted = quoted != (text[end] == '\'')
		}
		if pair := strings.TrimSpace(text[:end]); pair != "" {
			key, value, _ := strings.Cut(pair, "=")
			values.Add(strings.TrimSpace(key), strings.TrimSpace(value))
		}
		text = text[min(end+1, len(text)):]
	}
}

// querySpec returns the text of the querySpec in a qos, which need not have one.
func querySpec(qos string) (string, *queue.Error) {
	var specs []string
	if qos != "" && qos[0] != '<' {
		return "", invalid("xmlBlaster.qos must be XML that holds a <querySpec type='QueueQuery'>")
	}
	decoder := xml.NewDecoder(strings.NewReader(qos))
	decoder.Strict = false // people write a bare & between the pairs
	for {
		token, err := decoder.Token()
		if start, ok := token.(xml.StartElement); ok && strings.EqualFold(start.Name.Local, "querySpec") {
			var spec struct {
				Type string `xml:"type,attr"`
				Text string `xml:",chardata"`
			}
			if err = decoder.DecodeElement(&spec, &start); err == nil && spec.Type != "" && !strings.EqualFold(spec.Type, "QueueQuery") {
				return "", invalid("xmlBlaster.qos has a querySpec of type %.40q, and only QueueQuery is known", spec.Type)
			}
			specs = append(specs, spec.Text)
		}
		if errors.Is(err, io.EOF) {
			return strings.Join(specs, "&"), nil
		} else if err != nil {
			return "", invalid("xmlBlaster.qos is not valid: %v", err)
		}
	}
}
