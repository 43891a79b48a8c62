// Package console tests the web console in headless Chromium, against real processes.
package console

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A tab is a page in a browser of its own. Anything that the page writes to its
// console fails the test, except the browser's note of a refused request.
type tab struct {
	t    testing.TB
	ctx  context.Context
	node *rig.Node

	mu       sync.Mutex
	problems []string
}

func newTab(t testing.TB, n *rig.Node) *tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(rig.Tool(t, "chromium")), chromedp.DisableGPU, chromedp.WindowSize(1440, 1000),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := &tab{t: t, ctx: ctx, node: n}
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.Source != "recommendation" && (m.Source != "network" || !strings.Contains(m.URL, "/api/")) {
				b.mu.Lock()
				b.problems = append(b.problems, fmt.Sprintf("%s (%s:%d)", m, m.URL, m.Line+1))
				b.mu.Unlock()
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		listening.Wait()
		for _, problem := range b.problems {
			t.Errorf("the browser's console says: %s", problem)
		}
	})
	b.do(chromedp.Navigate("http://" + n.HTTP))
	return b
}

// run runs a subtest in the same tab.
func (b *tab) run(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(sub *testing.T) {
		b.t = sub
		defer func() { b.t = t }()
		test(sub)
	})
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func evaluate[T any](b *tab, script string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise, func(p *runtime.EvaluateParams) { p.UserGesture = new(true) }))
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return value
}

// text returns the text of the visible elements that a selector finds, joined by "|".
func (b *tab) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.textContent).join('|')`, selector))
}

func (b *tab) await(selector, want string, holds func(got, want string) bool) {
	b.t.Helper()
	rig.Eventually(b.t, selector, func() error {
		if got := b.text(selector); !holds(got, want) {
			return fmt.Errorf("it says %.300q, and not %.300q; the alerts say %q", got, want, b.text("[role=alert]"))
		}
		return nil
	})
}

// sees waits until the elements' text holds want.
func (b *tab) sees(selector, want string) {
	b.t.Helper()
	b.await(selector, want, strings.Contains)
}

// reads waits until the elements' text is exactly want.
func (b *tab) reads(selector, want string) {
	b.t.Helper()
	b.await(selector, want, func(got, want string) bool { return got == want })
}

// click clicks the first button or link within a scope that has the label, once there is one.
func (b *tab) click(scope, label string) {
	b.t.Helper()
	rig.Eventually(b.t, label, func() error {
		if !evaluate[bool](b, fmt.Sprintf(`{
			const e = [...document.querySelectorAll(%q)].find(e => (e.textContent === %q || e.ariaLabel === %[2]q) && !e.disabled && e.checkVisibility());
			e?.click();
			Boolean(e);
		}`, scope+" :is(button, a)", label)) {
			return fmt.Errorf("%s has no such button", scope)
		}
		return nil
	})
}

// fill types text into a field, in place of what it held.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.do(chromedp.WaitVisible(chromedp.CSS(selector)))
	evaluate[bool](b, fmt.Sprintf(`{ const e = document.querySelector(%q); e.focus(); e.select(); document.execCommand('insertText', false, %q) }`, selector, text))
}

const enter = "\r"

// press sends each key with its text, as a keyboard does. KeyEvent sends the
// text apart, so that it is typed even when the page has taken the key.
func (b *tab) press(keys string) {
	b.t.Helper()
	for key := range strings.SplitSeq(keys, "") {
		if key == enter {
			b.do(chromedp.KeyEvent(enter))
		} else if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: key, Text: key}); err != nil {
			b.t.Fatal(err)
		}
	}
}

// submit fills the open dialog's fields, given as names and values, and sends it.
func (b *tab) submit(verb string, fields ...string) {
	b.t.Helper()
	for i := 0; i < len(fields); i += 2 {
		b.fill("dialog [name="+fields[i]+"]", fields[i+1])
	}
	b.click("dialog", verb)
}

func (b *tab) logIn(user, password string) {
	b.t.Helper()
	b.fill("[name=user]", user)
	b.fill("[name=password]", password)
	b.press(enter)
}

func (b *tab) enter() *tab {
	b.t.Helper()
	b.logIn(b.node.User, b.node.Password)
	b.reads(".who", b.node.User)
	return b
}

// open goes to a page, and returns once the one before has gone.
func (b *tab) open(page string) {
	b.t.Helper()
	evaluate[bool](b, fmt.Sprintf(`new Promise(done => {
		if (location.hash === %q) return done(true);
		addEventListener('hashchange', () => done(true), {once: true});
		location.hash = %[1]q;
	})`, "#/"+page))
}

func (b *tab) openQueue(name string) {
	b.t.Helper()
	b.open("queue?" + url.Values{"vhost": {"/"}, "name": {name}}.Encode())
}

func (b *tab) filter(selector string) {
	b.t.Helper()
	b.fill("#messages [name=selector]", selector)
	b.press(enter)
}

// shows waits for a page of messages that runs from first to last.
func (b *tab) shows(first, last string) {
	b.t.Helper()
	b.await(".row .position", first+"…"+last, func(got, _ string) bool {
		return strings.HasPrefix(got+"|", first+"|") && strings.HasSuffix("|"+got, "|"+last)
	})
}
