package metrics

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

const (
	rulesFile     = "../../deploy/prometheus/alerts.yml"
	dashboardFile = "../../deploy/grafana/sluice.json"
	docsFile      = "../../docs/monitoring.md"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// startWithEveryMetric returns a node with a bounded queue that has dropped a message.
func startWithEveryMetric(t *testing.T) *rig.Node {
	n := rig.Start(t, 1).Nodes[0]
	ch := n.Channel()
	ch.Declare("ring", amqp.Table{"x-max-length": 1})
	ch.Send("ring", "a", "b")
	return n
}

func TestShippedFilesNameRealMetrics(t *testing.T) {
	got := scrape(t, startWithEveryMetric(t))
	served := got.names()
	for _, path := range []string{rulesFile, dashboardFile, docsFile} {
		named := regexp.MustCompile(`\b(sluice|process)_[a-z_]*[a-z]\b`).FindAllString(read(t, path), -1)
		if len(named) == 0 {
			t.Errorf("%s names no metric", path)
		}
		for _, name := range named {
			if !served[name] && !served[name+"_bucket"] {
				t.Errorf("%s names %s, which is not served", path, name)
			}
		}
	}
	for _, match := range regexp.MustCompile(`reason=~"(.*?)"`).FindAllStringSubmatch(read(t, rulesFile), -1) {
		for reason := range strings.SplitSeq(match[1], "|") {
			if _, present := got[fmt.Sprintf("sluice_messages_dropped_total{reason=%q}", reason)]; !present {
				t.Errorf("the rules name the reason %s, which is not served", reason)
			}
		}
	}
	docs, histogramPart := read(t, docsFile), regexp.MustCompile(`_(bucket|sum|count)$`)
	for name := range served {
		if strings.HasPrefix(name, "sluice_") && !strings.Contains(docs, "`"+histogramPart.ReplaceAllString(name, "")+"`") {
			t.Errorf("%s is not documented", name)
		}
	}
}

func TestPromtoolAccepts(t *testing.T) {
	promtool := rig.Tool(t, "promtool")
	run := func(input []byte, args ...string) {
		command := exec.Command(promtool, args...)
		command.Stdin = bytes.NewReader(input)
		if output, err := command.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
	run(scrapeText(t, startWithEveryMetric(t)), "check", "metrics")
	run(nil, "check", "config", "--syntax-only", "../../deploy/prometheus/prometheus.yml")
	run(nil, "test", "rules", "../../deploy/prometheus/alerts_test.yml")

	// The dashboard's queries are checked as the expressions of recording rules.
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(read(t, dashboardFile)), &dashboard); err != nil {
		t.Fatal(err)
	}
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	path := filepath.Join(t.TempDir(), "dashboard.yml")
	if err := os.WriteFile(path, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	run(nil, "check", "rules", rulesFile, path)
}
