package remote

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestLogins(t *testing.T) {
	for urls, want := range map[string]string{
		"a:1":                             "http://a:1 guest:secret /",
		"https://u:p%2F@a/x/, https://b":  "https://a/x u:p/ https://b u:p/ /",
		"amqps://u@[::1]/%2F,amqp://v:@b": "amqps://[::1]:5671 u:secret amqp://b:5672 v: /",
		"amqp://a/shop":                   "amqp://a:5672 guest:secret shop",
	} {
		b, err := New(Options{URLs: urls, Password: "secret"})
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, e := range append(b.web.endpoints, b.amqp.endpoints...) {
			got += fmt.Sprintf("%s %s:%s ", e, e.user, e.password)
		}
		if got += b.Vhost; got != want {
			t.Errorf("%s gives %q, not %q", urls, got, want)
		}
	}
	if !OnLoopback("localhost:1,amqp://[::1]") || OnLoopback("localhost:1,amqp://a") {
		t.Error("OnLoopback is wrong")
	}
}

// However a password is spelled, no part of it may become something that is printed.
func FuzzPasswordsStayOutOfSight(f *testing.F) {
	for _, seed := range []string{"", "/", "1/", "1,", "?", "#", "%", "@", " ", ":", "1,http://"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, inside string) {
		if strings.Contains(inside, "@") && strings.Contains(inside, ",") || strings.Contains(inside, "://") {
			return // that is a list of two
		}
		b, err := New(Options{URLs: "http://user:" + inside + "hunter2@host"})
		printed := fmt.Sprint(err)
		if err == nil {
			printed = fmt.Sprint(b.web.endpoints, b.amqp.endpoints, b.Vhost)
		}
		if strings.Contains(printed, "hunter2") {
			t.Fatal(printed)
		}
	})
}

func TestOnlyWhatIsHarmlessTwiceIsRepeated(t *testing.T) {
	var served atomic.Int64
	good := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		served.Add(1)
		_, _ = io.WriteString(w, "whole")
	}))
	defer good.Close()
	for name, fail := range map[string]http.HandlerFunc{
		"hangs up":        func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"has no majority": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"breaks off": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "5")
			_, _ = io.WriteString(w, "wh")
		},
	} {
		bad := httptest.NewServer(fail)
		for _, request := range []Request{{Method: http.MethodGet}, {Method: http.MethodPost, Repeatable: true}, {Method: http.MethodDelete}} {
			b, _ := New(Options{URLs: bad.URL + "," + good.URL, Timeout: time.Minute})
			served.Store(0)
			body, err := b.Do(t.Context(), request)
			if request.Method != http.MethodDelete && (err != nil || string(body) != "whole") {
				t.Errorf("%s to a node that %s: %q, %v", request.Method, name, body, err)
			} else if request.Method == http.MethodDelete && (served.Load() > 0 || !strings.Contains(fmt.Sprint(err), "may or may not")) {
				t.Errorf("DELETE to a node that %s: repeated %d times, %v", name, served.Load(), err)
			}
		}
		bad.Close()
	}
}

func TestASilentNodeIsGivenUp(t *testing.T) {
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer silent.Close()
	b, _ := New(Options{URLs: silent.URL, Timeout: 50 * time.Millisecond})
	if _, err := b.Do(t.Context(), Request{Method: http.MethodGet}); err == nil || !Transient(err) {
		t.Errorf("got %v", err)
	}
}
