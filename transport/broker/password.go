package broker

import (
	"context"
	"crypto/hmac"
	"crypto/md5"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"hash"
	"maps"
	"net"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue/wire"
)

// HashingAlgorithm names the hash that passwords are stored with: 16 bytes of
// salt and then PBKDF2-HMAC-SHA256 of 600,000 rounds, in base64.
const HashingAlgorithm = "sluice_password_hashing_pbkdf2_sha256"

const (
	slowSaltSize   = 16
	slowRounds     = 600_000
	rabbitSaltSize = 4
)

// rabbitHashes are accepted so that imported users can log in.
var rabbitHashes = map[string]func() hash.Hash{
	"rabbit_password_hashing_sha256": sha256.New,
	"rabbit_password_hashing_sha512": sha512.New,
	"rabbit_password_hashing_md5":    md5.New,
}

// hashSize returns the size of an algorithm's hashes with their salt, or 0 if it is not known.
func hashSize(algorithm string) int {
	if newHash := rabbitHashes[algorithm]; newHash != nil {
		return rabbitSaltSize + newHash().Size()
	} else if algorithm == HashingAlgorithm {
		return slowSaltSize + sha256.Size
	}
	return 0
}

// GuessHashing returns the algorithm of a hash that came without one. No two give the same size.
func GuessHashing(passwordHash string) string {
	stored, _ := base64.StdEncoding.DecodeString(passwordHash)
	for _, algorithm := range append(slices.Collect(maps.Keys(rabbitHashes)), HashingAlgorithm) {
		if hashSize(algorithm) == len(stored) {
			return algorithm
		}
	}
	return "rabbit_password_hashing_sha256"
}

func slowHash(salt []byte, password string) []byte {
	key, _ := pbkdf2.Key(sha256.New, password, salt, slowRounds, sha256.Size) // fails only on a bad length
	return key
}

// HashPassword returns a password's hash under HashingAlgorithm.
func HashPassword(password string) string {
	salt := make([]byte, slowSaltSize)
	rand.Read(salt)
	return base64.StdEncoding.EncodeToString(append(salt, slowHash(salt, password)...))
}

// rememberedLogins bounds the right passwords that need no slow hash again, and the wrong ones.
const rememberedLogins = 4096

type passwords struct {
	secret []byte
	// These are apart, so that guesses cannot displace the right passwords.
	right, wrong *lru.Cache[string, struct{}]
	hashing      turns
}

func (p *passwords) init() {
	p.secret, p.hashing.byKey = []byte(rand.Text()), map[string]*turn{}
	p.right, _ = lru.New[string, struct{}](rememberedLogins)
	p.wrong, _ = lru.New[string, struct{}](rememberedLogins)
}

// credentials are what a client at a remote address logs in with.
type credentials struct{ remote, name, password string }

// turns returns the keys that a slow hash waits for. The last lets only one run
// at a time, so that wrong passwords cannot take the processors from the log.
// Those before it give a host one place in that line however many logins it
// tries, and a name one place among its host's.
func (c credentials) turns() []string {
	host, _, _ := net.SplitHostPort(c.remote)
	return []string{"host " + host + " user " + c.name, "host " + host, "node"}
}

// verify takes as long over an unknown user as over a wrong password.
func (p *passwords) verify(ctx context.Context, user *fsm.User, given credentials) bool {
	if user == guestUser {
		return given.password == Guest
	}
	if user == nil {
		user = &fsm.User{}
	}
	stored, _ := base64.StdEncoding.DecodeString(user.PasswordHash)
	if newHash := rabbitHashes[user.HashingAlgorithm]; newHash != nil && len(stored) > rabbitSaltSize {
		h := newHash()
		h.Write(stored[:rabbitSaltSize])
		h.Write([]byte(given.password))
		return hmac.Equal(h.Sum(nil), stored[rabbitSaltSize:])
	}
	mac := hmac.New(sha256.New, p.secret)
	mac.Write(append(wire.AppendCounted(nil, []byte(given.name)), given.password...))
	login := user.PasswordHash + string(mac.Sum(nil))
	right, known := p.recall(login)
	if known {
		return right
	}
	p.hashing.do(ctx, given.turns(), func() {
		if right, known = p.recall(login); known { // clients often come in a crowd
			return
		}
		salt := stored[:min(len(stored), slowSaltSize)]
		if right = hmac.Equal(slowHash(salt, given.password), stored[len(salt):]); right {
			p.right.Add(login, struct{}{})
		} else {
			p.wrong.Add(login, struct{}{})
		}
	})
	return right
}

func (p *passwords) recall(login string) (right, known bool) {
	if _, right = p.right.Get(login); !right {
		_, known = p.wrong.Get(login)
	}
	return right, right || known
}
