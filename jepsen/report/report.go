// Package report writes down what a run came to.
package report

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/jepsen/check"
	"github.com/sluicemq/sluice/jepsen/history"
)

// The files of a report.
const (
	Page        = "report.html"
	ResultFile  = "result.json"
	historyFile = "history.json"
	pictureFile = "timeline.svg"
)

// A Result is a run in short.
type Result struct {
	Passed bool
	// Flags repeat the run. Began is the time of day that its times count from.
	Flags, Began string
	Seconds      float64
	Operations   map[history.Outcome]int
	// Confirmed counts messages, once for each queue that they went to.
	Confirmed, Deliveries, Redeliveries, Sightings int
	Faults                                         []history.Fault
	Verdicts                                       []check.Verdict
	Problems                                       []string
}

// Summarize returns a run's result.
func Summarize(flags string, h *history.History, verdicts []check.Verdict) *Result {
	r := &Result{
		Flags: flags, Began: h.Began.Format("2006-01-02 15:04:05.000"), Seconds: h.Now().Seconds(), Operations: map[history.Outcome]int{},
		Deliveries: len(h.Deliveries), Sightings: len(h.Sightings), Faults: h.Faults, Verdicts: verdicts, Problems: h.Problems,
	}
	slices.SortFunc(r.Faults, func(a, b history.Fault) int { return cmp.Compare(a.Start, b.Start) })
	for _, op := range h.Ops() {
		r.Operations[op.Outcome]++
	}
	for _, p := range h.Publishes {
		if p.Outcome == history.OK {
			r.Confirmed += len(p.Copies)
		}
	}
	for _, d := range h.Deliveries {
		if d.Redelivered {
			r.Redeliveries++
		}
	}
	r.Passed = len(r.Problems) == 0 && !slices.ContainsFunc(verdicts, func(v check.Verdict) bool { return v.Violations > 0 })
	return r
}

// Totals is the run's figures as a sentence.
func (r *Result) Totals() string {
	return fmt.Sprintf("%.0f s, %d faults; operations: %d ok, %d failed, %d unknown; %d messages confirmed, %d deliveries (%d marked redelivered), %d browsed",
		r.Seconds, len(r.Faults), r.Operations[history.OK], r.Operations[history.Failed], r.Operations[history.Unknown],
		r.Confirmed, r.Deliveries, r.Redeliveries, r.Sightings)
}

// Text returns the result for a terminal.
func (r *Result) Text() string {
	const shown = 3
	var text strings.Builder
	fmt.Fprintln(&text, r.Totals())
	for _, v := range r.Verdicts {
		fmt.Fprintf(&text, "%-16s %7d examined, %d violations\n", v.Name, v.Examined, v.Violations)
		for _, example := range v.Examples[:min(len(v.Examples), shown)] {
			fmt.Fprintln(&text, "    "+example)
		}
	}
	for _, problem := range r.Problems[:min(len(r.Problems), 3*shown)] {
		fmt.Fprintln(&text, "problem", problem)
	}
	return text.String()
}

var (
	//go:embed report.html
	pageSource string
	page       = template.Must(template.New(Page).Parse(pageSource))
)

// Write writes the report to a directory.
func Write(dir string, r *Result, h *history.History) error {
	var html bytes.Buffer
	result, resultErr := json.MarshalIndent(r, "", "  ")
	whole, historyErr := json.Marshal(h)
	err := errors.Join(resultErr, historyErr, page.Execute(&html, r))
	for name, data := range map[string][]byte{Page: html.Bytes(), ResultFile: result, historyFile: whole, pictureFile: timeline(h)} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o644))
	}
	return err
}
