package selector

import (
	"strings"
	"testing"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
)

var sample = func() *queue.Head {
	values := queue.PropertyValues{queue.Priority: {7}, queue.DeliveryMode: {2}, queue.Type: []byte("order")}
	values[queue.Headers] = field.Table{}.Append("n", field.Int(5)).Append("f", field.Float(2.5)).Append("s", field.String("it's 100%")).
		Append("yes", field.Bool(true)).Append("x-odd name", field.String("é"))
	return &queue.Head{Properties: values.Append(nil)}
}()

// Each condition is true, false or unknown. Its negation tells the last two apart.
var conditions = map[string][]string{
	"true": {
		"n = 5", "n = 5.0", "n <> 4", "f * 2 = n", "-n < -f", "n / 2 = 2", "1 + 2 * 3 = 7", "(1 + 2) * 3 = 9", "0x10 = 16 and 010 = 8 AND 1e2 = 100L",
		"n BETWEEN 5 AND 6", "n NOT BETWEEN 1 AND 4", "s = 'it''s 100%'", "s LIKE 'it_s%'", `s LIKE '%!%' ESCAPE '!'`, "s NOT LIKE 'it'",
		"s IN ('a', 'it''s 100%')", "missing IS NULL", "n IS NOT NULL", "yes", "yes = TRUE", "missing = 1 OR yes", `"x-odd name" LIKE '_'`,
		"JMSPriority > 4", "JMSDeliveryMode = 'PERSISTENT'", "JMSType = 'order'", "-9223372036854775808 < 0", "NOT NOT yes",
	},
	"false":   {"n = 6", "n = 's'", "n <> 's'", "N IS NOT NULL", "s LIKE 'IT%'", "missing = 1 AND FALSE", "s > n", "JMSRedelivered", "s LIKE '.*'"},
	"unknown": {"missing", "missing = 1", "missing + 1 > 0", "missing LIKE '%'", "missing IN ('a')", "missing = 1 AND yes", "n / 0 = 1", "n = NULL"},
}

func TestThreeValuedLogic(t *testing.T) {
	matches := func(text string) bool {
		s, err := Parse(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		return s.Matches(sample, 0)
	}
	for want, texts := range conditions {
		for _, text := range texts {
			if matches(text) != (want == "true") || matches("NOT ("+text+")") != (want == "false") {
				t.Errorf("%s is not %s", text, want)
			}
		}
	}
}

func TestBadSelectorsSayWhy(t *testing.T) {
	for text, want := range map[string]string{
		"n =": "a value at the end", "n = 1 1": "an operator at offset 6", "s = 'open": "cannot read", "1 + 1": "a condition",
		"'a' + 1 = 2": "a number", "s IN (1)": "a string", "s LIKE 'a' ESCAPE 'ab'": "one character", "n != 1": "cannot read",
		"n = 99999999999999999999": "64 bits", strings.Repeat("(", 5000): "nesting", strings.Repeat("a", MaxLength+1): "longer",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s gave %v", text, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, texts := range conditions {
		for _, text := range texts {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Parse(text)
		if s == nil || err != nil {
			return
		}
		if negation, err := Parse("NOT (" + text + ")"); err == nil && s.Matches(sample, 0) && negation.Matches(sample, 0) {
			t.Fatalf("%q and its negation both match", text)
		}
	})
}
