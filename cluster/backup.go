package cluster

import (
	"context"
	"errors"
	"io"

	"github.com/sluicemq/sluice/cluster/backup"
	"github.com/sluicemq/sluice/cluster/store"
)

// Backup returns a snapshot of all that this node has applied, with its
// messages. Until it is closed, the node frees no disk.
func (n *Node) Backup(ctx context.Context) (backup.Header, io.ReadCloser, error) {
	ctx, cancel := context.WithTimeout(ctx, changePatience)
	defer cancel()
	// Raft takes no snapshot in the midst of a change of membership.
	for err := n.snapshot(store.Quick); err != nil && !errors.Is(err, store.ErrHeld); err = n.snapshot(store.Quick) {
		if sleep(ctx, membershipInterval) != nil {
			return backup.Header{}, nil, err
		}
	}
	meta, stream, err := n.store.Open("")
	if err != nil {
		return backup.Header{}, nil, err
	}
	return backup.Header{
		Cluster: n.ClusterID(), TakenMillis: n.config.Wall().UnixMilli(), Index: meta.Index, Term: meta.Term, SnapshotSize: meta.Size,
	}, stream, nil
}
