package cli

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestTLS(t *testing.T) {
	// One self-signed certificate is the authority, the node's and joe's.
	dir := t.TempDir()
	cert, key := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	if output, err := exec.Command(rig.Tool(t, "openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=joe",
		"-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	n := rig.New(t, 1, rig.Admin("joe", "a password"), rig.Flags("--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert)).Nodes[0]
	n.Start()
	n.AwaitLog("started")
	env := []string{"SLUICE_URL=https://joe@" + n.HTTP, "SLUICE_PASSWORD=a password", "SLUICE_CA_FILE=" + cert}
	rig.Eventually(t, "the node", func() error {
		return exec.Command(rig.Binary(t), "health", "--url", "https://"+n.HTTP, "--ca-file", cert).Run()
	})
	run(t, env, "queue", "declare", "q")
	run(t, env, "publish", "q", "secret")

	distrustful := start(t, env[:2], "queue", "purge", "q")
	distrustful.finish(1)
	if said := distrustful.stderr(); !strings.Contains(said, "certificate") || strings.Contains(said, "may or may not") {
		t.Errorf("without the authority: %s", said)
	}
	if got := run(t, nil, "consume", "q", "--count", "1", "--url", "amqps://"+n.AMQP, "--ca-file", cert, "--cert-file", cert, "--key-file", key); got != "secret" {
		t.Errorf("logged in by certificate, got %q", got)
	}
}
