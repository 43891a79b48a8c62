package testbed

import (
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// namespaces is a Network in which each node is a host of its own, on a bridge
// in the sandbox. Unlike the proxies, it also carries gossip.
type namespaces struct {
	t     rig.T
	hosts map[string]*host
}

type host struct {
	ip, clusterPort string
	// enter runs a command in its namespace.
	enter    []string
	impaired bool
}

const subnet = "10.77.0."

func run(t rig.T, input string, line ...string) string {
	command := exec.Command(line[0], line[1:]...)
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", strings.Join(line, " "), err, output)
	}
	return string(output)
}

func (h *host) run(t rig.T, input, line string) string {
	return run(t, input, slices.Concat(h.enter, strings.Fields(line))...)
}

func newNamespaces(t rig.T) *namespaces {
	rig.Must(t, checkSandbox())
	// The names of namespaces are kept under /run, which is thus the sandbox's own.
	run(t, "", "mount", "-t", "tmpfs", "tmpfs", "/run")
	run(t, "link set lo up\nlink add name hub type bridge\naddress add "+subnet+"254/24 dev hub\nlink set hub up\n", "ip", "-batch", "-")
	return &namespaces{t: t, hosts: map[string]*host{}}
}

func (s *namespaces) attach(n *rig.Node) {
	h := &host{ip: fmt.Sprint(subnet, len(s.hosts)+1), enter: []string{"nsenter", "--net=/run/netns/" + n.Name}}
	s.hosts[n.Name], n.Launcher = h, h.enter
	run(s.t, fmt.Sprintf("netns add %[1]s\nlink add name to-%[1]s type veth peer name eth0 netns %[1]s\nlink set to-%[1]s master hub up\n", n.Name), "ip", "-batch", "-")
	h.run(s.t, "link set lo up\naddress add "+h.ip+"/24 dev eth0\nlink set eth0 up\n", "ip -batch -")
	for _, address := range []*string{&n.AMQP, &n.HTTP, &n.Cluster, &n.Gossip, &n.Spare[0]} {
		_, port, _ := net.SplitHostPort(*address)
		*address = net.JoinHostPort(h.ip, port)
	}
	_, h.clusterPort, _ = net.SplitHostPort(n.Cluster)
}

var counted = regexp.MustCompile(`counter packets (\d+)`)

func (s *namespaces) Set(conditions map[Link]Condition) (met int) {
	rules, slow := map[*host]string{}, map[*host]bool{}
	for link, condition := range conditions {
		from, to := s.hosts[link.From], s.hosts[link.To]
		requests := fmt.Sprintf("ip saddr %s tcp dport %s", from.ip, to.clusterPort)
		switch condition {
		case Cut:
			if conditions[Link{link.To, link.From}] == Cut {
				requests = "ip saddr " + from.ip
			}
			rules[to] += requests + " counter drop\n"
		case Mute:
			rules[from] += fmt.Sprintf("ip saddr %s tcp sport %s counter drop\n", to.ip, to.clusterPort)
		case Slow:
			rules[to], slow[from] = rules[to]+requests+" counter\n", true
			rules[from] += "" // so that it counts as impaired, with no rule of its own
		case Lossy:
			rules[to] += "ip saddr " + from.ip + " numgen random mod 8 0 counter drop\n"
		case Resetting:
			rules[to] += requests + " numgen random mod 12 0 counter reject with tcp reset\n"
		}
	}
	for _, h := range s.hosts {
		rule, impaired := rules[h]
		if !impaired && !h.impaired {
			continue
		}
		for _, match := range counted.FindAllStringSubmatch(h.run(s.t, "", "nft list ruleset"), -1) {
			packets, _ := strconv.Atoi(match[1])
			met += packets
		}
		h.run(s.t, "flush ruleset\ntable ip faults {\nchain input {\ntype filter hook input priority 0\n"+rule+"}\n}\n", "nft -f -")
		rate := "10gbit burst 4m"
		if slow[h] {
			rate = "2mbit burst 72k"
		}
		h.run(s.t, "", "tc qdisc replace dev eth0 root tbf latency 300ms rate "+rate)
		h.impaired = impaired
	}
	return met
}
