package httpapi

import (
	"strconv"
	"time"

	"github.com/sluicemq/sluice/cluster/backup"
	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
)

// backupIdleTimeout is how long a client may take nothing of a backup. It is
// then cut off, because the node frees no disk while one is open.
const backupIdleTimeout = time.Minute

// getBackup streams a backup that has all that was confirmed before the request.
func getBackup(c *call) *queue.Error {
	if _, err := c.do(&fsm.Sync{}); err != nil {
		return err
	}
	header, snapshot, err := c.broker.Node().Backup(c.r.Context())
	if err != nil {
		return queue.InternalError.Errorf("could not take a snapshot: %v", err)
	}
	defer func() { _ = snapshot.Close() }()
	c.w.Header().Set("Content-Type", "application/octet-stream")
	c.w.Header().Set("Content-Disposition", `attachment; filename="sluice.backup"`)
	c.w.Header().Set("Content-Length", strconv.FormatInt(header.FileSize(), 10))
	c.w.Header().Set("Cache-Control", "no-store")
	// The client sees a failure as a body that is shorter than its length.
	if err := backup.Write(c.stream(backupIdleTimeout), header, snapshot); err != nil {
		c.broker.Logger.Warn("a backup was cut short", "user", c.user.Name, "error", err)
	} else {
		c.broker.Logger.Info("sent a backup", "user", c.user.Name, "index", header.Index, "bytes", header.FileSize())
	}
	return nil
}
