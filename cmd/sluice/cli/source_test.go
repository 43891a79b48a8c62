package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func readAll(form string, input io.Reader) (messages []outgoing, err error) {
	s, batches := &source{form: form, input: input}, make(chan []outgoing)
	go s.send(batches)
	for batch := range batches {
		messages = append(messages, batch...)
	}
	return messages, s.err
}

func TestLinesAreTheSameHoweverTheyAreSavedAndArrive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOf(rapid.StringMatching(`[^\r\n\x{feff}]+`)).Draw(t, "lines")
		ending := rapid.SampledFrom([]string{"\n", "\r\n", "\r\n\r\n"}).Draw(t, "ending")
		text := rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "mark") + strings.Join(lines, ending) + rapid.SampledFrom([]string{"", ending}).Draw(t, "last")
		messages, err := readAll(asLines, iotest.OneByteReader(strings.NewReader(text)))
		if err != nil || !slices.EqualFunc(messages, lines, func(m outgoing, line string) bool { return string(m.body) == line }) {
			t.Fatalf("got %v, %v", messages, err)
		}
	})
}

func TestHalfALineIsNotPublished(t *testing.T) {
	broken := errors.New("the disk is broken")
	messages, err := readAll(asLines, io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(broken)))
	if len(messages) != 1 || !errors.Is(err, broken) {
		t.Errorf("got %v, %v", messages, err)
	}
}

func FuzzMessages(f *testing.F) {
	f.Add(`{"payload":"AA==","payload_encoding":"base64","routing_key":"k","properties":{"priority":1,"headers":{"a":[1.5,null]}}}`)
	f.Fuzz(func(t *testing.T, input string) {
		messages, _ := readAll(asMessages, strings.NewReader(input))
		for _, m := range messages {
			if m.properties != nil && m.properties.Validate(1000) != nil || checkNames(m.key) != nil {
				t.Fatalf("AMQP cannot carry %v", m)
			}
		}
	})
}

func TestEndlessNestingIsRefused(t *testing.T) {
	for _, form := range []string{asJSON, asMessages} {
		if _, err := readAll(form, strings.NewReader(`{"payload":`+strings.Repeat("[", 16<<20))); !strings.Contains(fmt.Sprint(err), "max depth") {
			t.Errorf("%s gave %v", form, err)
		}
	}
}

func FuzzSafeText(f *testing.F) {
	f.Add("\x1b[2J\u009b\u202e\xff\t\r\n blå")
	f.Fuzz(func(t *testing.T, text string) {
		got := safe(text)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) }) {
			t.Fatalf("%q became %q", text, got)
		}
	})
}
