package httpapi

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

// A call is one request by a user who has logged in.
type call struct {
	broker  *broker.Broker
	w       http.ResponseWriter
	r       *http.Request
	user    broker.Identity
	request *broker.Request
}

// name returns a wildcard of the path.
func (c *call) name(wildcard string) string {
	name, _ := url.PathUnescape(c.r.PathValue(wildcard)) // the server has parsed the URL
	return name
}

// begin returns the call's request to the broker, in the vhost that its path names, if any.
func (c *call) begin() (request *broker.Request, err *queue.Error) {
	if c.request == nil {
		c.request, err = c.broker.Begin(c.r.Context(), c.user, c.name("vhost"))
	}
	return c.request, err
}

func (c *call) end() {
	if c.request != nil {
		c.request.End()
	}
}

// do sends a command, and returns its reply.
func (c *call) do(command fsm.Command) (*fsm.Reply, *queue.Error) {
	request, err := c.begin()
	if err != nil {
		return nil, err
	}
	return request.Do(command)
}

// put sends a command, and answers 201 if that created something and otherwise 204.
func (c *call) put(command fsm.Command) *queue.Error {
	reply, err := c.do(command)
	if err == nil {
		c.answerChange(reply)
	}
	return err
}

func (c *call) answerChange(reply *fsm.Reply) {
	if reply.Created {
		c.w.WriteHeader(http.StatusCreated)
	} else {
		c.w.WriteHeader(http.StatusNoContent)
	}
}

// remove sends a command whose reply's ID is 0 if it found nothing to delete.
func (c *call) remove(command fsm.Command, kind, name string) *queue.Error {
	reply, err := c.do(command)
	if err == nil && reply.ID == 0 {
		return queue.NotFound.Errorf("no %s '%s' in vhost '%s'", kind, name, c.name("vhost"))
	}
	return c.noContent(err)
}

// flag reports whether a key of the query is "true".
func (c *call) flag(key string) bool { return c.r.URL.Query().Get(key) == "true" }

// condition reports whether the query has a key such as if-empty, and has not
// turned it off. However it is spelt, it must not delete more than was meant.
func (c *call) condition(key string) bool {
	query := c.r.URL.Query()
	return query.Has(key) && !strings.EqualFold(query.Get(key), "false")
}

// read runs view on the state, which is up to date unless the caller has asked
// for consistency=local. In a vhost that the path names, the user needs a permission.
func (c *call) read(view func(m *fsm.Machine, now int64) *queue.Error) (err *queue.Error) {
	run := func(m *fsm.Machine, now int64) {
		if vhost := c.name("vhost"); vhost != "" {
			if _, err = m.Vhost(vhost); err == nil && !monitoring.heldBy(c.user) {
				err = c.user.Enter(vhost)
			}
		}
		if err == nil {
			err = view(m, now)
		}
	}
	switch consistency := c.r.URL.Query().Get("consistency"); consistency {
	case "local":
		c.broker.Node().View(run)
		return err
	case "", "linearizable":
	default:
		return queue.PreconditionFailed.Errorf("consistency must be 'linearizable' or 'local', not '%s'", consistency)
	}
	request, failure := c.begin()
	if failure == nil {
		failure = request.Read(run)
	}
	if failure != nil {
		return failure
	}
	return err
}

// catchUp is a read that looks at nothing, for what then looks at the state by itself.
func (c *call) catchUp() *queue.Error {
	return c.read(func(*fsm.Machine, int64) *queue.Error { return nil })
}
