package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluicemq/sluice/queue"
)

// maxBodyBytes bounds an ordinary request's body. A larger one gets 413.
const maxBodyBytes = 1 << 20

// body reads the request's body, which is text of at most limit bytes.
func (c *call) body(limit int64) ([]byte, *queue.Error) {
	body, err := io.ReadAll(transform.NewReader(http.MaxBytesReader(c.w, c.r.Body, limit), unicode.BOMOverride(transform.Nop)))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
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

// decodeExactly refuses a key that it does not know: a misspelt selector must not move a whole queue.
func decodeExactly[T any](c *call, target *T) *queue.Error {
	body, err := c.body(maxBodyBytes)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if malformed := cmp.Or(checkUTF8(body), decoder.Decode(target)); malformed != nil {
		return invalidBody(malformed)
	} else if decoder.More() {
		return queue.PreconditionFailed.Errorf("the request's body holds more than one JSON value")
	}
	return nil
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
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it stops being JSON on line %d, at byte %d", line(syntax.Offset), syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		name := mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:]
		return fmt.Errorf("on line %d, %s cannot be a JSON %s", line(mismatch.Offset), cmp.Or(name, "the whole"), kind)
	}
	return err
}
