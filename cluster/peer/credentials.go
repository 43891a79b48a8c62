package peer

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"unicode/utf8"
)

// MinKeyLength is the shortest cluster key, in characters.
const MinKeyLength = 16

// stretchRounds slows the guessing of a weak key from captured traffic.
const stretchRounds = 100_000

// Credentials are what the cluster key stands for.
type Credentials struct {
	// GossipKey encrypts memberlist's traffic.
	GossipKey []byte
	tls       *tls.Config
}

// NewCredentials derives the same credentials on every node that has the key.
// All nodes share one TLS key pair, and a peer is whoever proves that it has it.
func NewCredentials(clusterKey string) (*Credentials, error) {
	if utf8.RuneCountInString(clusterKey) < MinKeyLength {
		return nil, fmt.Errorf("SLUICE_CLUSTER_KEY must have at least %d characters", MinKeyLength)
	}
	secret, err := pbkdf2.Key(sha256.New, clusterKey, []byte("sluice cluster key"), stretchRounds, sha256.Size)
	if err != nil {
		return nil, err
	}
	keys, err := hkdf.Expand(sha256.New, secret, "tls and gossip", ed25519.SeedSize+32)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(keys[:ed25519.SeedSize])
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	return &Credentials{GossipKey: keys[ed25519.SeedSize:], tls: &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true, // there is no chain or host name: VerifyConnection pins the key
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the other node has a different SLUICE_CLUSTER_KEY")
			}
			return nil
		},
	}}, nil
}
