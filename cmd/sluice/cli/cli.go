// Package cli is the client commands of sluice. They hold no broker logic: each
// talks to a running broker, over HTTP or AMQP 0-9-1.
//
// Results go to standard output. Notices and progress go to standard error.
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
	"github.com/sluicemq/sluice/cmd/sluice/serve"
)

// A client is what the commands share: the flags that all take, and the broker that those name.
type client struct {
	flags        *pflag.FlagSet
	options      remote.Options
	passwordFile string
	json         bool

	broker *remote.Broker
	out    *output
}

// AddTo gives the root command its client commands, in groups.
func AddTo(root *cobra.Command) {
	c := &client{flags: pflag.NewFlagSet("client", pflag.ContinueOnError)}
	c.define(c.flags)
	// The root must know the flags, so that they may also stand before the
	// command. They are not its persistent flags, or serve would take them.
	c.flags.VisitAll(func(f *pflag.Flag) {
		hidden := *f
		hidden.Hidden = true
		root.Flags().AddFlag(&hidden)
	})
	add := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			command.PersistentFlags().AddFlagSet(c.flags)
			command.PersistentPreRunE = func(command *cobra.Command, _ []string) error { return c.prepare(command) }
			root.AddCommand(command)
			c.complete(command)
		}
	}
	add("Messages", c.publish(), c.consume(), c.subscribe(), c.browse(), c.query(), c.admin())
	add("Routing", c.queue(), c.topic(), c.exchange(), c.binding(), c.policy())
	add("Access", c.user(), c.vhost(), c.permission())
	add("Operations", c.overview(), c.cluster(), c.health(), c.backup(), c.definitions(),
		c.connection(), c.channel(), c.consumer(), c.bench(), c.api())
}

func (c *client) define(f *pflag.FlagSet) {
	o := &c.options
	f.StringVar(&o.URLs, "url", "", "`URLs` to fail over between, http(s):// or amqp(s)://, separated by commas (default http://127.0.0.1:15672)")
	f.StringVar(&o.Vhost, "vhost", "", "the virtual host's `name` (default /)")
	f.StringVar(&o.User, "user", "", "`name` to log in as; the password comes from SLUICE_PASSWORD (default guest)")
	f.StringVar(&c.passwordFile, "password-file", "", "`file` that holds the password")
	f.StringVar(&o.CAFile, "ca-file", "", "PEM `file` of the authorities to trust, in place of the system's")
	f.StringVar(&o.CertFile, "cert-file", "", "PEM `file` with a client certificate")
	f.StringVar(&o.KeyFile, "key-file", "", "PEM `file` with that certificate's key")
	f.DurationVar(&o.Timeout, "timeout", 30*time.Second, "how long a node may take to answer")
	f.BoolVar(&c.json, "json", false, "print JSON; messages come one a line")
}

// needsNoLogin annotates a command that must work where the secrets cannot be read.
const needsNoLogin = "needs no login"

func (c *client) prepare(command *cobra.Command) (err error) {
	c.out = newOutput(os.Stdout)
	c.flags.VisitAll(func(f *pflag.Flag) {
		name := serve.Variable(f.Name)
		if value := os.Getenv(name); value != "" && !f.Changed && f.Value.Set(value) != nil {
			err = fmt.Errorf("%s is not a %s", name, f.Value.Type())
		}
	})
	if err != nil {
		return err
	} else if c.options.Timeout <= 0 {
		return errors.New("--timeout must be more than 0")
	}
	if err := c.findLogin(); err != nil && command.Annotations[needsNoLogin] == "" {
		return err
	}
	c.options.URLs = cmp.Or(c.options.URLs, localURL())
	c.broker, err = remote.New(c.options)
	return err
}

// findLogin falls back on the first administrator, so that commands work as they are in a
// node's own environment. That password is not offered to other machines.
func (c *client) findLogin() (err error) {
	o := &c.options
	if o.Password = os.Getenv("SLUICE_PASSWORD"); c.passwordFile != "" {
		o.Password, err = serve.ReadSecret(c.passwordFile)
		return err
	}
	if o.Password != "" || o.User != "" || o.URLs != "" && !remote.OnLoopback(o.URLs) {
		return nil
	}
	if o.Password, err = serve.Secret("SLUICE_ADMIN_PASSWORD"); o.Password != "" {
		o.User, err = serve.Secret("SLUICE_ADMIN_USER")
		o.User = cmp.Or(o.User, "admin")
	}
	return err
}

// localURL is where a node with this environment listens.
func localURL() string {
	address := cmp.Or(os.Getenv("SLUICE_HTTP_ADDR"), "127.0.0.1:15672")
	if host, port, err := net.SplitHostPort(address); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		address = net.JoinHostPort("127.0.0.1", port)
	}
	return "http://" + address
}
