package rig

import (
	"fmt"
	"net"
)

// Ports are handed out in blocks, below the range that the kernel picks from.
// Listening on a block's first port claims it against other test processes.
const (
	firstPort, lastPort = 24000, 32000
	blockSize           = 10
)

// Ports returns nine loopback addresses that stay reserved until the test ends.
func Ports(t T) (addresses []string) {
	t.Helper()
	address := func(port int) string { return fmt.Sprint("127.0.0.1:", port) }
	for base := firstPort; base < lastPort; base += blockSize {
		if claim, err := net.Listen("tcp", address(base)); err == nil {
			t.Cleanup(func() { _ = claim.Close() })
			for port := base + 1; port < base+blockSize; port++ {
				addresses = append(addresses, address(port))
			}
			return addresses
		}
	}
	t.Fatalf("no block of ports is free")
	return nil
}
