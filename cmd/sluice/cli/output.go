package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"
)

// An output buffers standard output. A failure to write shows at the next Flush.
type output struct {
	*bufio.Writer
	file              *os.File
	terminal, regular bool
}

func newOutput(file *os.File) *output {
	info, err := file.Stat()
	return &output{bufio.NewWriterSize(file, 64<<10), file, isTerminal(file), err == nil && info.Mode().IsRegular()}
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// commit makes the output as safe as it can be, before the broker is told to forget it.
func (o *output) commit() error {
	err := o.Flush()
	if err == nil && o.regular {
		err = o.file.Sync()
	}
	return err
}

func (o *output) line(text string) {
	_, _ = o.WriteString(text)
	_ = o.WriteByte('\n')
}

// body writes a message's body and a line break: exactly, unless to a terminal.
func (o *output) body(body []byte) {
	if o.terminal {
		o.line(safe(string(body)))
		return
	}
	_, _ = o.Write(body)
	_ = o.WriteByte('\n')
}

func (o *output) jsonLine(text []byte) {
	if text = bytes.TrimSpace(text); !o.terminal {
		o.body(text)
		return
	}
	// JSON lets the C1 controls and the overrides of direction stand unescaped.
	for _, r := range string(text) {
		if r < unicode.MaxASCII || shown(r) {
			_, _ = o.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			_, _ = fmt.Fprintf(o, `\u%04x`, unit)
		}
	}
	_ = o.WriteByte('\n')
}

func writeJSON[T any](o *output, value T) {
	text, _ := json.Marshal(value) // only our own types come here
	o.jsonLine(text)
}

func shown(r rune) bool {
	const nonJoiner, joiner = '\u200c', '\u200d' // several scripts, and emoji, need them
	return unicode.IsGraphic(r) || r == nonJoiner || r == joiner
}

// safe escapes what a terminal would obey, and bytes that are not UTF-8.
func safe(text string) string {
	plain := 0
	for plain < len(text) && ' ' <= text[plain] && text[plain] <= '~' {
		plain++
	}
	if plain == len(text) {
		return text
	}
	var out strings.Builder
	out.Grow(len(text))
	out.WriteString(text[:plain])
	for text = text[plain:]; len(text) > 0; {
		r, size := utf8.DecodeRuneInString(text)
		if shown(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

func notice(format string, args ...any) { fmt.Fprintln(os.Stderr, safe(fmt.Sprintf(format, args...))) }

// count gives "1 message" or "2 messages".
func count[N int | int64 | uint64](n N, noun string) string {
	if n != 1 {
		noun = plural(noun)
	}
	return fmt.Sprint(n, " ", noun)
}
