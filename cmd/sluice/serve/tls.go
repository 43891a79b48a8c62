package serve

import (
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/transport"
)

// secureProtocols gives each client listener the name that it has with TLS.
var secureProtocols = map[string]string{"amqp": "amqp/ssl", "http": "https", "console": "console/ssl"}

// tlsSettings is how the client listeners are secured.
type tlsSettings struct {
	files     transport.TLSFiles
	listeners []string
	config    *tls.Config
}

func (t *tlsSettings) define(f *pflag.FlagSet) {
	f.StringVar(&t.files.Certificate, "tls-cert", "", "PEM `file` of the certificate chain, which turns TLS on; reloaded when it changes")
	f.StringVar(&t.files.Key, "tls-key", "", "PEM `file` of the certificate's private key")
	f.StringVar(&t.files.ClientCA, "tls-client-ca", "", "PEM `file` of the authorities whose certificates log clients in")
	f.BoolVar(&t.files.RequireClient, "tls-require-client-cert", false, "refuse clients that have no certificate from tls-client-ca")
	f.StringSliceVar(&t.listeners, "tls-listeners", nil, "the `listeners` that use TLS: amqp, http, console (default: all)")
}

func (s *settings) loadTLS() (err error) {
	t := &s.tls
	for _, name := range t.listeners {
		if secureProtocols[name] == "" {
			return fmt.Errorf("tls-listeners takes amqp, http and console, not %q", name)
		}
	}
	switch {
	case t.files == transport.TLSFiles{} && len(t.listeners) == 0:
		return nil
	case t.files.Certificate == "" || t.files.Key == "":
		return errors.New("TLS needs both tls-cert and tls-key")
	case t.files.RequireClient && t.files.ClientCA == "":
		return errors.New("tls-require-client-cert needs tls-client-ca")
	}
	if t.config, err = t.files.Config(ReadText, s.broker.Logger); err != nil {
		return fmt.Errorf("TLS: %w", err)
	}
	s.broker.CertificateExpiry = func() time.Time {
		current, _ := t.config.GetConfigForClient(nil) // it never fails
		return current.Certificates[0].Leaf.NotAfter
	}
	return nil
}
