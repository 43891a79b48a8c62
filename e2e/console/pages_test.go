package console

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/chromedp"

	"github.com/sluicemq/sluice/jepsen/rig"
	"github.com/sluicemq/sluice/transport/httpapi"
)

// countChallenges counts the times that the browser would show its own login dialog.
func (b *tab) countChallenges() (challenges *atomic.Int64, stop func()) {
	challenges = new(atomic.Int64)
	paused, challenged := chromedp.Events(b.ctx, fetch.RequestPaused), chromedp.Events(b.ctx, fetch.AuthRequired)
	go func() {
		for event, err := range paused {
			if err == nil {
				_, _ = chromedp.Call(b.ctx, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: event.RequestID})
			}
		}
	}()
	go func() {
		for event, err := range challenged {
			if err == nil {
				challenges.Add(1)
				_, _ = chromedp.Call(b.ctx, fetch.ContinueWithAuth, fetch.ContinueWithAuthParams{
					RequestID: event.RequestID, AuthChallengeResponse: &fetch.AuthChallengeResponse{Response: "CancelAuth"},
				})
			}
		}
	}()
	if _, err := chromedp.Call(b.ctx, fetch.Enable, fetch.EnableParams{HandleAuthRequests: new(true)}); err != nil {
		b.t.Fatal(err)
	}
	return challenges, func() { _, _ = chromedp.Call(b.ctx, fetch.Disable, struct{}{}) }
}

func TestPages(t *testing.T) {
	n := rig.Start(t, 1, rig.Flags("--election-timeout", "1s")).Nodes[0]
	b, ch := newTab(t, n), n.Channel()

	b.run(t, "login", func(t *testing.T) {
		challenges, stop := b.countChallenges()
		b.logIn("guest", "wrong")
		b.sees("[role=alert]", "password is wrong")
		if challenges.Load() != 0 {
			t.Error("a wrong password brought up the browser's own dialog")
		}
		if evaluate[int](b, `fetch('api/whoami').then(r => r.status)`); challenges.Load() != 1 {
			t.Error("a plain fetch should have, so the check above shows nothing")
		}
		stop()
		b.do(chromedp.Navigate("http://" + strings.Replace(n.HTTP, "127.0.0.1", "rebound.test", 1)))
		b.logIn("guest", "guest")
		b.sees("[role=alert]", "only at a loopback address")
		b.do(chromedp.Navigate("http://" + n.HTTP))
		b.enter()
		policy := evaluate[string](b, `fetch('.').then(r => r.headers.get('Content-Security-Policy'))`)
		if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("the policy is %q", policy)
		}
	})

	b.run(t, "queues", func(t *testing.T) {
		b.press("2")
		b.sees("main", "No queues yet")
		ch.DeclareMany(120)
		ch.Send("q-000077", "a")
		b.sees(".pager", "1–50 of 120")
		b.press("]")
		b.sees(".pager", "51–100 of 120")
		b.click("thead", "Ready")
		b.reads("tbody tr:first-child a", "q-000077")
		b.press("/0119")
		b.reads("tbody a", "q-000119")
		b.click(".heading", "New queue")
		b.submit("Declare", "name", "made", "args", `{"x-max-length": 5}`)
		b.sees("[data-stat=Full]", "keeps the last 5 messages")
	})

	b.run(t, "exchanges", func(t *testing.T) {
		b.open("exchanges")
		b.click("table", "amq.topic")
		b.click(".heading", "Bind")
		b.submit("Bind", "destination", "made", "key", "a.#")
		b.sees("table", "a.#")
		b.click(".heading", "Publish")
		b.submit("Publish", "key", "b")
		b.sees("dialog [role=alert]", "routed to no queue")
		b.submit("Publish", "key", "a.b", "payload", "hello")
		b.reads("dialog", "")
		b.click("table", "made")
		b.reads(".body", "hello")
		b.click("table", "Unbind")
		b.submit("Unbind")
		b.reads("table a", "(default)")
	})

	b.run(t, "looking writes nothing to the log", func(t *testing.T) {
		applied := func() uint64 {
			var cluster httpapi.ClusterJSON
			ch.Must(n.Get("/api/cluster", &cluster))
			return cluster.Nodes[0].AppliedIndex
		}
		before := applied()
		for page, text := range map[string]string{
			"cluster": "seen from n1", "queues": "q-000001", "exchanges": "amq.topic", "exchange?name=amq.topic": "No bindings",
			"connections": "AMQP 0-9-1", "users": "No users yet", "queue?name=made": "hello",
		} {
			b.open(page)
			b.sees("main", text)
		}
		if after := applied(); after != before {
			t.Errorf("the log went from %d to %d", before, after)
		}
	})

	b.run(t, "connections", func(t *testing.T) {
		b.open("connections")
		b.click("table", "Close")
		b.submit("Close connection")
		b.sees("main", "No connections yet")
	})

	b.run(t, "users", func(t *testing.T) {
		b.open("users")
		b.click(".heading", "New user")
		b.submit("Save", "name", "zoë", "password", "pâss:word")
		b.click("table", "Edit")
		b.submit("Save", "tags", "management")
		b.sees("table", "management")
		b.click("table", "Grant")
		b.submit("Grant", "read", "^made$")
		b.sees("table", "^made$")
		b.click(".bar", "Log out")
		b.logIn("zoë", "pâss:word")
		b.sees("main [role=alert]", "administrator")
		b.openQueue("q-000077")
		b.sees("#messages [role=alert]", "read access")
		if err := n.Do(http.MethodDelete, "/api/users/zo%C3%AB", nil, nil); err != nil {
			t.Fatal(err)
		}
		b.sees(".login", "no longer accepted")
	})
}

func TestNodesGoAway(t *testing.T) {
	c := rig.Start(t, 3)
	leader := c.Leader()
	here, other := c.Others(leader)[0], c.Others(leader)[1]
	ch := here.Channel()
	ch.Declare("jobs", nil)
	ch.Send("jobs", "kept")
	b := newTab(t, here).enter()
	b.reads("#health", "Healthy")
	b.sees(".legend", "Ready1")
	leader.Kill()
	b.reads("#health", "2 of 3 nodes")
	b.sees("#members", leader.Name+"Unreachable")
	b.sees("#members", "Leader")
	other.Kill()
	b.sees("#banner", "no leader")
	b.openQueue("jobs")
	b.reads(".body", "kept")
	here.Kill()
	b.sees("#banner", "not answering")
	c.StartAll()
	b.reads("#health", "Healthy")
	b.reads("#banner", "")
}
