package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/transport/httpapi"
)

func (c *client) overview() *cobra.Command {
	return command("overview", "Show the broker's version, totals, rates and listeners", func(ctx context.Context, _ []string) error {
		return c.print(ctx, get(c.path("overview")), func(v field.Value) {
			// These are the same on every broker, and are there for RabbitMQ's tools.
			c.out.fields(field.Nested(v.Table().Without("exchange_types", "rabbitmq_version", "management_version", "rates_mode", "default_queue_type")))
		})
	})
}

func (c *client) cluster() *cobra.Command {
	return group("cluster", "Inspect the cluster, and change its members",
		command("status", "Show the nodes; fails if there is no leader", c.clusterStatus),
		command("verify", "Have every node hash its state at one log index; fails unless all agree", c.verify),
		c.action("remove NODE", "Remove a node from the cluster for good", http.MethodDelete, "cluster/nodes/{}", "removed node %s"),
		command("step-down", "Make the leader hand over to another node", func(ctx context.Context, _ []string) error {
			return c.change(ctx, remote.Request{Method: http.MethodPost, Path: c.path("cluster/step-down")}, "the leader has stepped down")
		}),
	)
}

// examine prints an answer, and returns it decoded, so that a verdict can follow.
func examine[T any](ctx context.Context, c *client, request remote.Request, rows func(T, func(...string))) (result T, err error) {
	answer, err := remote.Fetch[json.RawMessage](ctx, c.broker, request)
	if err == nil {
		err = json.Unmarshal(answer, &result)
	}
	if err != nil {
		return result, err
	}
	return result, c.printAnswer(answer, func(field.Value) { c.out.aligned(func(row func(...string)) { rows(result, row) }) })
}

func (c *client) clusterStatus(ctx context.Context, _ []string) error {
	status, err := examine(ctx, c, get(c.path("cluster")), statusRows)
	if err == nil && status.Leader == "" {
		return errors.New("the cluster has no leader: a majority of its voters must be up and able to reach each other")
	}
	return err
}

func statusRows(status httpapi.ClusterJSON, row func(...string)) {
	var newest uint64
	for _, n := range status.Nodes {
		newest = max(newest, n.AppliedIndex)
	}
	row("NODE", "ROLE", "STATE", "ADDRESS", "APPLIED", "LAG", "DISK USED", "DISK FREE")
	for _, n := range status.Nodes {
		role, state := "follower", "up"
		if n.ID == status.Leader {
			role = "leader"
		} else if !n.Voter {
			role = "non-voter"
		}
		if n.DiskLow {
			state = "disk low"
		}
		if !n.Alive {
			row(safe(n.ID), role, "down", safe(n.Address), "-", "-", "-", "-")
			continue
		}
		row(safe(n.ID), role, state, safe(n.Address), fmt.Sprint(n.AppliedIndex), fmt.Sprint(newest-n.AppliedIndex),
			humanize.IBytes(uint64(n.DiskUsed)), humanize.IBytes(uint64(n.DiskFree)))
	}
}

func (c *client) verify(ctx context.Context, _ []string) error {
	request := get(c.path("cluster/verify"))
	request.Slow = 2 * time.Minute // the nodes' own limit on hashing
	result, err := examine(ctx, c, request, func(result httpapi.VerifyJSON, row func(...string)) {
		row("NODE", "DIGEST")
		for _, node := range slices.Sorted(maps.Keys(result.Digests)) {
			row(safe(node), safe(result.Digests[node]))
		}
		for _, node := range slices.Sorted(maps.Keys(result.Errors)) {
			row(safe(node), "none: "+safe(result.Errors[node]))
		}
		if result.Consistent {
			row(fmt.Sprint("consistent at index ", result.Index))
		}
	})
	switch {
	case err != nil || result.Consistent:
		return err
	case len(slices.Compact(slices.Sorted(maps.Values(result.Digests)))) > 1:
		return fmt.Errorf("the nodes differ at index %d", result.Index)
	}
	return fmt.Errorf("not verified: %s gave no digest", count(len(result.Errors), "node"))
}

func (c *client) health() *cobra.Command {
	var alive bool
	health := command("health", "Succeed if a node is ready for clients; needs no login", func(ctx context.Context, _ []string) error {
		if alive {
			return c.change(ctx, get("/healthz"), "alive")
		}
		return c.change(ctx, get("/readyz"), "ready")
	})
	health.Annotations = map[string]string{needsNoLogin: "true"}
	health.Flags().BoolVar(&alive, "alive", false, "ask only whether its process lives")
	return health
}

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

func (c *client) api() *cobra.Command {
	api := command("api METHOD PATH [BODY]", "Call any resource of the HTTP API, and print the answer", func(ctx context.Context, args []string) error {
		request := remote.Request{Method: strings.ToUpper(args[0]), Path: args[1]}
		if !strings.HasPrefix(request.Path, "/") {
			request.Path = c.path(request.Path)
		}
		var err error
		if len(args) > 2 && args[2] == "-" {
			request.Body, err = readInput("-")
		} else if len(args) > 2 {
			request.Body = []byte(args[2])
		}
		if err != nil {
			return err
		}
		answer, err := c.broker.Do(ctx, request)
		if err != nil {
			return err
		}
		if !c.out.terminal {
			_, _ = c.out.Write(answer)
			return c.out.Flush()
		}
		for line := range strings.Lines(string(answer)) {
			c.out.line(safe(strings.TrimSuffix(line, "\n")))
		}
		return c.out.Flush()
	})
	api.Long = `Call any resource of the HTTP API, and print the answer. A PATH without a leading
slash is under /api/, and {vhost} in it stands for the virtual host. A BODY of -
is read from standard input.`
	api.Example = `  sluice api GET nodes
  sluice api PUT 'queues/{vhost}/orders' '{"durable": true}'`
	return api
}
