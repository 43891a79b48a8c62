package cli

import (
	"crypto/sha256"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestABrowseAsksForFewerMessagesWhereTheyAreLarge(t *testing.T) {
	n := rig.Start(t, 1).Nodes[0]
	ch := n.Channel()
	ch.Declare("mixed", nil)
	// The largest fills a page alone.
	large, largest := strings.Repeat("a", 1<<20), strings.Repeat("b", 16<<20)
	bodies := slices.Concat(numbers(0, 3), slices.Repeat([]string{large}, 17), []string{largest}, numbers(3, 3000))
	ch.Send("mixed", bodies...)

	var mu sync.Mutex
	var limits []string
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: n.HTTP})
	watched := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		limits = append(limits, r.FormValue("limit"))
		mu.Unlock()
		proxy.ServeHTTP(w, r)
	}))
	got, want := sha256.New(), sha256.New()
	browse := command(t, []string{"SLUICE_URL=" + watched.URL}, "browse", "mixed", "--bodies")
	browse.Stdout = got
	err := browse.Run()
	watched.Close()
	rig.Must(t, err)
	if _, _ = io.WriteString(want, strings.Join(bodies, "\n")+"\n"); !slices.Equal(got.Sum(nil), want.Sum(nil)) {
		t.Error("the bodies differ from those published")
	}
	if !slices.Contains(limits, "1") || limits[len(limits)-1] != "1000" {
		t.Errorf("it asked for %v messages", limits)
	}
}
