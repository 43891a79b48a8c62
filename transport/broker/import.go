package broker

import (
	"slices"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// Import makes all of the definitions, or none. Each must have been checked.
// It reports false if the digest is not empty, and is that of the last such import.
func (r *Request) Import(d *fsm.Definitions, digest string) (made bool, err *queue.Error) {
	if err := r.refuseHeirs(d.Users...); err != nil {
		return false, err
	}
	d.Distributor = r.broker.DefaultDistributor
	encoded := wire.Pack(d)
	r.sendMu.Lock()
	for chunk := range slices.Chunk(encoded, chunkSize) {
		r.channel.sendChunk(chunk)
	}
	r.sendMu.Unlock()
	reply, err := r.Do(&fsm.Import{Digest: digest})
	if err != nil && err.Code != queue.ConnectionForced {
		return false, queue.PreconditionFailed.Errorf("nothing was imported: %s", err.Text)
	}
	return err == nil && reply.Created, err
}
