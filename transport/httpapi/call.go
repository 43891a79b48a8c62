package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
	"github.com/sluicemq/sluice/transport/messagejson"
)

// A call is one request by a user who has logged in.
type call struct {
	broker  *broker.Broker
	w       http.ResponseWriter
	r       *http.Request
	user    broker.Identity
	request *broker.Request
}

func (c *call) login(least role) (err *queue.Error) {
	name, password, given := c.r.BasicAuth()
	switch {
	case !given && c.r.TLS != nil && broker.CertifiedName(*c.r.TLS) != "":
		c.user, err = c.broker.LoginVerified(c.r.Context(), broker.CertifiedName(*c.r.TLS))
	case !given:
		err = queue.AccessRefused.Errorf("this request needs a user name and a password")
	case name == broker.Guest && !Loopback(c.r.Host):
		// A page can reach loopback under its own name, by rebinding it in DNS.
		err = queue.AccessRefused.Errorf("guest may log in only at a loopback address")
	case name == broker.Guest && strings.HasSuffix(c.r.Header.Get("Sec-Fetch-Site"), "-site"):
		// A browser sends no Origin for an image or a link, whose URL can hold a login.
		err = queue.AccessRefused.Errorf("guest may not log in from a page of another origin")
	default:
		c.user, err = c.broker.Login(c.r.Context(), c.r.RemoteAddr, name, password)
	}
	if err != nil && err.Code == queue.AccessRefused {
		c.w.Header().Set("WWW-Authenticate", `Basic realm="Sluice"`)
	} else if err == nil && !least.heldBy(c.user) {
		err = least.refusal(c.user)
	}
	return err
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
	} else if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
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

// maxBodyBytes bounds an ordinary request's body. A larger one gets 413.
const maxBodyBytes = 1 << 20

// body reads the request's body, which is text of at most limit bytes.
func (c *call) body(limit int64) ([]byte, *queue.Error) {
	body, err := io.ReadAll(transform.NewReader(http.MaxBytesReader(c.w, c.r.Body, limit), unicode.BOMOverride(transform.Nop)))
	if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
		return nil, queue.ContentTooLarge.Errorf("the request's body is larger than %d bytes", limit)
	}
	return body, invalidBody(err)
}

func invalidBody(err error) *queue.Error {
	if err == nil {
		return nil
	}
	return queue.PreconditionFailed.Errorf("the request's body is not valid: %v", err)
}

// decode reads the request's JSON body, of at most limit bytes, into target. An
// empty body leaves target as it is.
func decode[T any](c *call, limit int64, target *T) *queue.Error {
	body, err := c.body(limit)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	return invalidBody(unmarshal(body, target))
}

func unmarshal[T any](text []byte, target *T) error {
	if err := checkUTF8(text); err != nil {
		return err
	}
	return explainJSON(text, json.Unmarshal(text, target))
}

// checkUTF8 refuses text in which encoding/json would silently change a name, a password or a payload.
func checkUTF8(text []byte) error {
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) {
			return fmt.Errorf("line %d is not UTF-8", number)
		}
	}
	return nil
}

// explainJSON says where text is wrong. It quotes nothing, for that may be a password.
func explainJSON(text []byte, err error) error {
	line := func(offset int64) int { return 1 + bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n")) }
	if syntax := new(json.SyntaxError); errors.As(err, &syntax) {
		return fmt.Errorf("it stops being JSON on line %d, at byte %d", line(syntax.Offset), syntax.Offset)
	}
	if mismatch := new(json.UnmarshalTypeError); errors.As(err, &mismatch) {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		name := mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:]
		return fmt.Errorf("on line %d, %s cannot be a JSON %s", line(mismatch.Offset), cmp.Or(name, "the whole"), kind)
	}
	return err
}

func beginJSON(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	beginJSON(w, status)
	_ = json.NewEncoder(w).Encode(value) // it fails only if the client has gone
}

// respond answers 200 with a value.
func respond[T any](c *call, value T) *queue.Error {
	writeJSON(c.w, http.StatusOK, value)
	return nil
}

func writeError(w http.ResponseWriter, status int, kind, reason string) {
	writeJSON(w, status, messagejson.Error{Error: kind, Reason: reason})
}

func (c *call) refuse(err *queue.Error) {
	status, body := messagejson.NewError(err)
	writeJSON(c.w, status, body)
}
