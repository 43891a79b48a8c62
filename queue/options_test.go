package queue

import (
	"math"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/queue/field"
)

func TestBadArgumentsAreRefusedByName(t *testing.T) {
	for arguments, named := range map[string]string{
		`{"x-queue-type": "stream"}`:                        "stream",
		`{"qpid.policy_type": "producer_flow_control"}`:     "producer_flow_control",
		`{"qpid.auto_delete_timeout": -1}`:                  "qpid.auto_delete_timeout",
		`{"qpid.max_cuont": 1}`:                             "qpid.max_cuont",
		`{"qpid.max_count": 1, "x-max-length": 1}`:          "x-max-length",
		`{"x-message-ttl": 1.5}`:                            "x-message-ttl",
		`{"x-expires": "soon"}`:                             "x-expires",
		`{"x-max-priority": 256}`:                           "x-max-priority",
		`{"x-dead-letter-routing-key": "k"}`:                "x-dead-letter-routing-key",
		`{"x-retry-delay": 100, "x-retry-max-delay": "10"}`: "x-retry-max-delay",
	} {
		var table field.Table
		if err := table.UnmarshalJSON([]byte(arguments)); err != nil {
			t.Fatal(err)
		}
		if _, err := ParseOptions(table, "queue 'q'"); err == nil || err.Code != PreconditionFailed || !strings.Contains(err.Text, named) {
			t.Errorf("%s gave %v", arguments, err)
		}
	}
}

func TestNumbersCompareByValue(t *testing.T) {
	current := field.Table{}.Append("x-message-ttl", field.Value{Kind: field.KindInt32, Data: []byte{0, 0, 0xea, 0x60}})
	for _, same := range []field.Value{field.Int(60000), field.Float(60000), field.String("60000")} {
		if err := EquivalentOptions(field.Table{}.Append("x-message-ttl", same), current, "q"); err != nil {
			t.Error(err)
		}
	}
	if EquivalentOptions(nil, current, "q") == nil {
		t.Error("a missing TTL passed for one of a minute")
	}
}

func TestBackoffNeverOverflows(t *testing.T) {
	b := Backoff{First: 3, Multiplier: 1 << 40, Most: math.MaxInt64}
	if first, late := b.Delay(0), b.Delay(math.MaxUint32); first != 3 || late != math.MaxInt64 {
		t.Fatal(first, late)
	}
}

// FuzzProperties checks that what Validate accepts is read and written back unchanged.
func FuzzProperties(f *testing.F) {
	values := PropertyValues{Headers: field.Table{}.Append("CC", field.Array(field.String("k"))), Priority: {3}, Expiration: []byte("10")}
	f.Add([]byte(values.Append(nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		properties := Properties(data)
		values := properties.Values()
		notes := ParseNotes(data)
		notes.Annotate(&Head{Properties: properties})
		if properties.Validate(8) != nil {
			return
		}
		if again := values.Append(nil); string(again) != string(data) {
			t.Fatalf("%x became %x", data, again)
		}
		for p := range PropertyCount {
			if string(properties.Get(p)) != string(values[p]) {
				t.Fatalf("%s reads in two ways", p)
			}
		}
	})
}
