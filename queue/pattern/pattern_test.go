package pattern

import (
	"regexp"
	"strings"
	"testing"

	"github.com/dlclark/regexp2/v2"
	"pgregory.net/rapid"
)

func TestPatternsThatPoliciesUse(t *testing.T) {
	for _, c := range []struct{ pattern, matches, misses string }{
		{`^(?!amq\.).*`, "orders", "amq.gen-1"},
		{`^(?!amq\.|tmp-).*`, "a-tmp-", "tmp-1"},
		{`.*(?<!\.dlq)$`, "jobs", "jobs.dlq"},
		{`^((?!dead).)*$`, "deed", "a.dead.b"},
		{`^jobs\.(?=é)`, "jobs.été", "jobs.ete"},
		{`(?i)^(?!tmp)`, "x", "TMP"},
		{`^[(?!]\(?!$`, "?(!", "P(!"},
		{`ord`, "records", "odr"},
		{`^(a*)*(a*)*(?=(a*)*b)`, "aab", strings.Repeat("a", 255)},
	} {
		p, err := Compile(c.pattern)
		if err != nil || !p.Matches(c.matches) || p.Matches(c.misses) {
			t.Errorf("%s should match %q and not %q (error: %v)", c.pattern, c.matches, c.misses, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for pattern, reason := range map[string]string{
		`(?!a`: "missing closing )", `(a)\1`: "invalid escape", strings.Repeat("a", 5000): "longer than",
		strings.Repeat("(?=a{1000})", 5): "more than 4096 steps",
	} {
		if _, err := Compile(pattern); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%.20s: got %v, want %q", pattern, err, reason)
		}
	}
}

func expression(t *rapid.T, depth int) string {
	form := rapid.SampledFrom([]string{
		"a", "b", ".", "[ab]", "^", "$", "%%", "%%", "(?:%|%)", "(%)*", "(?:%)+", "(?:%)?", "(?:%){2}", "(?=%)", "(?!%)", "(?<=%)", "(?<!%)",
	}).Draw(t, "form")
	for range strings.Count(form, "%") {
		part := "a"
		if depth > 0 {
			part = expression(t, depth-1)
		}
		form = strings.Replace(form, "%", part, 1)
	}
	return form
}

func TestAgreesWithABacktrackingEngine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source := expression(t, 4)
		ours, err := Compile(source)
		if err != nil {
			t.Fatal(err)
		}
		theirs := regexp2.MustCompile(source)
		for _, name := range rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("abc")), 0, 6, -1), 10, 10).Draw(t, "names") {
			if want, _ := theirs.MatchString(name); ours.Matches(name) != want {
				t.Fatalf("%s on %q: want %v", source, name, want)
			}
		}
	})
}

func FuzzPattern(f *testing.F) {
	f.Add(`^(?!amq\.).*`, "amq.x")
	f.Add(`(?i)[[:alpha:](?!]+\Q(?=\E\b`, "A!(?=x")
	f.Fuzz(func(t *testing.T, source, name string) {
		name = name[:min(len(name), 255)]
		ours, err := Compile(source)
		if err != nil {
			return
		}
		got := ours.Matches(name)
		if theirs, err := regexp.Compile(source); err == nil && !strings.Contains(source, "<_") && got != theirs.MatchString(name) {
			t.Fatalf("%q on %q: got %v, and package regexp does not", source, name, got)
		}
	})
}
