package messagejson

import (
	"encoding/json"
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/sluicemq/sluice/queue/field"
)

func sameJSON(t *testing.T, got, want []byte) {
	t.Helper()
	var ours, theirs any
	if err := json.Unmarshal(got, &ours); err != nil || !utf8.Valid(got) || json.Unmarshal(want, &theirs) != nil || !reflect.DeepEqual(ours, theirs) {
		t.Fatalf("got %s (%v), want %s", got, err, want)
	}
}

func TestEveryByteIsEscapedInEveryPlace(t *testing.T) {
	for c := range 256 {
		for place := range 17 {
			text := []byte("0123456789abcdefgé")
			text[place] = byte(c)
			want, _ := json.Marshal(string(text))
			sameJSON(t, appendString(nil, text), want)
		}
	}
}

func FuzzAppendTable(f *testing.F) {
	inner := field.Table{}.Append("\xff\"", field.Array(field.Bool(true), field.Float(0.5))).Append("n", field.Timestamp(7))
	f.Add([]byte(field.Table{}.Append("a", field.String("x\n\xfe")).Append("t", field.Nested(inner))))
	f.Add([]byte(field.Table{}.Append("twice", field.Int(1)).Append("twice", field.Int(2))))
	f.Fuzz(func(t *testing.T, data []byte) {
		table := field.Table(data)
		if table.Validate(32) != nil {
			return
		}
		for key := range table.All() {
			if !utf8.Valid(key) {
				return // two such keys can read alike, and then their order decides
			}
		}
		want, _ := table.MarshalJSON()
		sameJSON(t, appendTable(nil, table), want)
	})
}
