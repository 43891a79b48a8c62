package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/sluicemq/sluice/cmd/sluice/serve"
)

func readPassword(ctx context.Context) (password string, err error) {
	if isTerminal(os.Stdin) {
		password, err = askPassword(ctx)
	} else {
		var text []byte
		text, err = io.ReadAll(serve.Text(io.LimitReader(os.Stdin, 1<<16)))
		password = strings.TrimRight(string(text), "\r\n")
	}
	if err == nil && (password == "" || strings.Contains(password, "\n")) {
		err = errors.New("the password must be one line of standard input, and not empty")
	}
	return password, err
}

func askPassword(ctx context.Context) (string, error) {
	// In raw mode Ctrl-C is a key, so the terminal's echo is always put back.
	fd := int(os.Stdin.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	restore := func() { _ = term.Restore(fd, state) }
	defer context.AfterFunc(ctx, restore)()
	defer restore()
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stderr}, "")
	password, err := terminal.ReadPassword("New password: ")
	if err != nil {
		return "", context.Canceled
	}
	if again, err := terminal.ReadPassword("Once more: "); err != nil || again != password {
		return "", errors.New("the two passwords differ")
	}
	return password, nil
}
