package cli

import (
	"encoding/json"
	"fmt"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
	"github.com/sluicemq/sluice/transport/messagejson"
)

// A pageHead is what a browse or a query says beside its messages.
type pageHead struct {
	QueueID   uint64 `json:"queue_id"`
	Start     uint64 `json:"start"`
	End       uint64 `json:"end"`
	More      bool   `json:"more"`
	NextBytes int64  `json:"next_bytes"`
}

// A page is the answer to a browse or a query.
type page struct {
	pageHead
	Messages []listed `json:"messages"`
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
	Position uint64 `json:"position"`
	State    string `json:"state"`
	messagejson.Payload
	RoutingKey string `json:"routing_key"`
	Receipt    string `json:"receipt"`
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

// decode reads no more than it must, since that is most of a long browse's time.
// For --json, only the last of Messages is filled in, unless they are leased.
func (l *listing) decode(request remote.Request, answer []byte) (page, error) {
	if !l.json {
		return remote.Decode[page](request, answer)
	}
	raw, err := remote.Decode[struct {
		pageHead
		Messages []json.RawMessage `json:"messages"`
	}](request, answer)
	p := page{raw.pageHead, make([]listed, len(raw.Messages)), raw.Messages}
	for i := len(p.encoded) - 1; i >= 0 && err == nil; i-- {
		if p.Messages[i], err = remote.Decode[listed](request, p.encoded[i]); p.Messages[i].Receipt == "" {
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

func (l *listing) remark(p *page) {
	switch {
	case p.NextBytes > 0:
		notice("the next message has %d bytes, which is more than was asked for", p.NextBytes)
	case l.json || l.bodies:
	case p.More:
		notice("more messages are ready")
	case len(p.Messages) == 0:
		notice("no messages")
	}
}
