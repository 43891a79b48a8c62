package cli

import (
	"net/http"

	"github.com/spf13/cobra"
)

func (c *client) connection() *cobra.Command {
	const path = "connections/{}"
	return group("connection", "List and close clients' connections",
		c.list("list", "List the connections", "connections", "name", "node", "user", "vhost", "protocol", "channels", "state", "client=client_properties.connection_name"),
		c.show("show CONNECTION", "Show a connection", path),
		c.action("close CONNECTION", "Close a connection", http.MethodDelete, path, "closed connection %s"),
	)
}

func (c *client) channel() *cobra.Command {
	return group("channel", "List clients' channels",
		c.list("list", "List the channels", "channels", "name", "user", "vhost", "consumers=consumer_count", "prefetch=prefetch_count", "unacked=messages_unacknowledged", "confirm"),
		c.show("show CHANNEL", "Show a channel", "channels/{}"),
	)
}

func (c *client) consumer() *cobra.Command {
	return group("consumer", "List consumers",
		c.list("list", "List the consumers", "consumers/{vhost}", "queue=queue.name", "tag=consumer_tag", "channel=channel_details.name", "prefetch=prefetch_count", "active", "arguments"),
	)
}
