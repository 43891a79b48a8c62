package amqp10

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
)

// A condition is the specification's name for an error.
type condition string

const (
	internalError         condition = "amqp:internal-error"
	notFound              condition = "amqp:not-found"
	unauthorizedAccess    condition = "amqp:unauthorized-access"
	decodeError           condition = "amqp:decode-error"
	resourceLimitExceeded condition = "amqp:resource-limit-exceeded"
	notAllowed            condition = "amqp:not-allowed"
	invalidField          condition = "amqp:invalid-field"
	notImplemented        condition = "amqp:not-implemented"
	resourceLocked        condition = "amqp:resource-locked"
	preconditionFailed    condition = "amqp:precondition-failed"
	resourceDeleted       condition = "amqp:resource-deleted"
	illegalState          condition = "amqp:illegal-state"
	frameSizeTooSmall     condition = "amqp:frame-size-too-small"
	connectionForced      condition = "amqp:connection:forced"
	framingError          condition = "amqp:connection:framing-error"
	handleInUse           condition = "amqp:session:handle-in-use"
	unattachedHandle      condition = "amqp:session:unattached-handle"
	messageSizeExceeded   condition = "amqp:link:message-size-exceeded"
	linkStolen            condition = "amqp:link:stolen"
	unknownTransaction    condition = "amqp:transaction:unknown-id"
	transactionRollback   condition = "amqp:transaction:rollback"
)

// A fault is an error that the client is told of.
type fault struct {
	condition condition
	text      string
}

func (c condition) errorf(format string, args ...any) *fault {
	return &fault{c, fmt.Sprintf(format, args...)}
}

func (f *fault) Error() string { return string(f.condition) + ": " + f.text }

var conditions = map[queue.Code]condition{
	queue.ConnectionForced: connectionForced, queue.AccessRefused: unauthorizedAccess, queue.NotFound: notFound,
	queue.ResourceLocked: resourceLocked, queue.PreconditionFailed: preconditionFailed, queue.SyntaxError: decodeError,
	queue.ResourceError: resourceLimitExceeded, queue.NotAllowed: notAllowed, queue.NotImplemented: notImplemented,
}

// refusal translates the broker's error, or nil.
func refusal(err *queue.Error) *fault {
	if err == nil {
		return nil
	}
	return &fault{cmp.Or(conditions[err.Code], internalError), err.Text}
}

// malformed returns the fault in what has been read of a list, or nil.
func malformed(name string, fields *codec.Items) *fault {
	if err := fields.Err(); err != nil {
		return decodeError.errorf("malformed %s: %v", name, err)
	}
	return nil
}

// maxDescription lets an error fit in the smallest frame that a client may ask for.
const maxDescription = 380

func (f *fault) write(w *codec.Writer) *codec.Writer {
	if f == nil {
		return w.Null()
	}
	text := strings.ToValidUTF8(f.text[:min(len(f.text), maxDescription)], "?")
	return w.Fields(codec.Error).Symbol(string(f.condition)).String(text).End()
}
