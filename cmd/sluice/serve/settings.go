package serve

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/cluster"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
	"github.com/sluicemq/sluice/transport/httpapi"
)

// DefaultDataDir is the data directory of a node that is given none.
const DefaultDataDir = "./sluice-data"

// settings is all that serve can be told.
type settings struct {
	node        cluster.Config
	broker      broker.Options
	tls         tlsSettings
	definitions definitions

	configFile               string
	amqpAddress, httpAddress string
	consoleAddress           string
	logLevel, logFormat      string
	adminUser, adminPassword string
	idleTimeout              time.Duration
	metricsQueueLimit        int
}

// byteSize is a flag that takes sizes such as 16MiB.
type byteSize int64

func (b *byteSize) String() string { return strings.ReplaceAll(humanize.IBytes(uint64(*b)), " ", "") }
func (*byteSize) Type() string     { return "size" }

func (b *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return errors.New("it is not a size such as 16MiB")
	}
	*b = byteSize(n)
	return nil
}

func (s *settings) define(f *pflag.FlagSet) {
	size := func(target *int64, name string, value int64, usage string) {
		*target = value
		f.Var((*byteSize)(target), name, usage)
	}
	node, limits := &s.node, &s.broker.Limits
	f.SortFlags = false
	f.StringVar(&s.configFile, "config", "", "TOML `file` whose keys are these flags' names")
	f.StringVar(&node.Name, "node-id", "", "the `name` that people see (default: the host name)")
	f.StringVar(&node.DataDir, "data-dir", DefaultDataDir, "`directory` for the log and the messages")
	f.StringVar(&s.amqpAddress, "amqp-addr", "127.0.0.1:5672", "`address` for AMQP clients")
	f.StringVar(&s.httpAddress, "http-addr", "127.0.0.1:15672", "`address` for HTTP")
	f.StringVar(&s.consoleAddress, "console-addr", "", "`address` for the line console, which takes admin commands from telnet or nc (default: off)")
	s.tls.define(f)
	s.definitions.define(f)
	f.StringVar(&node.ClusterAddress, "cluster-addr", "127.0.0.1:7672", "`address` for Raft and forwarding")
	f.StringVar(&node.AdvertiseCluster, "advertise-cluster-addr", "", "`address` at which other nodes reach cluster-addr; may be a host name")
	f.StringVar(&node.GossipAddress, "gossip-addr", "127.0.0.1:7673", "`address` for finding other nodes, TCP and UDP")
	f.StringVar(&node.AdvertiseGossip, "advertise-gossip-addr", "", "`address` at which other nodes reach gossip-addr; may be a host name")
	f.StringSliceVar(&node.Join, "join", nil, "gossip `addresses` of the cluster's nodes, separated by commas")
	f.IntVar(&node.BootstrapExpect, "bootstrap-expect", 0, "form a new cluster once this `number` of fresh nodes have met (default 1 without a cluster key)")
	f.DurationVar(&node.ElectionTimeout, "election-timeout", 200*time.Millisecond, "silence after which a follower seeks a new leader")
	size(&node.DiskFreeLimit, "disk-free-limit", 256<<20, "free disk below which publishers are blocked")
	f.StringVar(&s.broker.DefaultDistributor, "default-distributor", "", "distributor `name` for new exchanges that give none (default Broadcast)")
	size(&limits.MaxMessageSize, "max-message-size", 16<<20, "largest message body, up to 128MiB")
	size(&limits.MaxHeaderSize, "max-header-size", 128<<10, "largest set of properties or arguments, up to 128KiB")
	size(&limits.MaxTransactionSize, "max-transaction-size", 64<<20, "most that one transaction may publish")
	f.IntVar(&limits.MaxTableNesting, "max-table-nesting", 32, "deepest nesting of tables and arrays")
	f.IntVar(&limits.MaxChannels, "max-channels", 2047, "most channels on one connection")
	f.DurationVar(&limits.HandshakeTimeout, "handshake-timeout", 10*time.Second, "time that a client has to finish its handshake")
	f.DurationVar(&s.idleTimeout, "idle-timeout", time.Minute, "silence after which an AMQP 1.0 connection is closed")
	f.IntVar(&s.metricsQueueLimit, "metrics-queue-limit", 500, "most queues, deepest first, that get series of their own in /metrics")
	f.StringVar(&s.logLevel, "log-level", "info", "`level`: debug, info, warn or error")
	f.StringVar(&s.logFormat, "log-format", "text", "`format`: text or json")
}

