package queue

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/queue/field"
)

func wordsMatch(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return wordsMatch(pattern[1:], key) || len(key) > 0 && wordsMatch(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && wordsMatch(pattern[1:], key[1:])
}

func TestTopicRouterAgreesWithTheDefinition(t *testing.T) {
	keys := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "", "*", "#", "fifteen-letters", "fifteen-letters+"}), 0, 5), func(words []string) string {
		return strings.Join(words, ".")
	})
	rapid.Check(t, func(t *rapid.T) {
		router := &topicRouter{}
		var bindings []*Binding
		for i := range 30 {
			bindings = append(bindings, &Binding{Destination: fmt.Sprint(i), Key: keys.Draw(t, "pattern")})
			if router.Add(bindings[len(bindings)-1]); i%3 == 2 {
				router.Remove(bindings[0])
				bindings = bindings[1:]
			}
			key := keys.Draw(t, "key")
			want := slices.DeleteFunc(slices.Clone(bindings), func(b *Binding) bool { return !wordsMatch(topicWords(b.Key), topicWords(key)) })
			got := router.Match(nil, []byte(key), nil)
			slices.SortFunc(want, (*Binding).Compare)
			if slices.SortFunc(got, (*Binding).Compare); !slices.Equal(got, want) {
				t.Fatalf("%q matched %d bindings, not %d", key, len(got), len(want))
			}
		}
	})
}

// Backtracking would not finish this.
func TestTopicRouterSurvivesManyWildcards(t *testing.T) {
	router := &topicRouter{}
	router.Add(&Binding{Key: strings.Repeat("#.a.", 60) + "b"})
	if found := router.Match(nil, []byte(strings.Repeat("a.", 120)+"c"), nil); len(found) != 0 {
		t.Fatal("it matched")
	}
}

func TestHeadersMatch(t *testing.T) {
	table := func(text string) (table field.Table) {
		if err := table.UnmarshalJSON([]byte(text)); err != nil {
			t.Fatal(err)
		}
		return table
	}
	headers := table(`{"a": 1, "b": "two", "x-c": true}`)
	for binding, want := range map[string]bool{
		`{}`: true, `{"x-match": "any"}`: false, `{"a": 1.0, "b": "two"}`: true, `{"a": 1, "b": "three"}`: false,
		`{"x-match": "any", "a": 2, "b": "two"}`: true, `{"b": null}`: true, `{"z": null}`: false,
		`{"x-c": false}`: true, `{"x-match": "all-with-x", "x-c": false}`: false, `{"x-match": "any-with-x", "x-c": true}`: true,
	} {
		if got := headersMatch(table(binding), headers); got != want {
			t.Errorf("%s gave %v", binding, got)
		}
	}
}

func TestConsistentHashMovesOnlyTheNewQueuesShare(t *testing.T) {
	router := &hashRouter{property: PropertyCount}
	place := func() (places []string) {
		for key := range 4000 {
			places = append(places, router.Match(nil, fmt.Append(nil, key), nil)[0].Destination)
		}
		return places
	}
	router.Add(&Binding{Destination: "a", Key: "1"})
	router.Add(&Binding{Destination: "b", Key: "1"})
	before := place()
	router.Add(&Binding{Destination: "c", Key: "2"})
	moved := 0
	for key, after := range place() {
		if after == "c" {
			moved++
		} else if after != before[key] {
			t.Fatalf("key %d moved from %s to %s", key, before[key], after)
		}
	}
	if moved < 1700 || moved > 2300 {
		t.Fatalf("a queue with half the weight took %d of 4000 keys", moved)
	}
}

func TestConsistentHashAgreesWithTheDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		router := &hashRouter{property: PropertyCount}
		var bindings []*Binding
		for step := range 30 {
			b := &Binding{Destination: fmt.Sprint(rapid.IntRange(0, 4).Draw(t, "queue")), Key: rapid.SampledFrom([]string{"1", "2", "40"}).Draw(t, "weight")}
			if i := slices.IndexFunc(bindings, func(other *Binding) bool { return other.Compare(b) == 0 }); i >= 0 {
				router.Remove(bindings[i])
				bindings = slices.Delete(bindings, i, i+1)
			} else {
				router.Add(b)
				bindings = append(bindings, b)
			}
			key := fmt.Append(nil, step)
			hash, nearest := Hash(key), point{}
			var want []*Binding
			for _, b := range bindings {
				seed := Hash([]byte(b.Destination))
				for i := range uint64(pointCount(b)) {
					if p := (point{mix(seed+i) - hash, b}); want == nil || p.compare(nearest) < 0 {
						nearest, want = p, []*Binding{b}
					}
				}
			}
			if got := router.Match(nil, key, nil); !slices.Equal(got, want) {
				t.Fatalf("key %s goes to %v, not %v", key, got, want)
			}
		}
	})
}
