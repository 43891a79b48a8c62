package messagejson

import (
	"net/http"

	"github.com/sluicemq/sluice/queue"
)

// An Error is a refusal, as the HTTP API and the admin commands give it.
type Error struct {
	Error  string `json:"error"`
	Reason string `json:"reason"`
}

// NewError returns a refusal's form, and the HTTP status that goes with it.
func NewError(err *queue.Error) (status int, body Error) {
	status, kind := http.StatusBadRequest, "bad_request"
	switch err.Code {
	case queue.AccessRefused, queue.NotAllowed:
		status, kind = http.StatusUnauthorized, "not_authorized"
	case queue.NotFound:
		status, kind = http.StatusNotFound, "Object Not Found"
	case queue.ContentTooLarge:
		status, kind = http.StatusRequestEntityTooLarge, "too_large"
	case queue.ResourceError:
		status, kind = http.StatusTooManyRequests, "resource_limit_exceeded"
	case queue.ConnectionForced:
		status, kind = http.StatusServiceUnavailable, "unavailable"
	case queue.InternalError:
		status, kind = http.StatusInternalServerError, "internal_error"
	}
	return status, Error{kind, err.Text}
}
