package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
	"github.com/sluicemq/sluice/transport/messagejson"
)

// A page is the answer to a browse or a query.
type page struct {
	QueueID    uint64 `json:"queue_id"`
	Start, End uint64
	More       bool
	NextBytes  int64 `json:"next_bytes"`
	Messages   []listed
	// encoded is the messages as they came, for --json.
	encoded []json.RawMessage
}

func (p *page) receipts() (receipts []string) {
	for _, m := range p.Messages {
		if m.Receipt != "" {
			receipts = append(receipts, m.Receipt)
		}
	}
	return receipts
}

// A listed is the part of a message that the commands look at.
type listed struct {
	Position uint64
	State    string
	messagejson.Payload
	RoutingKey string `json:"routing_key"`
	Receipt    string
}

// A listing prints the messages of pages: as a table, as JSON Lines, or only their bodies.
type listing struct {
	*client
	bodies bool
	// clip cuts a payload that would not fit on a terminal's line.
	clip   bool
	headed bool
}

func (l *listing) define(f *pflag.FlagSet) {
	f.BoolVar(&l.bodies, "bodies", false, "print only the bodies, whole, each with a line break")
}

// fetch decodes no more than it must, since that is most of a long browse's
// time. For --json, only the last of Messages is filled in, unless they are leased.
func (l *listing) fetch(ctx context.Context, request remote.Request) (page, error) {
	if !l.json {
		return remote.Fetch[page](ctx, l.broker, request)
	}
	answer, err := remote.Fetch[struct {
		page
		Messages []json.RawMessage
	}](ctx, l.broker, request)
	p := answer.page
	p.encoded, p.Messages = answer.Messages, make([]listed, len(answer.Messages))
	for i := len(p.encoded) - 1; i >= 0 && err == nil; i-- {
		if err = json.Unmarshal(p.encoded[i], &p.Messages[i]); p.Messages[i].Receipt == "" {
			break
		}
	}
	return p, err
}

// The widths are fixed, because the table is printed before its end is known.
const listingRow = "%-9v %-8s %-20s %s"

func (l *listing) print(p *page) error {
	if l.json {
		for _, encoded := range p.encoded {
			l.out.jsonLine(encoded)
		}
		return nil
	}
	width := 0
	if l.clip && l.out.terminal {
		width, _, _ = term.GetSize(int(l.out.file.Fd()))
	}
	for _, m := range p.Messages {
		if l.bodies {
			body, err := m.Body()
			if err != nil {
				return err
			}
			l.out.body(body)
			continue
		}
		if !l.headed {
			l.headed = true
			l.out.line(fmt.Sprintf(listingRow, "POSITION", "STATE", "ROUTING KEY", "PAYLOAD"))
		}
		l.out.line(m.row(width))
	}
	return nil
}

func (m *listed) row(width int) string {
	text := m.Payload.Payload
	if m.Encoding == messagejson.Base64 {
		text = "base64:" + text
	}
	row := safe(fmt.Sprintf(listingRow, m.Position, m.State, m.RoutingKey, text))
	const ellipsis = "..."
	if width > len(ellipsis) && len(row) > width && fmt.Sprintf("%.*s", width, row) != row {
		return fmt.Sprintf("%.*s%s", width-len(ellipsis), row, ellipsis)
	}
	return row
}
