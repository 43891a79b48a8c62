// Package docs runs the examples of the README and the manual.
//
// The blocks marked sh of one page run in order, in one shell that stops at the
// first failure, against a fresh one-node broker. A block that cannot run that
// way is marked console.
package docs

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
)

const root = "../.."

func TestMain(m *testing.M) { rig.Main(m) }

func eachPage(t *testing.T, test func(t *testing.T, path, text string)) {
	pages, _ := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	readme, _ := filepath.Glob(filepath.Join(root, "README.md"))
	if len(pages) == 0 {
		t.Fatal("there are no pages")
	}
	for _, path := range append(readme, pages...) {
		text, err := os.ReadFile(path)
		rig.Must(t, err)
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, path, string(text)) })
	}
}

// script keeps the lines of a page's sh blocks and blanks the others, so that the shell's line numbers are the page's.
func script(page string) string {
	var kept strings.Builder
	inside, indent := false, ""
	for line := range strings.Lines(page) {
		switch fence := strings.TrimSpace(line); {
		case fence == "```sh":
			inside, indent, line = true, line[:strings.Index(line, "`")], "\n"
		case fence == "```" || !inside:
			inside, line = false, "\n"
		}
		kept.WriteString(strings.TrimPrefix(line, indent))
	}
	return kept.String()
}

var (
	loopback = `(?:localhost|127\.0\.0\.1)`
	// A port may follow its host after a colon, as an argument, or as a keyword's value.
	defaultPort = regexp.MustCompile(`(` + loopback + `["']?(?::| +|, *(?:port=)?))(1?5672)\b`)
	portlessURL = regexp.MustCompile(`(amqp://(?:[^@/\s]*@)?` + loopback + `)([^:\w.]|$)`)
	address     = regexp.MustCompile(`(?:\b(?:amqps?|https?)://(?:[^@/\s]*@)?[\w.-]+|` + loopback + `)["']?(?:(?::| +|, *(?:port=)?)(\d+))?`)
	// implicit matches what listens, or connects to an address that the page does not spell out.
	implicit = regexp.MustCompile(`(?m)sluice (serve|dev)\b|\bmake (run|up)\b|\bdocker\b|(Connection|ConnectionParameters)\(\)|unset SLUICE_URL`)
	amqpTool = regexp.MustCompile(`\bamqp-(publish|consume|get|declare-queue|delete-queue)\b(?:.*\\\n)*.*`)
)

// redirect puts a node's ports in place of the default ones. It refuses a script that could reach any other socket.
func redirect(script string, n *rig.Node) (string, error) {
	_, amqp, _ := net.SplitHostPort(n.AMQP)
	_, http, _ := net.SplitHostPort(n.HTTP)
	script = portlessURL.ReplaceAllString(script, "${1}:5672${2}")
	script = defaultPort.ReplaceAllStringFunc(script, func(match string) string {
		parts := defaultPort.FindStringSubmatch(match)
		return parts[1] + map[string]string{"5672": amqp, "15672": http}[parts[2]]
	})
	stray := implicit.FindString(script)
	for _, match := range address.FindAllStringSubmatch(script, -1) {
		if match[1] != amqp && match[1] != http {
			stray = match[0]
		}
	}
	for _, call := range amqpTool.FindAllString(script, -1) {
		if !strings.Contains(call, " -u ") && !strings.Contains(call, "--url") {
			stray = call
		}
	}
	if stray != "" {
		return "", fmt.Errorf("%q could use a socket that is not the test's: give the default host and port in full, or mark the block console", stray)
	}
	return script, nil
}

