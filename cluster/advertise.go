package cluster

import (
	"context"
	"net"
	"strings"
	"time"
)

// lookupTimeout bounds the lookups of the join addresses, which a start waits
// for. Past it the first interface's address is taken.
const lookupTimeout = 2 * time.Second

// advertisedGossip resolves the address that gossip gives out, which has to be
// a number. Debian and Ubuntu resolve a machine's own name to 127.0.1.1, at
// which every other node would find itself.
func (n *Node) advertisedGossip(bind *net.TCPAddr) (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", n.config.AdvertiseGossip)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(n.config.AdvertiseGossip)
	switch {
	case !address.IP.IsLoopback() || net.ParseIP(host) != nil || strings.EqualFold(host, "localhost"):
	case bind.IP.IsLoopback():
		n.log.Warn("gossip-addr is a loopback address, which no other machine can reach", "host", host, "address", bind.String())
	case bind.IP != nil && !bind.IP.IsUnspecified():
		address.IP = bind.IP
	default:
		if ip := outwardIP(n.lifetime, n.config.Join); ip != nil {
			address.IP = ip
		}
	}
	return address, nil
}

// outwardIP returns this machine's address on the way to the other nodes, or
// else its first. It is nil if the machine has only loopback.
func outwardIP(ctx context.Context, others []string) net.IP {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	for _, other := range others {
		// Connecting a UDP socket chooses a route, and sends nothing.
		if socket, err := new(net.Dialer).DialContext(ctx, "udp", other); err == nil {
			ip := socket.LocalAddr().(*net.UDPAddr).IP
			if _ = socket.Close(); ip.IsGlobalUnicast() {
				return ip
			}
		}
	}
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			return network.IP
		}
	}
	return nil
}
