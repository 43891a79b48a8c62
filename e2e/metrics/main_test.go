// Package metrics tests /metrics, the files that are shipped for it, and the log, against real processes.
package metrics

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// samples are a scrape's values by series, as the text format writes those.
type samples map[string]float64

func scrapeText(t testing.TB, n *rig.Node) []byte {
	t.Helper()
	status, text, err := n.Request(context.Background(), http.MethodGet, "/metrics", nil)
	if err != nil || status != http.StatusOK {
		t.Fatalf("scrape %s: %d %s %v", n.Name, status, text, err)
	}
	return text
}

func scrape(t testing.TB, n *rig.Node) samples {
	t.Helper()
	found := samples{}
	for line := range bytes.Lines(scrapeText(t, n)) {
		if line[0] == '#' {
			continue
		}
		at := bytes.LastIndexByte(line, ' ')
		value, err := strconv.ParseFloat(string(line[at+1:len(line)-1]), 64)
		if err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		found[string(line[:at])] = value
	}
	return found
}

// names returns the metrics that have a series.
func (s samples) names() map[string]bool {
	names := map[string]bool{}
	for series := range s {
		name, _, _ := strings.Cut(series, "{")
		names[name] = true
	}
	return names
}

// await returns the first scrape that has the wanted values.
func await(t testing.TB, n *rig.Node, want samples) (got samples) {
	t.Helper()
	rig.Eventually(t, n.Name+"'s metrics", func() error {
		got = scrape(t, n)
		for series, value := range want {
			if actual, present := got[series]; !present || actual != value {
				return fmt.Errorf("%s is %v (present: %v), want %v", series, actual, present, value)
			}
		}
		return nil
	})
	return got
}
