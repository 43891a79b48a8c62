package httpapi

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/admin"
	"github.com/sluicemq/sluice/transport/broker"
	"github.com/sluicemq/sluice/transport/messagejson"
)

func (s *Server) queryRoutes() {
	const q = "/api/queues/{vhost}/{name}"
	s.route("GET "+q+"/browse", anyUser, browseQueue)
	s.route("POST "+q+"/query", anyUser, queryQueue)
	s.route("POST "+q+"/ack", anyUser, settleReceipts(fsm.Ack))
	s.route("POST "+q+"/nack", anyUser, settleReceipts(fsm.Requeue))
	s.route("POST "+q+"/pause", anyUser, pauseQueue(true))
	s.route("POST "+q+"/resume", anyUser, pauseQueue(false))
	s.route("POST "+q+"/move", anyUser, moveMessages)
	s.route("POST /api/admin/{vhost}", anyUser, runAdminCommand)
}

// parameters returns those of the URL and of a form in the body. The body must
// be read in any case: until then the server does not notice a caller leaving.
func (c *call) parameters() (url.Values, *queue.Error) {
	body, err := c.body(broker.MaxCommandBytes)
	if err != nil {
		return nil, err
	}
	form := strings.TrimSpace(string(body))
	if form == "{}" { // what JSON clients send for nothing
		form = ""
	}
	values, malformed := url.ParseQuery(c.r.URL.RawQuery + "&" + form)
	if malformed != nil {
		return nil, queue.PreconditionFailed.Errorf("the parameters are not valid: %v", malformed)
	}
	return values, nil
}

func (c *call) beginReading(local bool) (err *queue.Error) {
	c.request, err = admin.Begin(c.r.Context(), c.broker, c.user, c.name("vhost"), local)
	return err
}

func browseQueue(c *call) *queue.Error {
	values, unreadable := c.parameters()
	browse, local, err := admin.ParseBrowse(c.name("name"), values)
	if err = cmp.Or(unreadable, err); err == nil {
		err = c.beginReading(local)
	}
	if err != nil {
		return err
	}
	listing, err := c.request.Browse(browse)
	switch err {
	case broker.ErrOtherQueue:
		writeError(c.w, http.StatusConflict, "conflict", err.Text)
		return nil
	case nil:
		c.sendListing(listing)
	}
	return err
}

func queryQueue(c *call) *queue.Error {
	values, unreadable := c.parameters()
	query, local, err := admin.ParseQuery(c.name("name"), values)
	if err = cmp.Or(unreadable, err); err != nil {
		return err
	}
	return c.run(&admin.Command{Query: query, Local: local})
}

func runAdminCommand(c *call) *queue.Error {
	body, err := c.body(broker.MaxCommandBytes)
	if err != nil {
		return err
	}
	command, err := admin.Parse(string(body))
	if err != nil {
		return err
	}
	return c.run(command)
}

func (c *call) run(command *admin.Command) *queue.Error {
	if err := c.beginReading(command.Local); err != nil {
		return err
	}
	answer, err := command.Run(c.request)
	if err != nil {
		return err
	} else if answer.Listing == nil {
		return respond(c, answer.Dispatcher)
	}
	c.sendListing(answer.Listing)
	return nil
}

func (c *call) sendListing(listing *broker.Listing) {
	beginJSON(c.w, http.StatusOK)
	out := c.stream(admin.WriteTimeout)
	if messagejson.SendListing(out, listing, out.Flush) != nil {
		panic(http.ErrAbortHandler) // the only way to leave a reply without its end
	}
}

// ReceiptsJSON is the body of an ack or a nack.
type ReceiptsJSON struct {
	Receipts []string `json:"receipts"`
	// Requeue, if false, has a nack dead-letter or drop the messages.
	Requeue *bool `json:"requeue,omitempty"`
}

// SettledJSON answers an ack or a nack with how many of the messages were still leased.
type SettledJSON struct {
	Settled uint64 `json:"settled"`
}

func settleReceipts(outcome fsm.Outcome) func(*call) *queue.Error {
	return func(c *call) *queue.Error {
		var body ReceiptsJSON
		if err := decodeExactly(c, &body); err != nil {
			return err
		} else if body.Receipts == nil {
			return queue.PreconditionFailed.Errorf(`the body needs "receipts", a list`)
		}
		how := outcome
		if how == fsm.Requeue && body.Requeue != nil && !*body.Requeue {
			how = fsm.Reject
		}
		request, err := c.begin()
		if err != nil {
			return err
		}
		settled, err := request.SettleReceipts(c.name("name"), body.Receipts, how)
		if err != nil {
			return err
		}
		return respond(c, SettledJSON{settled})
	}
}

func pauseQueue(paused bool) func(*call) *queue.Error {
	return func(c *call) *queue.Error {
		_, err := c.do(&fsm.PauseQueue{Name: c.name("name"), Paused: paused})
		return c.noContent(err)
	}
}

// MoveJSON is the body of a move. Its answer is a broker.Moved.
type MoveJSON struct {
	Destination string `json:"destination,omitempty"`
	Redrive     bool   `json:"redrive,omitempty"`
	Selector    string `json:"selector,omitempty"`
	// Limit is nil to move all.
	Limit *uint64 `json:"limit,omitempty"`
}

func moveMessages(c *call) *queue.Error {
	var body MoveJSON
	if err := decodeExactly(c, &body); err != nil {
		return err
	} else if body.Redrive == (body.Destination != "") {
		return queue.PreconditionFailed.Errorf(`the body needs either "destination" or "redrive": true`)
	}
	filter, err := admin.ParseSelector(body.Selector)
	if err != nil {
		return err
	}
	move := broker.Move{Queue: c.name("name"), Destination: body.Destination, Redrive: body.Redrive, Selector: filter, Limit: math.MaxUint64}
	if body.Limit != nil {
		move.Limit = *body.Limit
	}
	request, err := c.begin()
	if err != nil {
		return err
	}
	moved, err := request.Move(move)
	if err != nil {
		return err
	}
	return respond(c, moved)
}
