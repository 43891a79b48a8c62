package queue

import "fmt"

// Code is an AMQP 0-9-1 reply code. Other protocols map it to their own.
type Code uint16

// The reply codes.
const (
	ContentTooLarge    Code = 311
	NoRoute            Code = 312
	ConnectionForced   Code = 320
	AccessRefused      Code = 403
	NotFound           Code = 404
	ResourceLocked     Code = 405
	PreconditionFailed Code = 406
	FrameError         Code = 501
	SyntaxError        Code = 502
	CommandInvalid     Code = 503
	ChannelError       Code = 504
	UnexpectedFrame    Code = 505
	ResourceError      Code = 506
	NotAllowed         Code = 530
	NotImplemented     Code = 540
	InternalError      Code = 541
)

var codeNames = map[Code]string{
	ContentTooLarge: "CONTENT_TOO_LARGE", NoRoute: "NO_ROUTE", ConnectionForced: "CONNECTION_FORCED",
	AccessRefused: "ACCESS_REFUSED", NotFound: "NOT_FOUND", ResourceLocked: "RESOURCE_LOCKED",
	PreconditionFailed: "PRECONDITION_FAILED", FrameError: "FRAME_ERROR", SyntaxError: "SYNTAX_ERROR",
	CommandInvalid: "COMMAND_INVALID", ChannelError: "CHANNEL_ERROR", UnexpectedFrame: "UNEXPECTED_FRAME",
	ResourceError: "RESOURCE_ERROR", NotAllowed: "NOT_ALLOWED", NotImplemented: "NOT_IMPLEMENTED",
	InternalError: "INTERNAL_ERROR",
}

func (c Code) String() string { return codeNames[c] }

// An Error is a definite refusal: the operation changed nothing. The one
// exception is ConnectionForced, after which its outcome is unknown.
type Error struct {
	Code Code
	Text string
}

// Errorf returns a refusal with this code.
func (c Code) Errorf(format string, args ...any) *Error {
	return &Error{c, fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Code.String() + " - " + e.Text }
