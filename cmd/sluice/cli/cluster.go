package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/transport/httpapi"
)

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
	for _, n := range status.Nodes {
		if n.Problem != "" {
			row(safe(n.ID + ": " + n.Problem))
		}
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
