package admin

import (
	"context"
	"encoding/json"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
	"github.com/sluicemq/sluice/transport/messagejson"
)

// Dispatcher is the answer to a command about dispatcherActive.
type Dispatcher struct {
	Active bool `json:"dispatcherActive"`
}

// An Answer is a listing, or if that is nil, the dispatcher's state.
type Answer struct {
	Listing    *broker.Listing
	Dispatcher Dispatcher
}

// Begin starts a request that is local or not.
func Begin(ctx context.Context, b *broker.Broker, id broker.Identity, vhost string, local bool) (*broker.Request, *queue.Error) {
	if local {
		return b.BeginLocal(ctx, id, vhost)
	}
	return b.Begin(ctx, id, vhost)
}

// Run runs the command. The request checks the user's permissions.
func (c *Command) Run(r *broker.Request) (answer Answer, err *queue.Error) {
	switch c.Action {
	case GetEntries:
		answer.Listing, err = r.Query(c.Query)
	case GetActive:
		var paused bool
		paused, err = r.Paused(c.Query.Queue)
		answer.Dispatcher.Active = !paused
	case SetActive:
		_, err = r.Do(&fsm.PauseQueue{Name: c.Query.Queue, Paused: !c.Active})
		answer.Dispatcher.Active = c.Active
	}
	return answer, err
}

func jsonLine[T any](value T) []byte {
	text, _ := json.Marshal(value) // these are all plain structs
	return append(text, '\n')
}

func errorLine(err *queue.Error) []byte {
	_, body := messagejson.NewError(err)
	return jsonLine(body)
}
