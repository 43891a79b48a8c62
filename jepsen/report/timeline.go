package report

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"time"

	"github.com/sluicemq/sluice/jepsen/history"
)

// The picture's layout, in pixels.
const (
	width, height = 1200, 520
	left, right   = 64, width - 16
	top, bottom   = 130, height - 50
	// Latency runs from fastest over so many powers of ten.
	fastest = 100 * time.Microsecond
	decades = 5.5
)

var outcomes = []struct {
	history.Outcome
	colour string
}{{history.OK, "#2f6fbf"}, {history.Failed, "#8a8f98"}, {history.Unknown, "#d9480f"}}

// timeline draws each operation by its start and its latency, over a band for each fault.
func timeline(h *history.History) []byte {
	var svg bytes.Buffer
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	length := h.Now()
	x := func(t history.Time) int { return left + int((right-left)*t.Seconds()/length.Seconds()) }
	y := func(latency time.Duration) int {
		return bottom - int((bottom-top)*min(1, math.Log10(float64(max(latency, fastest))/float64(fastest))/decades))
	}
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#1c2430">`, width, height)
	draw(`<rect width="%d" height="%d" fill="white"/>`, width, height)
	for _, f := range h.Faults {
		draw(`<rect x="%d" y="%d" width="%d" height="%d" fill="#f2b134" opacity=".25"><title>%s</title></rect>`,
			x(f.Start), top, max(2, x(f.End)-x(f.Start)), bottom-top, html.EscapeString(f.Name+": "+f.Detail))
		draw(`<text transform="translate(%d %d) rotate(-65)">%s</text>`, x(f.Start)+6, top-6, html.EscapeString(f.Name))
	}
	for latency := fastest; latency <= 10*time.Second; latency *= 10 {
		draw(`<path d="M%d %dH%d" stroke="#dde2e8"/><text x="%d" y="%d" text-anchor="end">%v</text>`, left, y(latency), right, left-6, y(latency)+4, latency)
	}
	step := time.Second
	for i := 0; length/step > 15; i++ {
		step *= time.Duration([]int{5, 2}[i%2])
	}
	for t := history.Time(0); t <= length; t += step {
		draw(`<text x="%d" y="%d" text-anchor="middle">%.0f s</text>`, x(t), bottom+18, t.Seconds())
	}
	ops := h.Ops()
	for i, o := range outcomes {
		// One dot stands for all that fall on it, so a long run is no larger than a short one.
		drawn := map[[2]int]bool{}
		fmt.Fprintf(&svg, `<path stroke="%s" stroke-width="2.5" stroke-linecap="round" opacity=".7" d="`, o.colour)
		for _, op := range ops {
			if at := [2]int{x(op.Start), y(op.End - op.Start)}; op.Outcome == o.Outcome && op.End > op.Start && !drawn[at] {
				drawn[at] = true
				fmt.Fprintf(&svg, "M%d %dh0", at[0], at[1])
			}
		}
		draw(`"/><circle cx="%d" cy="%d" r="4" fill="%s"/><text x="%d" y="%d">%s</text>`, left+4+90*i, height-12, o.colour, left+14+90*i, height-8, o.Outcome)
	}
	draw(`<text x="%d" y="%d" text-anchor="end">each operation's latency, by when it began</text></svg>`, right, height-8)
	return svg.Bytes()
}
