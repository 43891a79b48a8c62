package core

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestServeRefusesBadSettingsByName(t *testing.T) {
	for want, option := range map[string]rig.Option{
		"SLUICE_ADMIN_PASSWORD":       rig.Flags("--amqp-addr", "0.0.0.0:0"),
		"need SLUICE_CLUSTER_KEY":     rig.Flags("--bootstrap-expect", "3"),
		"at least 16 characters":      rig.Env("SLUICE_CLUSTER_KEY=short"),
		"max-message-size must be":    rig.Env("SLUICE_MAX_MESSAGE_SIZE=1GiB"),
		`did you mean "max-channels"`: rig.Flags("--config", writeFile(t, "max_chanels = 5")),
		"line 2":                      rig.Flags("--config", writeFile(t, "log-level = 'info'\nlog-format = json")),
	} {
		n := rig.New(t, 1, option).Nodes[0]
		if n.Start(); n.AwaitExit() == 0 || !strings.Contains(n.Log(), want) {
			t.Errorf("wanted a refusal that says %q, and got %q", want, n.Log())
		}
	}
}

func TestSettingsComeFromFlagsThenEnvironmentThenFile(t *testing.T) {
	config := writeFile(t, "\ufeffnode-id = 'from-file'\r\nmax_channels = 5\r\nmax-message-size = '1KiB'\r\n")
	n := rig.Start(t, 1, rig.Flags("--config", config), rig.Env("SLUICE_NODE_ID=from-environment", "SLUICE_MAX_CHANNELS=7")).Nodes[0]
	ch := n.Channel()
	var status struct{ Leader string }
	ch.Must(n.Get("/api/cluster", &status))
	if status.Leader != n.Name || ch.Conn.Config.ChannelMax != 7 || ch.Offer("", "q", amqp.Publishing{Body: make([]byte, 1025)}) {
		t.Fatalf("the node is %q with %d channels, or took a large message", status.Leader, ch.Conn.Config.ChannelMax)
	}
	output, err := n.Command().CombinedOutput()
	if err == nil || !strings.Contains(string(output), "locked by another process") {
		t.Fatalf("a second process gave %q, %v", output, err)
	}
}

func TestGuestIsOnlyForDevelopment(t *testing.T) {
	c := rig.Start(t, 3)
	n := c.Nodes[0]
	status := func(change func(*http.Request)) int {
		request, _ := http.NewRequest(http.MethodGet, "http://"+n.HTTP+"/debug/pprof/heap", nil)
		request.SetBasicAuth("guest", "guest")
		change(request)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		return response.StatusCode
	}
	for want, changes := range map[int][]func(*http.Request){
		http.StatusOK:           {func(r *http.Request) { r.Header.Set("Origin", "http://"+n.HTTP) }},
		http.StatusForbidden:    {func(r *http.Request) { r.Header.Set("Origin", "http://page.example") }},
		http.StatusUnauthorized: {func(r *http.Request) { r.Host = "page.example" }, func(r *http.Request) { r.Header.Del("Authorization") }},
	} {
		for _, change := range changes {
			if got := status(change); got != want {
				t.Errorf("got %d, not %d", got, want)
			}
		}
	}

	// One member with a password ends it everywhere, for open connections too.
	closed := n.Dial().NotifyClose(make(chan *amqp.Error, 1))
	other := c.Nodes[1]
	other.Stop()
	rig.Env("SLUICE_ADMIN_PASSWORD_FILE=" + writeFile(t, "s3cret word\r\n"))(other)
	other.Start()
	if err := rig.Receive(t, closed); err.Code != amqp.ConnectionForced {
		t.Fatalf("guest was closed with %v", err)
	}
	var refusal *amqp.Error
	if _, err := amqp.Dial(n.URL()); !errors.As(err, &refusal) || refusal.Code != amqp.AccessRefused {
		t.Fatalf("guest's login gave %v", err)
	}
	n.User, n.Password = "admin", "s3cret word"
	n.Channel().Declare("q", nil)
	if strings.Contains(other.Log(), "s3cret") {
		t.Fatal("the password is in the log")
	}
}

func TestANodeWithAnotherKeyIsKeptOut(t *testing.T) {
	c := rig.Start(t, 3)
	n := c.Others(c.Leader())[0]
	n.Stop()
	rig.Env("SLUICE_CLUSTER_KEY=not-the-key-of-this-cluster")(n)
	n.Start()
	n.AwaitLog("not serving as a voter")
	if n.Get("/readyz", nil) == nil {
		t.Fatal("it is ready")
	}
}

func TestFiveNodesOutliveTwo(t *testing.T) {
	c := rig.Start(t, 5)
	leader := c.Leader()
	others := c.Others(leader)
	ch := others[0].Channel()
	ch.Declare("q", nil)
	leader.Kill()
	others[1].Kill()
	ch.Send("q", "confirmed by three")
}

func TestSIGTERMClosesClientsCleanly(t *testing.T) {
	c := rig.Start(t, 3)
	leader := c.Leader()
	ch := leader.Channel()
	ch.Declare("q", nil)
	ch.Send("q", "held")
	rig.Receive(t, ch.Subscribe("q", 1, nil))
	closed := ch.Conn.NotifyClose(make(chan *amqp.Error, 1))
	leader.Stop()
	if err := rig.Receive(t, closed); err.Code != amqp.ConnectionForced || !strings.Contains(err.Reason, "shutting down") {
		t.Fatalf("closed with %v", err)
	}
	if q := c.Others(leader)[0].Queue("q"); q.MessagesReady != 1 {
		t.Fatalf("what its client held is not back: %+v", q)
	}
}

func TestOtherClients(t *testing.T) {
	c := rig.Start(t, 3)
	run := func(t *testing.T, want, program string, args ...string) {
		t.Helper()
		if output, err := exec.Command(program, args...).CombinedOutput(); err != nil || strings.TrimSpace(string(output)) != want {
			t.Fatalf("%s gave %q, %v", program, output, err)
		}
	}
	t.Run("amqp-tools", func(t *testing.T) {
		run(t, "tools", rig.Tool(t, "amqp-declare-queue"), "-u", c.Nodes[0].URL(), "-d", "-q", "tools")
		for _, body := range []string{"one", "two"} {
			run(t, "", "amqp-publish", "-u", c.Nodes[1].URL(), "-r", "tools", "-p", "-b", body)
		}
		run(t, "one", "amqp-get", "-u", c.Nodes[2].URL(), "-q", "tools")
		run(t, "two", "amqp-consume", "-u", c.Nodes[0].URL(), "-q", "tools", "-c", "1", "cat")
	})
	t.Run("pika", func(t *testing.T) {
		const program = `
import sys, pika
a, b = (pika.BlockingConnection(pika.URLParameters(url)).channel() for url in sys.argv[1:])
a.queue_declare("pika")
a.confirm_delivery()
a.basic_publish("", "pika", b"hello", pika.BasicProperties(headers={"n": 1}))
method, properties, body = next(b.consume("pika"))
b.basic_ack(method.delivery_tag)
print(body.decode(), properties.headers)`
		run(t, "hello {'n': 1}", rig.Tool(t, "/usr/bin/python3", "-c", "import pika"), "-c", program, c.Nodes[0].URL(), c.Nodes[1].URL())
	})
}
