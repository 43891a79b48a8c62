package transport

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
)

// TLSFiles names the PEM files of a TLS listener.
type TLSFiles struct {
	Certificate, Key string
	// ClientCA, unless empty, holds the authorities whose certificates identify clients.
	ClientCA string
	// RequireClient refuses a client that has no such certificate.
	RequireClient bool
}

// certificates follows the files. It reads them for each handshake, which costs
// little beside that, and needs neither a signal nor a watch that a swapped
// symbolic link would escape.
type certificates struct {
	TLSFiles
	read func(path string) ([]byte, error)
	log  *slog.Logger

	mu       sync.Mutex
	contents [][]byte
	config   *tls.Config
}

// Config returns a configuration under which each handshake uses the files as
// they are then, or else as they were when they last made sense.
func (f TLSFiles) Config(read func(path string) ([]byte, error), log *slog.Logger) (*tls.Config, error) {
	c := &certificates{TLSFiles: f, read: read, log: log}
	if _, err := c.refresh(); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: c.current}, nil
}

func (c *certificates) current(*tls.ClientHelloInfo) (*tls.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if changed, err := c.refresh(); changed && err != nil {
		c.log.Warn("keeping the earlier TLS certificate", "error", err)
	} else if changed {
		c.log.Info("reloaded the TLS certificate", "expires", c.config.Certificates[0].Leaf.NotAfter)
	}
	return c.config, nil
}

func (c *certificates) refresh() (changed bool, err error) {
	var contents [][]byte
	for _, path := range []string{c.Certificate, c.Key, c.ClientCA} {
		if path != "" {
			content, readErr := c.read(path)
			contents, err = append(contents, content), errors.Join(err, readErr)
		}
	}
	if slices.EqualFunc(contents, c.contents, bytes.Equal) {
		return false, nil
	}
	if c.contents = contents; err != nil {
		return true, err
	}
	pair, err := tls.X509KeyPair(contents[0], contents[1])
	if err != nil {
		return true, fmt.Errorf("%s and %s are not a certificate and its key: %w", c.Certificate, c.Key, err)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}}
	if c.ClientCA != "" {
		config.ClientCAs, config.ClientAuth = x509.NewCertPool(), tls.VerifyClientCertIfGiven
		if !config.ClientCAs.AppendCertsFromPEM(contents[2]) {
			return true, fmt.Errorf("%s holds no PEM certificate", c.ClientCA)
		}
		if c.RequireClient {
			config.ClientAuth = tls.RequireAndVerifyClientCert
		}
	}
	c.config = config
	return true, nil
}
