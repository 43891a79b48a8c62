package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
	"github.com/sluicemq/sluice/queue/field"
)

// A binding is one as the API takes and gives it.
type binding struct {
	Key       string      `json:"routing_key"`
	Arguments field.Table `json:"arguments"`
	ID        string      `json:"properties_key,omitempty"`
}

func (c *client) binding() *cobra.Command {
	return group("binding", "Bind queues and exchanges to exchanges",
		c.changeBinding("create", "Bind a queue to an exchange", func(ctx context.Context, path string, b binding) error {
			request := post(path, b)
			request.Repeatable = true
			return c.change(ctx, request, "created the binding")
		}),
		c.list("list", "List the bindings", "bindings/{vhost}", "source", "routing_key", "destination", "type=destination_type", "arguments"),
		c.changeBinding("delete", "Remove a binding", c.unbind),
	)
}

func (c *client) changeBinding(verb, short string, run func(ctx context.Context, path string, b binding) error) *cobra.Command {
	var b binding
	var toExchange bool
	change := command(verb+" EXCHANGE DESTINATION [KEY]", short, func(ctx context.Context, args []string) error {
		kind := "q"
		if toExchange {
			kind = "e"
		}
		if len(args) > 2 {
			b.Key = args[2]
		}
		return run(ctx, c.path("bindings/{vhost}/e/{}/{}/{}", args[0], kind, args[1]), b)
	})
	change.Flags().BoolVar(&toExchange, "to-exchange", false, "the destination is an exchange, not a queue")
	tableFlags{change.Flags(), &b.Arguments}.pairs("arg", "an argument of the binding")
	return change
}

func (c *client) unbind(ctx context.Context, path string, wanted binding) error {
	bindings, err := remote.Fetch[[]binding](ctx, c.broker, get(path))
	if err != nil {
		return err
	}
	err = errors.New("there is no such binding")
	for _, b := range bindings {
		if b.Key == wanted.Key && b.Arguments.Equal(wanted.Arguments) {
			return c.change(ctx, remote.Request{Method: http.MethodDelete, Path: path + "/" + remote.Escape(b.ID)}, "deleted the binding")
		}
		err = fmt.Errorf("%w; there is one with the key %q and the arguments %s", err, b.Key, field.Nested(b.Arguments))
	}
	return err
}
