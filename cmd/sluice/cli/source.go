package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluicemq/sluice/cmd/sluice/serve"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/transport/messagejson"
)

// The forms of publish's input.
const (
	asLines    = "lines"
	asJSON     = "json"
	asMessages = "messages"
	asWhole    = "whole"
)

const (
	// maxBatch is the most messages that are handed to the publisher at once.
	maxBatch = 2048
	// maxBody is the most that a broker can be set to take. Reading stops there.
	maxBody = 128 << 20
	// maxProperties is what fits in a frame, beside the rest of a content header.
	maxProperties = 128<<10 - 20
)

// An outgoing is a message on its way to the broker.
type outgoing struct {
	// number is its line in the input, or its place among the arguments.
	number     int
	key        string
	properties queue.Properties
	body       []byte
	answered   bool
}

// A source turns publish's arguments or input into batches of messages.
type source struct {
	form string
	key  string
	// keyFixed keeps a message's own routing key from being used.
	keyFixed            bool
	headers, properties field.Table

	arguments []string
	input     io.Reader
	encoded   queue.Properties
	// Most lines have the same properties as the one before.
	lastText    json.RawMessage
	lastEncoded queue.Properties

	batch   []outgoing
	batches chan<- []outgoing
	// err may be read once batches is closed.
	err error
}

func (s *source) prepare(arguments []string) (err error) {
	if forms := []string{asLines, asJSON, asMessages, asWhole}; !slices.Contains(forms, s.form) {
		return fmt.Errorf("--input must be one of %s, not %q", strings.Join(forms, ", "), s.form)
	}
	if s.form == asJSON && s.properties.Get("content_type").Kind == field.Missing {
		s.properties = s.properties.Append("content_type", field.String("application/json"))
	}
	if s.arguments, s.input = arguments, os.Stdin; len(arguments) == 0 && isTerminal(os.Stdin) {
		notice("reading messages from the terminal; end with Ctrl-D")
	}
	s.encoded, err = s.encode(nil)
	return err
}

// encode returns a message's own properties, overridden by those of the flags.
func (s *source) encode(own field.Table) (queue.Properties, error) {
	// Sluice stores every message; other brokers must be asked to.
	const persistent = 2
	if own.Get("delivery_mode").Kind == field.Missing {
		own = own.Append("delivery_mode", field.Int(persistent))
	}
	for key, value := range s.properties.All() {
		own = own.With(string(key), value)
	}
	for key, value := range s.headers.All() {
		own = own.With("headers", field.Nested(own.Get("headers").Table().With(string(key), value)))
	}
	encoded, err := messagejson.Properties{Table: own}.Encode()
	if len(encoded) > maxProperties {
		return nil, fmt.Errorf("the properties have %d bytes, and may have %d", len(encoded), maxProperties)
	}
	return encoded, err
}

// send sends every batch, and then closes the channel.
func (s *source) send(batches chan<- []outgoing) {
	defer close(batches)
	defer s.flush()
	switch s.batches = batches; {
	case len(s.arguments) > 0:
		for i := 0; i < len(s.arguments) && s.err == nil; i++ {
			s.err = s.add(i+1, []byte(s.arguments[i]))
		}
	case s.form == asWhole:
		body, err := io.ReadAll(io.LimitReader(s.input, maxBody+1))
		if s.err = err; len(body) > maxBody {
			s.err = errors.New("the input is larger than 128 MiB, the most that a message can be")
		} else if err == nil {
			s.err = s.add(1, body)
		}
	default:
		s.err = s.readLines()
	}
}

func (s *source) flush() {
	if len(s.batch) > 0 {
		s.batches <- s.batch
		s.batch = make([]outgoing, 0, len(s.batch))
	}
}

// Read sends what there is before each read, which may block: a slow producer's lines must not wait.
func (s *source) Read(p []byte) (int, error) {
	s.flush()
	return s.input.Read(p)
}

func (s *source) readLines() error {
	lines := bufio.NewScanner(serve.Text(bufio.NewReaderSize(s, 256<<10)))
	lines.Buffer(nil, 2*maxBody) // room for base64
	searched := 0
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		// ScanLines alone would search a long line from its start after every read.
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	})
	number := 1
	// After an error the scanner still yields what it has, which is half a line.
	for ; lines.Scan() && lines.Err() == nil; number++ {
		if line := lines.Bytes(); len(line) > 0 {
			if err := s.add(number, bytes.Clone(line)); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than any message can be", number)
	}
	return lines.Err()
}

func (s *source) add(number int, text []byte) error {
	m := outgoing{number: number, key: s.key, properties: s.encoded, body: text}
	var err error
	switch {
	case s.form != asJSON && s.form != asMessages:
	case len(bytes.TrimSpace(text)) == 0:
		return nil
	case !utf8.Valid(text): // the decoder would put U+FFFD in its place
		err = errors.New("it is not UTF-8")
	case s.form == asMessages:
		err = s.parse(&m)
	case !json.Valid(text):
		err = fmt.Errorf("it is not one JSON value: %w", json.Unmarshal(text, new(json.RawMessage)))
	}
	if err != nil {
		return fmt.Errorf("line %d: %w", number, err)
	}
	if s.batch = append(s.batch, m); len(s.batch) == maxBatch {
		s.flush()
	}
	return nil
}

// A description is a line of the form asMessages.
type description struct {
	Payload    json.RawMessage `json:"payload"`
	Encoding   string          `json:"payload_encoding"`
	Properties json.RawMessage `json:"properties"`
	Headers    json.RawMessage `json:"headers"`
	RoutingKey string          `json:"routing_key"`
}

// parse reads the message that m's body describes.
func (s *source) parse(m *outgoing) (err error) {
	var described description
	if err := json.Unmarshal(m.body, &described); err != nil {
		return fmt.Errorf("it is not a message in JSON: %w", err)
	}
	switch payload := (messagejson.Payload{Encoding: described.Encoding}); {
	case described.Payload == nil:
		return errors.New(`it has no "payload"; to publish each line as it is, use --input json`)
	case described.Headers != nil:
		return errors.New(`"headers" belongs inside "properties"`)
	case described.Payload[0] != '"':
		m.body = described.Payload
	default:
		if err = json.Unmarshal(described.Payload, &payload.Payload); err == nil {
			m.body, err = payload.Body()
		}
	}
	if !s.keyFixed {
		m.key = described.RoutingKey
	}
	if err == nil && len(described.Properties) > 0 {
		m.properties, err = s.parseProperties(described.Properties)
	}
	return errors.Join(err, checkNames(m.key))
}

func (s *source) parseProperties(text json.RawMessage) (_ queue.Properties, err error) {
	if !bytes.Equal(text, s.lastText) {
		var own field.Table
		if err = own.UnmarshalJSON(text); err == nil {
			s.lastEncoded, err = s.encode(own)
		}
		s.lastText = text
	}
	return s.lastEncoded, err
}
