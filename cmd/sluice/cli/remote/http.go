package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	quickjson "github.com/segmentio/encoding/json"
)

// A Request is one call of the HTTP API.
type Request struct {
	Method, Path string
	Query        url.Values
	Body         []byte
	// Repeatable lets it go to another node when its outcome is unknown. A GET always may.
	Repeatable bool
	// Slow is how much longer than usual its answer may take. Negative is without end.
	Slow time.Duration
}

// Escape returns a name as one segment of a path.
func Escape(name string) string {
	if name == "." || name == ".." {
		return strings.Repeat("%2E", len(name))
	}
	return url.PathEscape(name)
}

// A Refusal is an answer that is not 2xx.
type Refusal struct {
	Status int
	Reason string
}

func (r *Refusal) Error() string { return fmt.Sprintf("%s (HTTP %d)", r.Reason, r.Status) }

func readRefusal(response *http.Response) *Refusal {
	var body struct{ Reason string }
	_ = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&body) // a proxy's page has no reason
	return &Refusal{response.StatusCode, cmp.Or(body.Reason, http.StatusText(response.StatusCode))}
}

// Do returns the body of a 2xx answer.
func (b *Broker) Do(ctx context.Context, r Request) (body []byte, err error) {
	err = b.Stream(ctx, r, func(content io.Reader, _ int64) (err error) {
		body, err = io.ReadAll(content)
		return err
	})
	return body, err
}

// Fetch returns a 2xx answer, decoded.
func Fetch[T any](ctx context.Context, b *Broker, r Request) (answer T, err error) {
	body, err := b.Do(ctx, r)
	if err != nil {
		return answer, err
	}
	return Decode[T](r, body)
}

// Decode reads the answer to a request. With encoding/json, that would be most of a browse's time.
func Decode[T any](r Request, body []byte) (answer T, err error) {
	if err := quickjson.Unmarshal(body, &answer); err != nil {
		return answer, fmt.Errorf("the answer to %s %s is not understood: %w", r.Method, r.Path, err)
	}
	return answer, nil
}

// Stream hands read the body of a 2xx answer, and its size or -1. If the body
// breaks off, read may be called again, with another node's.
func (b *Broker) Stream(ctx context.Context, r Request, read func(io.Reader, int64) error) error {
	if len(b.web.endpoints) == 0 {
		return errors.New("this command uses the HTTP API, and was given only AMQP URLs: add an http:// or https:// one")
	}
	return b.web.try(func(e endpoint) error { return b.send(ctx, e, r, read) })
}

func (b *Broker) send(parent context.Context, e endpoint, r Request, read func(io.Reader, int64) error) error {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	silence := time.AfterFunc(b.timeout+r.Slow, func() { cancel(fmt.Errorf("no answer in %s (--timeout)", b.timeout)) })
	defer silence.Stop()
	if r.Slow < 0 {
		silence.Stop()
	}
	address := e.String() + r.Path
	if len(r.Query) > 0 {
		address += "?" + r.Query.Encode()
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, r.Method, address, bytes.NewReader(r.Body))
	if err != nil {
		return err
	}
	request.SetBasicAuth(e.user, e.password)
	if json.Valid(r.Body) {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := b.httpClient.Do(request)
	if err != nil {
		r.Repeatable = r.Repeatable || !connected.Load()
		return r.failure(parent, e, errors.Unwrap(err)) // the wrapper only repeats the URL
	}
	defer func() { _ = response.Body.Close() }()
	if status := response.StatusCode; status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout {
		return r.failure(parent, e, readRefusal(response))
	} else if status/100 != 2 {
		return readRefusal(response)
	}
	body := &watchedBody{body: response.Body, silence: silence, timeout: b.timeout}
	if err = read(body, response.ContentLength); body.err != nil {
		return r.failure(parent, e, fmt.Errorf("the answer broke off: %w", body.err))
	}
	return err
}

// failure tells whether a request that got no answer may go to another node.
func (r *Request) failure(ctx context.Context, e endpoint, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case r.Repeatable || r.Method == http.MethodGet:
		return unavailable{err}
	}
	return fmt.Errorf("%s: %w; the request may or may not have taken effect", e, err)
}

// A watchedBody gives up on an answer that stalls, and remembers why it failed.
type watchedBody struct {
	body    io.Reader
	silence *time.Timer
	timeout time.Duration
	err     error
}

func (w *watchedBody) Read(p []byte) (int, error) {
	w.silence.Reset(w.timeout)
	n, err := w.body.Read(p)
	if w.silence.Stop(); !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}
