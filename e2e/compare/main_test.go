// Package compare times each feature through each interface, with stock
// clients, in a way that any broker with RabbitMQ's interfaces can be timed too.
// Every queue that can be is declared as a quorum queue, and every message is durable.
//
// It starts three Sluice nodes, unless these name another cluster. Each is a
// list of three URLs with credentials, separated by commas:
//
//	SLUICE_BENCH_URLS       AMQP 0-9-1 and 1.0
//	SLUICE_BENCH_TLS_URLS   the same over TLS; the certificate is not verified
//	SLUICE_BENCH_HTTP_URLS  the management API
//
// The first node leads: Sluice's leader is put first, and RabbitMQ gives a
// queue's leadership to the node on which it is declared.
package compare

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// The places of nodes in a list of URLs.
const (
	leader = iota
	follower
	otherFollower
)

var anyCertificate = &tls.Config{InsecureSkipVerify: true}

// nodes returns the URLs of the cluster under test, for amqp, amqps or http.
func nodes(b *testing.B, scheme string) (urls []string) {
	variables := map[string]string{"amqp": "SLUICE_BENCH_URLS", "amqps": "SLUICE_BENCH_TLS_URLS", "http": "SLUICE_BENCH_HTTP_URLS"}
	for _, variable := range variables {
		if os.Getenv(variable) != "" {
			if urls = strings.Split(os.Getenv(variables[scheme]), ","); len(urls) != 3 {
				b.Skipf("%s does not name three nodes", variables[scheme])
			}
			return urls
		}
	}
	cluster, web := rig.New(b, 3), "http"
	if scheme == "amqps" {
		secure(b, cluster)
		web = "https"
	}
	at := func(n *rig.Node, scheme, address string) string {
		return (&url.URL{Scheme: scheme, User: url.UserPassword(n.User, n.Password), Host: address}).String()
	}
	for _, n := range cluster.Nodes {
		n.Start()
	}
	var status struct{ Leader string }
	for _, n := range cluster.Nodes {
		api := api(at(n, web, n.HTTP))
		rig.Eventually(b, n.Name+" to be ready", func() error { return api.call("GET", "/readyz", "", nil) })
		rig.Must(b, api.call("GET", "/api/cluster", "", &status))
	}
	for _, n := range cluster.Nodes {
		address, place := n.AMQP, len(urls)
		if scheme == "http" {
			address = n.HTTP
		}
		if n.Name == status.Leader {
			place = leader
		}
		urls = slices.Insert(urls, place, at(n, scheme, address))
	}
	return urls
}

// secure gives the nodes the standard library's test certificate, whose key is RSA of 2,048 bits.
func secure(b *testing.B, cluster *rig.Cluster) {
	server := httptest.NewTLSServer(nil)
	server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	rig.Must(b, err)
	for flag, block := range map[string]*pem.Block{
		"--tls-cert": {Type: "CERTIFICATE", Bytes: server.Certificate().Raw},
		"--tls-key":  {Type: "PRIVATE KEY", Bytes: key},
	} {
		path := filepath.Join(b.TempDir(), "pem")
		rig.Must(b, os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
		for _, n := range cluster.Nodes {
			n.Flags = append(n.Flags, flag, path)
		}
	}
}

// A trial is one timing of b.N units of work.
type trial struct {
	*testing.B
	urls []string
}

// A row sets its work up and returns it. Only the work is timed.
type row struct {
	name, unit string
	prepare    func(trial) work
}

type work func() error

func run(b *testing.B, urls []string, rows []row) {
	for _, r := range rows {
		b.Run(r.name, func(b *testing.B) {
			timed := r.prepare(trial{b, urls})
			b.ResetTimer()
			rig.Must(b, timed())
			b.StopTimer()
			if r.unit != "" {
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), r.unit+"/s")
			}
		})
	}
}

// inTurn does a step b.N times.
func (t trial) inTurn(step func(n int) error) work {
	return func() error {
		for n := range t.N {
			if err := step(n); err != nil {
				return err
			}
		}
		return nil
	}
}

// together returns at the first failure. The trial's cleanup then ends the other parts.
func together(parts ...work) work {
	return func() error {
		results := make(chan error, len(parts))
		for _, part := range parts {
			go func() { results <- part() }()
		}
		for range parts {
			if err := <-results; err != nil {
				return err
			}
		}
		return nil
	}
}

// expect returns err, or else an error unless got is wanted.
func expect[T comparable](err error, what string, got, wanted T) error {
	if err == nil && got != wanted {
		return fmt.Errorf("%s is %v, not %v", what, got, wanted)
	}
	return err
}
