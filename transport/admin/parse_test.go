package admin

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

func describe(c *Command, err *queue.Error) string {
	if err != nil {
		return "error: " + err.Text
	}
	q := c.Query
	switch c.Action {
	case GetActive:
		return q.Queue + " active?"
	case SetActive:
		return fmt.Sprint(q.Queue, " active=", c.Active)
	}
	text := fmt.Sprint(q.Queue, " ", q.Bounds.Entries, q.Bounds.Bytes, q.Consumable, q.WaitMillis, q.LeaseMillis, " ", q.SelectorText)
	if q.History {
		text += "history"
	}
	return strings.TrimSpace(text)
}

var accepted = map[string]string{
	`get queue/orders/?entries`:                                            "orders 1 -1 false 0 0",
	`get queue/orders/?entries="maxEntries=2&consumable=true"`:             "orders 2 -1 true 0 0",
	"\ufeff GET\tQUEUE/Orders/?Entries=MAXSIZE=9; WaitingDelay = -1\r\n":   "Orders 1 9 false -1 0",
	`get /node/heron/queue/a/b c?/?entries&consumable=true&lease=5`:        "a/b c? 1 -1 true 0 5",
	`get __cmd:queue/$1?entries=""`:                                        "$1 1 -1 false 0 0",
	`get queue/q/?entries="selector=a LIKE 'x&y;%' OR b+1='/?'&maxSize=3"`: "q 1 3 false 0 0 a LIKE 'x&y;%' OR b+1='/?'",
	`get Client/joe/SESSION/1/?callbackQueueEntries`:                       "client/joe/session/1 1 -1 false 0 0",
	`get client/Joe/?subjectqueueentries`:                                  "client/Joe 1 -1 false 0 0",
	`get topic/hello/?historyQueueEntries`:                                 "topic/hello 1 -1 false 0 0 history",
	`set client/joe/session/1/?DispatcherActive=FALSE`:                     "client/joe/session/1 active=false",
	`set queue/q/?dispatcherActive="true"`:                                 "q active=true",
	`get queue/q/?dispatcherActive`:                                        "q active?",

	"get queue/q/?entries&xmlBlaster.qos=<qos><querySpec type='QueueQuery'><![CDATA[\n maxEntries=3&maxSize=7]]>\n</querySpec></qos>":       "q 3 7 false 0 0",
	`get queue/q/?entries&XMLBLASTER.QOS=<querySpec type="QueueQuery" version="1.0">maxEntries=3&amp;maxSize=7&consumable=true</querySpec>`: "q 3 7 true 0 0",
	`get queue/q/?entries="maxSize=7"&xmlBlaster.qos=<qos><querySpec type='QueueQuery'>selector=a &lt; 1</querySpec></qos>`:                 "q 1 7 false 0 0 a < 1",
	`get queue/q/?entries&xmlBlaster.qos=<qos/>`: "q 1 -1 false 0 0",
}

// refused maps a command to what its refusal must name.
var refused = map[string]string{
	``:                                     "get or set",
	`queue/q/?entries`:                     "get or set",
	`get queue/q`:                          "no property",
	`get queue//?entries`:                  "unknown path",
	`get exchange/x/?entries`:              "exchange/x",
	`get client/joe/?entries`:              "subjectQueueEntries",
	`set queue/q/?entries`:                 "cannot be set",
	`set queue/q/?dispatcherActive`:        "dispatcherActive",
	`get queue/q/?dispatcherActive=false`:  "use set",
	`get queue/q/?entries="max=1"`:         `"max"`,
	`get queue/q/?entries="maxEntries=1`:   "maxEntries",
	`get queue/q/?entries=consumable`:      "consumable",
	`get queue/q/?entries=lease=1&Lease=1`: "lease is given more than once",

	`get queue/q/?entries=maxEntries=-1&waitingDelay=-1`:                  "waitingDelay",
	`get queue/q/?entries=maxEntries=9223372036854775808`:                 "maxEntries",
	`get queue/q/?entries&xmlBlaster.qos=maxEntries=1`:                    "xmlBlaster.qos",
	`get queue/q/?entries&xmlBlaster.qos=<querySpec type='XPATH'/>`:       "XPATH",
	`get queue/q/?entries&xmlBlaster.qos=<qos><querySpec>consumable=true`: "xmlBlaster.qos",
}

func TestParse(t *testing.T) {
	for text, want := range accepted {
		if got := describe(Parse(text)); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	for text, named := range refused {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Text, named) {
			t.Errorf("%s: got %v, want a refusal that names %s", text, err, named)
		}
	}
	if _, err := Parse("get queue/" + strings.Repeat("q", broker.MaxCommandBytes) + "/?entries"); err != broker.ErrCommandTooLarge {
		t.Errorf("a long command: %v", err)
	}
}

func TestEveryFormGivesTheSameQuery(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringMatching(`[a-zA-Z0-9/._ %&="$-]{0,9}[a-z]`).Draw(t, "name")
		values, pairs := url.Values{}, []string{}
		for _, p := range [][2]string{
			{"maxEntries", `-?[0-9]{1,3}`}, {"maxBytes", `-?[0-9]{1,3}`}, {"consumable", `true|false`},
			{"waitingDelay", `-?[0-9]`}, {"lease", `[0-9]`}, {"selector", `a = '[a-z&;=%+<"]{0,4}'`},
		} {
			if rapid.Bool().Draw(t, "has "+p[0]) {
				value := rapid.StringMatching(p[1]).Draw(t, p[0])
				values.Set(p[0], value)
				pairs = append(pairs, p[0]+"="+value)
			}
		}
		query, _, err := ParseQuery(name, values)
		want, path, text := describe(&Command{Query: query}, err), "queue/"+name+"/?entries", strings.Join(pairs, "&")
		qos := "<qos><querySpec type='QueueQuery'><![CDATA[" + text + "]]></querySpec></qos>"
		for form, got := range map[string]string{
			"quoted":   describe(Parse("get " + path + `="` + text + `"`)),
			"qos":      describe(Parse("get " + path + "&xmlBlaster.qos=" + qos)),
			"body":     describe(ParseMessage(path, text)),
			"qos body": describe(ParseMessage(path, qos)),
		} {
			if got != want {
				t.Fatalf("%s: got %q, want %q", form, got, want)
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, commands := range []map[string]string{accepted, refused} {
		for text := range commands {
			f.Add(text, "")
		}
	}
	f.Add("queue/q/?entries", "<qos><querySpec>consumable=true</querySpec></qos>")
	f.Fuzz(func(t *testing.T, text, body string) {
		c, err := ParseMessage(text, body)
		if (c == nil) == (err == nil) {
			t.Fatalf("got %v and %v", c, err)
		}
		if direct, err := Parse(text); err == nil && body == "" && describe(direct, nil) != describe(c, nil) {
			t.Fatalf("the gateways differ: %+v and %+v", direct, c)
		}
		if err != nil {
			return
		}
		q := c.Query
		if q.Queue == "" || q.LeaseMillis < 0 || q.LeaseMillis > 0 && !q.Consumable || q.WaitMillis < 0 && q.Bounds.Entries < 0 && q.Bounds.Bytes < 0 {
			t.Fatalf("it accepted %+v", q)
		}
	})
}
