package field

import (
	"math"
	"testing"
)

func TestTablesHashAlikeIfTheyAreEqual(t *testing.T) {
	pair := func(a, b string) Table { return Table{}.Append(a, String(a)).Append(b, String(b)) }
	values := []Value{
		Int(7), Float(7), {KindUint8, []byte{7}}, Int(0), Float(math.Copysign(0, -1)), Float(math.NaN()), String("7"), {KindBytes, []byte("7")},
		Nested(pair("a", "b")), Nested(pair("b", "a")), Nested(pair("a", "b").Append("a", Int(1))), Nested(pair("a", "c")),
		Array(Int(1), Int(2)), Array(Float(1), Float(2)), Array(Int(2), Int(1)), Bool(true),
	}
	for _, v := range values {
		for _, w := range values {
			a, b := Table{}.Append("k", v).Append("l", Int(1)), Table{}.Append("l", Int(1)).Append("k", w)
			if a.Equal(b) != (a.Hash() == b.Hash()) {
				t.Errorf("%s and %s: equal is %v, and the hashes disagree", v, w, a.Equal(b))
			}
		}
	}
}
