package cli

import (
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
)

// collections says where the names are for each word of a usage line.
var collections = map[string]string{
	"QUEUE": "queues/{vhost}", "DESTINATION": "queues/{vhost}", "EXCHANGE": "exchanges/{vhost}", "TOPIC": "exchanges/{vhost}",
	"POLICY": "policies/{vhost}", "USER": "users", "VHOST": "vhosts", "CONNECTION": "connections", "CHANNEL": "channels", "NODE": "nodes",
}

// completionTimeout keeps a silent broker from freezing the shell.
const completionTimeout = 3 * time.Second

// complete makes a command and those under it complete names from the broker.
func (c *client) complete(top *cobra.Command) {
	walk(top, func(command *cobra.Command) {
		command.ValidArgsFunction = func(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			if wanted := parameters(command); len(args) < len(wanted) {
				return c.names(command, strings.Trim(wanted[len(args)], "[]."), prefix)
			}
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		for flag, kind := range map[string]string{"vhost": "VHOST", "exchange": "EXCHANGE", "dead-letter-exchange": "EXCHANGE"} {
			// It fails for a command without the flag, and for a shared flag that has its function.
			_ = command.RegisterFlagCompletionFunc(flag, func(command *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
				return c.names(command, kind, prefix)
			})
		}
	})
}

func (c *client) names(command *cobra.Command, kind, prefix string) (names []string, directive cobra.ShellCompDirective) {
	if kind == "FILE" {
		return nil, cobra.ShellCompDirectiveDefault
	}
	c.options.Timeout = completionTimeout
	if pattern := collections[kind]; pattern != "" && c.prepare(command) == nil {
		request := get(c.path(pattern))
		request.Query = url.Values{"columns": {"name"}}
		items, _ := remote.Fetch[[]struct{ Name string }](command.Context(), c.broker, request) // no broker, no names
		for _, item := range items {
			// Shells put a candidate on the command line as it is.
			if item.Name != "" && strings.HasPrefix(item.Name, prefix) && safe(item.Name) == item.Name && !strings.ContainsAny(item.Name, "$`") {
				names = append(names, item.Name)
			}
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
