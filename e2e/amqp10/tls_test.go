package amqp10

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// TestExternal has one self-signed certificate play the authority, the node and the user.
func TestExternal(t *testing.T) {
	public, private, keyErr := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "ann"}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, encodeErr := x509.MarshalPKCS8PrivateKey(private)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	file := filepath.Join(t.TempDir(), "ann.pem")
	if err := errors.Join(keyErr, certificateErr, encodeErr, os.WriteFile(file, both, 0o600)); err != nil {
		t.Fatal(err)
	}
	cluster := rig.Start(t, 3, rig.Admin("ann", "a password"),
		rig.Flags("--tls-cert", file, "--tls-key", file, "--tls-client-ca", file, "--tls-listeners", "amqp"))
	play(t, cluster, map[string]func(*scene){"a certificate logs in": func(s *scene) {
		options := &amqp.ConnOptions{SASLType: amqp.SASLTypeExternal(""), TLSConfig: &tls.Config{RootCAs: x509.NewCertPool()}}
		options.TLSConfig.RootCAs.AppendCertsFromPEM(both)
		url := "amqps://" + s.Nodes[1].AMQP
		if _, err := amqp.Dial(s.ctx, url, options); err == nil {
			s.Fatal("EXTERNAL let in a client without a certificate")
		}
		options.TLSConfig.Certificates = []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}
		s.put(s.dialURL(url, options).sender(s.name, nil), &amqp.Message{Value: "signed", Properties: &amqp.MessageProperties{UserID: []byte("ann")}})
		s.holds(s.name, 1, 0)
	}})
}
