package httpapi

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

// A role is the least that a route asks of a user.
type role int

const (
	// anyUser is for the routes that only handle messages, which the user's
	// permissions govern just as they do over AMQP.
	anyUser role = iota
	management
	policymaker
	monitoring
	administrator
)

var roleTags = map[role][]string{
	management:    {"management", broker.PolicymakerTag, "monitoring", broker.AdministratorTag},
	policymaker:   {broker.PolicymakerTag, broker.AdministratorTag},
	monitoring:    {"monitoring", broker.AdministratorTag},
	administrator: {broker.AdministratorTag},
}

func (r role) heldBy(id broker.Identity) bool {
	return r == anyUser || slices.ContainsFunc(id.Tags(), func(tag string) bool { return slices.Contains(roleTags[r], tag) })
}

func (r role) refusal(id broker.Identity) *queue.Error {
	return queue.AccessRefused.Errorf("user '%s' needs the tag '%s' for this request", id.Name, roleTags[r][0])
}

func (c *call) login(least role) (err *queue.Error) {
	name, password, given := c.r.BasicAuth()
	switch {
	case !given && c.r.TLS != nil && broker.CertifiedName(*c.r.TLS) != "":
		c.user, err = c.broker.LoginVerified(c.r.Context(), broker.CertifiedName(*c.r.TLS))
	case !given:
		err = queue.AccessRefused.Errorf("this request needs a user name and a password")
	case name == broker.Guest && !Loopback(c.r.Host):
		// A page can reach loopback under its own name, by rebinding it in DNS.
		err = queue.AccessRefused.Errorf("guest may log in only at a loopback address")
	case name == broker.Guest && strings.HasSuffix(c.r.Header.Get("Sec-Fetch-Site"), "-site"):
		// A browser sends no Origin for an image or a link, whose URL can hold a login.
		err = queue.AccessRefused.Errorf("guest may not log in from a page of another origin")
	default:
		c.user, err = c.broker.Login(c.r.Context(), c.r.RemoteAddr, name, password)
	}
	if err != nil && err.Code == queue.AccessRefused {
		c.w.Header().Set("WWW-Authenticate", `Basic realm="Sluice"`)
	} else if err == nil && !least.heldBy(c.user) {
		err = least.refusal(c.user)
	}
	return err
}

// Loopback reports whether an address, with or without a port, names this machine's loopback.
func Loopback(address string) bool {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	ip, err := netip.ParseAddr(strings.Trim(address, "[]"))
	return strings.EqualFold(address, "localhost") || err == nil && ip.IsLoopback()
}
