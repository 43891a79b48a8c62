package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/sluicemq/sluice/queue/field"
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
	var out strings.Builder
	out.Grow(len(text))
	for len(text) > 0 {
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

// cell shows a value in a table.
func cell(v field.Value) string {
	var parts []string
	switch text, isText := v.Text(); {
	case isText && text == "":
		return `""`
	case isText:
		return safe(text)
	case len(v.Data) == 0:
		return "-"
	case v.Kind == field.KindArray:
		for item := range v.Items() {
			parts = append(parts, cell(item))
		}
		return strings.Join(parts, ", ")
	case v.Kind == field.KindTable:
		for key, item := range v.Table().All() {
			parts = append(parts, safe(string(key))+"="+cell(item))
		}
		return strings.Join(parts, " ")
	}
	return v.String()
}

func splitColumn(column string) (heading, name string) {
	heading, name, named := strings.Cut(column, "=")
	if !named {
		name = column
	}
	return strings.ToUpper(strings.ReplaceAll(heading, "_", " ")), name
}

func (o *output) aligned(write func(row func(cells ...string))) {
	w := tabwriter.NewWriter(o, 0, 0, 2, ' ', 0)
	write(func(cells ...string) { _, _ = fmt.Fprintln(w, strings.Join(cells, "\t")) })
	_ = w.Flush()
}

// table prints an array of objects. A column's field may be a path with dots.
func (o *output) table(items field.Value, columns []string) {
	o.aligned(func(row func(...string)) {
		cells, paths := make([]string, len(columns)), make([][]string, len(columns))
		for i, column := range columns {
			heading, name := splitColumn(column)
			cells[i], paths[i] = heading, strings.Split(name, ".")
		}
		row(cells...)
		for item := range items.Items() {
			for i, path := range paths {
				v := item
				for _, key := range path {
					v = v.Table().Get(key)
				}
				cells[i] = cell(v)
			}
			row(cells...)
		}
	})
}

// fields prints an object, one field a line.
func (o *output) fields(object field.Value) {
	o.aligned(func(row func(...string)) {
		var flatten func(name string, v field.Value)
		flatten = func(name string, v field.Value) {
			switch {
			case v.Kind == field.KindTable && len(v.Data) > 0:
				for key, item := range v.Table().All() {
					flatten(strings.TrimPrefix(name+"."+safe(string(key)), "."), item)
				}
			case v.Kind == field.KindArray && len(v.Data) > 0 && field.Kind(v.Data[0]) == field.KindTable:
				for item := range v.Items() {
					row(name, cell(item))
				}
			default:
				row(name, cell(v))
			}
		}
		flatten("", object)
	})
}

// progressDelay keeps a bar from flashing up for quick work.
const progressDelay = 300 * time.Millisecond

// A progress is a bar on standard error, drawn only on a terminal and once the work has proved long.
type progress struct {
	// total is -1 if it is unknown.
	total, done int64
	title       string
	bytes, off  bool
	began       time.Time
	bar         *progressbar.ProgressBar
}

func newProgress(title string, total int64) *progress {
	return &progress{title: title, total: total, began: time.Now(), off: !isTerminal(os.Stderr)}
}

func (p *progress) add(n int64) {
	if p.done += n; p.off || time.Since(p.began) < progressDelay {
		return
	}
	if p.bar == nil {
		options := []progressbar.Option{
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(p.title), progressbar.OptionShowBytes(p.bytes),
			progressbar.OptionShowCount(), progressbar.OptionThrottle(100 * time.Millisecond), progressbar.OptionSetWidth(20),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionSetPredictTime(p.total > 0),
		}
		if p.total <= 0 {
			p.total = -1
		}
		p.bar = progressbar.NewOptions64(p.total, options...)
	}
	_ = p.bar.Set64(p.done) // it fails only past the total
}

// Write counts bytes.
func (p *progress) Write(data []byte) (int, error) {
	p.add(int64(len(data)))
	return len(data), nil
}

// clear takes the bar off the screen, until there is more progress.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
