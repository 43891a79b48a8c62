package transport

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/sluicemq/sluice/queue"
)

// CloseTimeout is how long a closing client has to take what is left, and to answer.
const CloseTimeout = 3 * time.Second

// Handshake runs a protocol's handshake, and lifts the socket's deadline if it
// succeeds. If the deadline passes, the error is a *queue.Error that names the timeout.
func Handshake(socket net.Conn, deadline time.Time, timeout time.Duration, handshake func(context.Context) error) error {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	err := handshake(ctx)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return queue.ConnectionForced.Errorf("the handshake took longer than %s (handshake-timeout)", timeout)
	}
	if err == nil {
		_ = socket.SetDeadline(time.Time{})
	}
	return err
}
