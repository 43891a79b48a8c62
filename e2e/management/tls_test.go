package management

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// issue returns a certificate for loopback that lasts two days. Without an issuer it is an authority.
func issue(name string, issuer *tls.Certificate) *tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(48 * time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: issuer == nil, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey))
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
}

func writePEM(path, kind string, der []byte) {
	check(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
}

func TestTLS(t *testing.T) {
	t.Parallel()
	dir, authority := t.TempDir(), issue("authority", nil)
	certPath, keyPath, caPath := filepath.Join(dir, "cert"), filepath.Join(dir, "key"), filepath.Join(dir, "ca")
	writeKey := func(c *tls.Certificate) {
		writePEM(keyPath, "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(c.PrivateKey)))
	}
	server := issue("first", authority)
	writePEM(caPath, "CERTIFICATE", authority.Leaf.Raw)
	writePEM(certPath, "CERTIFICATE", server.Leaf.Raw)
	writeKey(server)
	n := rig.New(t, 1, rig.Flags("--tls-cert", certPath, "--tls-key", keyPath, "--tls-client-ca", caPath)).Nodes[0]
	console := n.Spare[0]
	n.Flags = append(n.Flags, "--console-addr", console)
	n.Start()

	as := func(client *tls.Certificate) *tls.Config {
		config := &tls.Config{RootCAs: x509.NewCertPool()}
		config.RootCAs.AddCert(authority.Leaf)
		if client != nil {
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return client, nil }
		}
		return config
	}
	// Without a certificate it logs in as guest. It returns the status and the body, or the error.
	https := func(client *tls.Certificate, method, path, body string) string {
		r := must(http.NewRequest(method, "https://"+n.HTTP+path, strings.NewReader(body)))
		if client == nil {
			r.SetBasicAuth("guest", "guest")
		}
		response, err := (&http.Transport{TLSClientConfig: as(client), DisableKeepAlives: true}).RoundTrip(r)
		if err != nil {
			return err.Error()
		}
		defer func() { _ = response.Body.Close() }()
		return fmt.Sprint(response.StatusCode, " ", string(must(io.ReadAll(response.Body))))
	}
	has := func(t *testing.T, text, part string) {
		t.Helper()
		if !strings.Contains(text, part) {
			t.Fatalf("no %s in %s", part, text)
		}
	}
	external := func(client *tls.Certificate) (*amqp.Connection, error) {
		return amqp.DialTLS_ExternalAuth("amqps://"+n.AMQP, as(client))
	}
	rig.Eventually(t, "the node", func() error {
		if answer := https(nil, "GET", "/readyz", ""); !strings.HasPrefix(answer, "200") {
			return fmt.Errorf("%s", answer)
		}
		return nil
	})
	app := issue("app", authority)

	run(t, "every listener", func(t *testing.T) {
		for _, protocol := range []string{"amqp/ssl", "https", "console/ssl"} {
			has(t, https(nil, "GET", "/api/overview", ""), `"protocol":"`+protocol+`"`)
		}
		check(must(amqp.DialTLS("amqps://guest:guest@"+n.AMQP, as(nil))).Close())
		_, err := amqp.Dial(n.URL())
		equal(t, err != nil, true)
		line := must(tls.Dial("tcp", console, as(nil)))
		defer func() { _ = line.Close() }()
		must(fmt.Fprintln(line, "connect guest guest"))
		has(t, must(bufio.NewReader(line).ReadString('\n')), `"user":"guest"`)
		has(t, https(nil, "GET", "/api/health/checks/certificate-expiration/1/days", ""), "200")
		has(t, https(nil, "GET", "/api/health/checks/certificate-expiration/1/weeks", ""), "503")
	})
	run(t, "a certificate logs in", func(t *testing.T) {
		has(t, https(nil, "PUT", "/api/users/app", `{"tags":"management"}`), "201")
		has(t, https(nil, "PUT", "/api/permissions/%2F/app", everything), "201")
		conn := must(external(app))
		defer func() { _ = conn.Close() }()
		has(t, https(app, "GET", "/api/connections", ""), `"auth_mechanism":"EXTERNAL"`)
		for _, refused := range []*tls.Certificate{nil, issue("unknown", authority), issue("guest", authority), issue("app", issue("another authority", nil))} {
			if _, err := external(refused); err == nil || refused != nil && strings.HasPrefix(https(refused, "GET", "/api/whoami", ""), "200") {
				t.Fatalf("logged in with %+v", refused)
			}
		}
	})
	run(t, "reload", func(t *testing.T) {
		served := func() string {
			conn := must(tls.Dial("tcp", n.AMQP, as(nil)))
			defer func() { _ = conn.Close() }()
			return conn.ConnectionState().PeerCertificates[0].Subject.CommonName
		}
		open, renewed := must(external(app)), issue("second", authority)
		writePEM(certPath, "CERTIFICATE", renewed.Leaf.Raw)
		equal(t, served(), "first") // its key is still to come
		writeKey(renewed)
		equal(t, served(), "second")
		must(open.Channel())
		check(open.Close())
	})
	run(t, "a certificate is required, on one listener", func(t *testing.T) {
		n.Stop()
		n.Flags = append(n.Flags, "--tls-require-client-cert", "--tls-listeners", "amqp")
		n.Start()
		n.AwaitReady()
		_, err := amqp.DialTLS("amqps://guest:guest@"+n.AMQP, as(nil))
		equal(t, err != nil, true)
		check(must(external(app)).Close())
	})
	run(t, "a wrong key stops the start", func(t *testing.T) {
		n.Stop()
		writeKey(app)
		n.Start()
		equal(t, n.AwaitExit(), 1)
		n.AwaitLog("are not a certificate and its key")
	})
}