// complete reads the secrets, works out the defaults that depend on other
// settings, and checks the whole.
func (s *settings) complete() error {
	node := &s.node
	host, _ := os.Hostname()
	node.Name = cmp.Or(node.Name, host)
	var errs [3]error
	node.Key, errs[0] = Secret("SLUICE_CLUSTER_KEY")
	s.adminUser, errs[1] = Secret("SLUICE_ADMIN_USER")
	s.adminPassword, errs[2] = Secret("SLUICE_ADMIN_PASSWORD")
	s.adminUser = cmp.Or(s.adminUser, "admin")
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if node.Key == "" {
		if len(node.Join) > 0 || node.BootstrapExpect > 1 {
			return errors.New("join and bootstrap-expect need SLUICE_CLUSTER_KEY, a secret that all nodes share")
		}
		node.BootstrapExpect = 1
	}
	var err error
	if node.AdvertiseCluster, err = advertised("cluster-addr", node.ClusterAddress, node.AdvertiseCluster, host); err != nil {
		return err
	}
	if node.AdvertiseGossip, err = advertised("gossip-addr", node.GossipAddress, node.AdvertiseGossip, host); err != nil {
		return err
	}
	for i, address := range node.Join {
		node.Join[i] = strings.TrimSpace(address)
	}
	node.Development = s.adminPassword == "" && s.exposed() == ""
	return s.check()
}

// advertised gives an advertised address the port that is listened on, if it
// has none. A node that listens everywhere goes by its host name.
func advertised(flag, listen, given, hostName string) (string, error) {
	host, port, err := net.SplitHostPort(listen)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	if _, _, err := net.SplitHostPort(given); err == nil {
		return given, nil
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = hostName
	}
	return net.JoinHostPort(cmp.Or(strings.Trim(given, "[]"), host), port), nil
}

// exposed returns an address that is listened on and is not loopback, or "".
func (s *settings) exposed() string {
	addresses := []string{s.amqpAddress, s.httpAddress}
	if s.consoleAddress != "" {
		addresses = append(addresses, s.consoleAddress)
	}
	if s.node.Key != "" {
		addresses = append(addresses, s.node.ClusterAddress, s.node.GossipAddress)
	}
	for _, address := range addresses {
		if !httpapi.Loopback(address) {
			return address
		}
	}
	return ""
}

func between[T int | int64 | time.Duration](flag string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("%s must be between %v and %v, not %v", flag, least, most, value)
	}
	return nil
}

func (s *settings) check() error {
	node, limits := &s.node, &s.broker.Limits
	const maxNameLength = 100
	if node.Name == "" || len(node.Name) > maxNameLength || strings.ContainsFunc(node.Name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return fmt.Errorf("node-id must be 1 to %d printable characters", maxNameLength)
	}
	if name := s.broker.DefaultDistributor; name != "" {
		if _, known := queue.FindDistributor(name); !known {
			return fmt.Errorf("default-distributor: there is no distributor %q", name)
		}
	}
	if s.adminUser == broker.Guest && s.adminPassword != "" {
		return errors.New("SLUICE_ADMIN_USER cannot be guest, which is never stored")
	}
	return errors.Join(
		between("bootstrap-expect", node.BootstrapExpect, 0, 9),
		between("election-timeout", node.ElectionTimeout, 20*time.Millisecond, 2*time.Second),
		between("max-message-size", limits.MaxMessageSize, 1, 128<<20),
		between("max-header-size", limits.MaxHeaderSize, 1<<10, 128<<10),
		between("max-transaction-size", limits.MaxTransactionSize, 1, 1<<30),
		between("max-table-nesting", limits.MaxTableNesting, 2, 256),
		between("max-channels", limits.MaxChannels, 1, math.MaxUint16),
		between("idle-timeout", s.idleTimeout, time.Second, 24*time.Hour),
		between("metrics-queue-limit", s.metricsQueueLimit, 0, 10_000),
		between("handshake-timeout", limits.HandshakeTimeout, time.Millisecond, time.Hour),
	)
}

func (s *settings) logger() (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(s.logLevel)) != nil {
		return nil, fmt.Errorf("log-level must be debug, info, warn or error, not %q", s.logLevel)
	}
	options := &slog.HandlerOptions{Level: level}
	switch s.logFormat {
	case "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(os.Stderr, options)), nil
	}
	return nil, fmt.Errorf("log-format must be text or json, not %q", s.logFormat)
}
