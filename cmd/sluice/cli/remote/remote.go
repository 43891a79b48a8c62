// Package remote reaches a broker for the command line: it reads a list of URLs,
// logs in over HTTP or AMQP, and fails over from one URL to the next.
//
// No error that it returns holds a password.
package remote

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/transport/httpapi"
)

// Options say where a broker is, and who we are.
type Options struct {
	// URLs are separated by commas.
	URLs string
	// User and Password stand in for those that a URL leaves out.
	User, Password string
	// Vhost, unless empty, overrides an AMQP URL's.
	Vhost                     string
	CAFile, CertFile, KeyFile string
	// Timeout is how long one node may keep silent.
	Timeout time.Duration
}

// A Broker is the nodes of one cluster. It is safe for concurrent use.
type Broker struct {
	Vhost      string
	timeout    time.Duration
	web, amqp  rotation
	tls        *tls.Config
	httpClient *http.Client
}

// An endpoint prints without its login.
type endpoint struct {
	scheme, host, hostname, path string
	user, password               string
	// anonymous is set if no user was named, so that a certificate may name one.
	anonymous bool
}

func (e endpoint) String() string { return e.scheme + "://" + e.host + e.path }
func (e endpoint) secure() bool   { return strings.HasSuffix(e.scheme, "s") }
func (e endpoint) isAMQP() bool   { return strings.HasPrefix(e.scheme, "amqp") }

// A rotation keeps to the endpoint that last worked.
type rotation struct {
	endpoints []endpoint
	current   atomic.Int64
}

// unavailable marks a failure after which another node may be tried.
type unavailable struct{ error }

func (u unavailable) Unwrap() error { return u.error }

// try calls attempt on each endpoint in turn, until one is not unavailable.
func (r *rotation) try(attempt func(endpoint) error) error {
	var failures string
	first := int(r.current.Load())
	for i := range r.endpoints {
		at := (first + i) % len(r.endpoints)
		err := attempt(r.endpoints[at])
		if _, passOver := errors.AsType[unavailable](err); !passOver {
			r.current.Store(int64(at))
			return err
		}
		failures += fmt.Sprintf("\n  %s: %v", r.endpoints[at], err)
	}
	return unavailable{errors.New("no broker is available (--url or SLUICE_URL says where to find one):" + failures)}
}

// New checks the options. It sends nothing.
func New(o Options) (*Broker, error) {
	b := &Broker{Vhost: o.Vhost, timeout: o.Timeout}
	urls, err := parseURLs(o.URLs)
	if err != nil {
		return nil, err
	}
	var login *url.Userinfo
	for _, u := range urls {
		login = cmp.Or(u.User, login)
		password, given := login.Password()
		if !given {
			password = cmp.Or(o.Password, "guest")
		}
		user := cmp.Or(login.Username(), o.User)
		e := endpoint{scheme: u.Scheme, host: u.Host, hostname: u.Hostname(), user: cmp.Or(user, "guest"), password: password, anonymous: user == ""}
		if e.isAMQP() {
			e.host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), amqpPorts[u.Scheme]))
			b.Vhost = cmp.Or(b.Vhost, strings.TrimPrefix(u.Path, "/"))
			b.amqp.endpoints = append(b.amqp.endpoints, e)
		} else {
			e.path = strings.TrimSuffix(u.EscapedPath(), "/")
			b.web.endpoints = append(b.web.endpoints, e)
		}
	}
	b.Vhost = cmp.Or(b.Vhost, "/")
	if b.tls, err = o.tlsConfig(); err != nil {
		return nil, err
	}
	b.httpClient = &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: b.dialer().DialContext, TLSClientConfig: b.tls, DisableCompression: true,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return b, nil
}

var amqpPorts = map[string]string{"amqp": "5672", "amqps": "5671"}

// maxDialTime keeps a host that is switched off from holding up the next one.
const maxDialTime = 5 * time.Second

func (b *Broker) dialer() *net.Dialer { return &net.Dialer{Timeout: min(b.timeout, maxDialTime)} }

// parseURLs never quotes its input: a URL is most often malformed by a
// password that was not escaped.
func parseURLs(list string) (urls []*url.URL, err error) {
	for i, text := range strings.Split(list, ",") {
		if text = strings.TrimSpace(text); !strings.Contains(text, "://") && !strings.Contains(list, "@") {
			text = "http://" + text
		}
		u, err := url.Parse(text)
		if err != nil || u.Hostname() == "" || strings.ContainsAny(text, "?#") || strings.Contains(u.EscapedPath(), "@") {
			return nil, fmt.Errorf("URL %d is not of the form SCHEME://[USER[:PASSWORD]@]HOST[:PORT]; "+
				"percent-encode any of / ? # %% , in a password, or use SLUICE_PASSWORD", i+1)
		}
		if u.Scheme != "http" && u.Scheme != "https" && amqpPorts[u.Scheme] == "" {
			return nil, fmt.Errorf("URL %d must start with http://, https://, amqp:// or amqps://", i+1)
		}
		urls = append(urls, u)
	}
	return urls, nil
}

// OnLoopback reports whether every URL of a list is this machine's.
func OnLoopback(list string) bool {
	urls, err := parseURLs(list)
	return err == nil && !slices.ContainsFunc(urls, func(u *url.URL) bool { return !httpapi.Loopback(u.Host) })
}

func (o *Options) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if o.CAFile != "" {
		text, err := os.ReadFile(o.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca-file: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("ca-file: %s holds no PEM certificate", o.CAFile)
		}
	}
	if o.CertFile != "" || o.KeyFile != "" {
		certificate, err := tls.LoadX509KeyPair(o.CertFile, cmp.Or(o.KeyFile, o.CertFile))
		if err != nil {
			return nil, fmt.Errorf("cert-file and key-file: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
