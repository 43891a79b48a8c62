package planted

import "testing"

// The suite's own test finds this too, but only after minutes of clusters.
func TestEveryBugStillFitsTheSource(t *testing.T) {
	for _, bug := range Names() {
		if sources, err := editedSources(t.Context(), bug); len(sources) == 0 {
			t.Errorf("%s changes nothing: %v", bug, err)
		}
	}
}
