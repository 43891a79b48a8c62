package httpapi

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/messagejson"
)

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

// noContent answers 204 unless there is an error, which it returns.
func (c *call) noContent(err *queue.Error) *queue.Error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// A stream is a response that gives up on a client that has stopped reading.
type stream struct {
	*http.ResponseController
	w        http.ResponseWriter
	patience time.Duration
}

func (c *call) stream(patience time.Duration) stream {
	return stream{http.NewResponseController(c.w), c.w, patience}
}

func (s stream) Write(data []byte) (int, error) {
	_ = s.SetWriteDeadline(time.Now().Add(s.patience))
	return s.w.Write(data)
}
