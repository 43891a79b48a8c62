package field

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestNestingLimit(t *testing.T) {
	var table Table
	for range 31 {
		table = Table{}.Append("k", Nested(table))
	}
	if err := table.Validate(32); err != nil {
		t.Fatal(err)
	}
	if err := (Table{}).Append("k", Array(Nested(table))).Validate(32); err == nil || !strings.Contains(err.Error(), "max-table-nesting") {
		t.Fatalf("33 levels gave %v", err)
	}
}

func TestJSONKeepsLargeIntegers(t *testing.T) {
	const text = `{"a":[1.5,null,true,{"b":"c"}],"n":9007199254740993}`
	var table Table
	if err := json.Unmarshal([]byte(text), &table); err != nil {
		t.Fatal(err)
	}
	if again, err := json.Marshal(table); err != nil || string(again) != text {
		t.Fatalf("%s, %v", again, err)
	}
}

func FuzzTable(f *testing.F) {
	f.Add([]byte(Table{}.Append("a", Array(Int(1), Float(2), Bool(true))).Append("b", Nested(Table{}.Append("c", String("d"))))))
	f.Add([]byte(`{"a": [1, {"b": null}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var parsed Table
		if parsed.UnmarshalJSON(data) == nil && parsed.Validate(maxJSONNesting) != nil {
			t.Fatalf("%q gave a malformed table", data)
		}
		table := Table(data)
		if table.Validate(16) != nil {
			return
		}
		if copied := table.Without(); string(copied) != string(table) {
			t.Fatalf("%x became %x", data, copied)
		}
		if text, err := json.Marshal(table); err != nil {
			t.Fatalf("%x gave %q, %v", data, text, err)
		}
	})
}
