package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
)

const userPath = "users/{}"

// An account is a change to a user, who keeps what it leaves out.
type account struct {
	Password string   `json:"password,omitempty"`
	Tags     []string `json:"tags,omitzero"`
}

func (c *client) user() *cobra.Command {
	return group("user", "Create and delete users, and set their passwords and tags",
		c.createUser(),
		c.list("list", "List the users", "users", "name", "tags"),
		c.setPassword(),
		command("set-tags USER [TAG...]", "Replace a user's tags: management, policymaker, monitoring, administrator", func(ctx context.Context, args []string) error {
			if err := c.findUser(ctx, args[0]); err != nil {
				return err
			}
			return c.change(ctx, put(c.path(userPath, args[0]), account{Tags: args[1:]}), "set the tags of user "+args[0])
		}),
		c.action("delete USER", "Delete a user, and close its connections", http.MethodDelete, userPath, "deleted user %s"),
		c.show("whoami", "Show who you are logged in as", "whoami"),
	)
}

// findUser is for telling a change from a creation, which the API does not.
func (c *client) findUser(ctx context.Context, name string) error {
	_, err := c.broker.Do(ctx, get(c.path(userPath, name)))
	return err
}

func (c *client) createUser() *cobra.Command {
	body := account{Tags: []string{}}
	create := command("create USER", "Create a user, whose password is asked for or read from standard input", func(ctx context.Context, args []string) error {
		err := c.findUser(ctx, args[0])
		if err == nil {
			return fmt.Errorf("user %s exists; see set-password and set-tags", args[0])
		} else if refusal, ok := errors.AsType[*remote.Refusal](err); !ok || refusal.Status != http.StatusNotFound {
			return err
		}
		if body.Password, err = readPassword(ctx); err != nil {
			return err
		}
		return c.change(ctx, put(c.path(userPath, args...), body), "created user "+args[0])
	})
	create.Flags().StringSliceVar(&body.Tags, "tags", body.Tags, "`tags`, separated by commas: management, policymaker, monitoring, administrator")
	return create
}

func (c *client) setPassword() *cobra.Command {
	return command("set-password USER", "Change a password, which is asked for or read from standard input", func(ctx context.Context, args []string) error {
		var body account
		err := c.findUser(ctx, args[0])
		if err == nil {
			body.Password, err = readPassword(ctx)
		}
		if err != nil {
			return err
		}
		return c.change(ctx, put(c.path(userPath, args...), body), "set the password of user "+args[0])
	})
}

func (c *client) vhost() *cobra.Command {
	const path = "vhosts/{}"
	return group("vhost", "Create and delete virtual hosts",
		c.action("create VHOST", "Create a virtual host", http.MethodPut, path, "created vhost %s"),
		c.list("list", "List the virtual hosts", "vhosts", "name", "messages", "description"),
		c.show("show VHOST", "Show a virtual host", path),
		c.action("delete VHOST", "Delete a virtual host and all that is in it", http.MethodDelete, path, "deleted vhost %s"),
	)
}

func (c *client) permission() *cobra.Command {
	const path = "permissions/{vhost}/{}"
	var body struct {
		Configure string `json:"configure"`
		Write     string `json:"write"`
		Read      string `json:"read"`
	}
	var all bool
	set := command("set USER", "Replace what a user may do in the virtual host; a right that is left out is denied", func(ctx context.Context, args []string) error {
		if all {
			body.Configure, body.Write, body.Read = ".*", ".*", ".*"
		}
		return c.change(ctx, put(c.path(path, args...), body), fmt.Sprintf("set the permissions of user %s in vhost %s", args[0], c.broker.Vhost))
	})
	f := set.Flags()
	f.StringVar(&body.Configure, "configure", "", "`pattern` of the names that the user may declare and delete")
	f.StringVar(&body.Write, "write", "", "`pattern` of the names that the user may publish to")
	f.StringVar(&body.Read, "read", "", "`pattern` of the names that the user may read from")
	f.BoolVar(&all, "all", false, "allow everything")
	set.MarkFlagsOneRequired("all", "configure", "write", "read")
	for _, right := range []string{"configure", "write", "read"} {
		set.MarkFlagsMutuallyExclusive("all", right)
	}
	return group("permission", "Say what users may do in a virtual host",
		set,
		c.list("list", "List the permissions in every virtual host", "permissions", "user", "vhost", "configure", "write", "read"),
		c.action("delete USER", "Shut a user out of the virtual host", http.MethodDelete, path, "deleted the permissions of user %s"),
	)
}