// tools returns a directory with the programs that a script calls.
func tools(t *testing.T, script string) string {
	programs := map[string]string{"sluice": rig.Binary(t)}
	for _, name := range regexp.MustCompile(`\b(curl|jq|nc|openssl|amqp-(publish|consume|get|declare-queue|delete-queue)) `).FindAllString(script, -1) {
		name = strings.TrimSpace(name)
		programs[name] = rig.Tool(t, name)
	}
	if strings.Contains(script, "python3") {
		// The system's Python is the one that the system's client packages are for.
		modules := regexp.MustCompile(`\b(pika|proton|celery)\b`).FindAllString(script, -1)
		programs["python3"] = rig.Tool(t, "/usr/bin/python3", "-c", "import "+strings.Join(append(modules, "sys"), ","))
	}
	bin := filepath.Join(t.TempDir(), "bin")
	rig.Must(t, os.Mkdir(bin, 0o700))
	for name, path := range programs {
		rig.Must(t, os.Symlink(path, filepath.Join(bin, name)))
	}
	return bin
}

func TestExamples(t *testing.T) {
	shell := rig.Tool(t, "bash")
	eachPage(t, func(t *testing.T, path, page string) {
		text := script(page)
		if strings.TrimSpace(text) == "" {
			return
		}
		t.Parallel()
		cluster, bin := rig.New(t, 1), tools(t, text)
		n := cluster.Nodes[0]
		text, err := redirect(text, n)
		rig.Must(t, err)
		cluster.StartAll()
		log, err := os.Create(filepath.Join(t.TempDir(), "output"))
		rig.Must(t, err)
		defer func() { _ = log.Close() }()
		ctx, cancel := context.WithTimeout(t.Context(), 2*rig.Patience)
		defer cancel()
		run := exec.CommandContext(ctx, shell, "-exc", `PS4='+ line $LINENO: ';`+text, filepath.Base(path))
		run.Dir, run.Stdout, run.Stderr, run.SysProcAttr = filepath.Dir(bin), log, log, &syscall.SysProcAttr{Setpgid: true}
		run.Env = append(rig.Environ(),
			"PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"), "SLUICE_URL=http://"+n.HTTP, "SLUICE_HTTP_ADDR="+n.HTTP)
		rig.Must(t, run.Start())
		err = run.Wait()
		_ = syscall.Kill(-run.Process.Pid, syscall.SIGKILL) // what the page left in the background
		if output, _ := os.ReadFile(log.Name()); err != nil {
			t.Fatalf("%v\n%s", err, output[max(0, len(output)-4000):])
		}
	})
}

func TestOnlyTheTestsOwnSocketsAreReached(t *testing.T) {
	n := &rig.Node{AMQP: "127.0.0.1:1", HTTP: "127.0.0.1:2"}
	for given, want := range map[string]string{
		"curl http://localhost:15672/api/x":         "curl http://localhost:2/api/x",
		"amqp-get -u amqp://u:p@127.0.0.1/%2F -q a": "amqp-get -u amqp://u:p@127.0.0.1:1/%2F -q a",
		`ConnectionParameters("localhost", 5672)`:   `ConnectionParameters("localhost", 1)`,
		`ConnectionParameters("localhost")`:         "",
		"curl http://127.0.0.1:15673/":              "",
		"curl https://mq.example/":                  "",
		"amqp-get -q a":                             "",
		"sluice dev &":                              "",
	} {
		if got, _ := redirect(given, n); got != want {
			t.Errorf("%s became %q, not %q", given, got, want)
		}
	}
}

// anchors returns what a link may name in a page, by GitHub's rule.
func anchors(page string) (all []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return all
}

func TestLinksLeadToFilesAndHeadings(t *testing.T) {
	link := regexp.MustCompile(`\]\(([\w./-]*)(?:#([^)]*))?\)`)
	eachPage(t, func(t *testing.T, path, page string) {
		for _, match := range link.FindAllStringSubmatch(page, -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(match[1], filepath.Base(path)))
			if _, err := os.Stat(target); err != nil {
				t.Error(err)
			} else if text, _ := os.ReadFile(target); match[2] != "" && !slices.Contains(anchors(string(text)), match[2]) {
				t.Errorf("%s has no heading #%s", target, match[2])
			}
		}
	})
}
