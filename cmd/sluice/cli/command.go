package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/cmd/sluice/cli/remote"
	"github.com/sluicemq/sluice/queue/field"
)

// command returns a command whose usage line says what it takes: NAME is
// required, [NAME] is optional, and either may end in "...".
func command(use, short string, run func(ctx context.Context, args []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: checkArguments,
		RunE: func(command *cobra.Command, args []string) error { return run(command.Context(), args) },
	}
}

func parameters(command *cobra.Command) []string { return strings.Fields(command.Use)[1:] }

func checkArguments(command *cobra.Command, args []string) error {
	wanted := parameters(command)
	for i, parameter := range wanted {
		// An empty name, from a variable that is not set, would turn a path into its parent's.
		if !strings.HasPrefix(parameter, "[") && (i >= len(args) || args[i] == "") {
			return fmt.Errorf("%s is missing; usage: %s", strings.TrimSuffix(parameter, "..."), command.UseLine())
		}
	}
	if len(args) > len(wanted) && !strings.Contains(command.Use, "...") {
		return fmt.Errorf("too many arguments; usage: %s", command.UseLine())
	}
	return nil
}

func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: name, Short: short, Aliases: []string{plural(name)}}
	parent.AddCommand(commands...)
	return parent
}

func plural(noun string) string {
	if stem, ok := strings.CutSuffix(noun, "y"); ok {
		return stem + "ies"
	}
	return strings.TrimSuffix(noun, "s") + "s"
}

// path fills in a pattern: {vhost} is the client's, and each {} takes the next name.
func (c *client) path(pattern string, names ...string) string {
	pattern = strings.Replace(pattern, "{vhost}", remote.Escape(c.broker.Vhost), 1)
	for _, name := range names {
		pattern = strings.Replace(pattern, "{}", remote.Escape(name), 1)
	}
	return "/api/" + pattern
}

func get(path string) remote.Request { return remote.Request{Method: http.MethodGet, Path: path} }

func post[T any](path string, body T) remote.Request {
	encoded, _ := json.Marshal(body) // only our own types come here
	return remote.Request{Method: http.MethodPost, Path: path, Body: encoded}
}

func put[T any](path string, body T) remote.Request {
	request := post(path, body)
	request.Method, request.Repeatable = http.MethodPut, true
	return request
}

// change makes a request, and says what it did.
func (c *client) change(ctx context.Context, request remote.Request, done string) error {
	if _, err := c.broker.Do(ctx, request); err != nil {
		return err
	}
	return c.reportDone(done)
}

func (c *client) reportDone(done string) error {
	return report(c, struct {
		Result string `json:"result"`
	}{done}, done)
}

// action returns a command that makes one request without a body. Its arguments
// fill in the path's pattern, and the first takes the place of the %s in done.
func (c *client) action(use, short, method, pattern, done string) *cobra.Command {
	return command(use, short, func(ctx context.Context, args []string) error {
		return c.change(ctx, remote.Request{Method: method, Path: c.path(pattern, args...)}, fmt.Sprintf(done, args[0]))
	})
}

// list returns a command that prints a collection. A column is a field, or HEADING=field.
func (c *client) list(use, short, pattern string, columns ...string) *cobra.Command {
	var everywhere bool
	list := command(use, short, func(ctx context.Context, args []string) error {
		if everywhere {
			pattern, columns = strings.Replace(pattern, "/{vhost}", "", 1), append([]string{"vhost"}, columns...)
		}
		request := get(c.path(pattern, args...))
		if !c.json {
			var fields []string
			for _, column := range columns {
				_, name := splitColumn(column)
				fields = append(fields, name)
			}
			request.Query = url.Values{"columns": {strings.Join(fields, ",")}}
		}
		return c.print(ctx, request, func(items field.Value) { c.out.table(items, columns) })
	})
	if strings.HasSuffix(pattern, "/{vhost}") {
		list.Flags().BoolVar(&everywhere, "all-vhosts", false, "list those of every virtual host")
	}
	return list
}

// show returns a command that prints one thing's fields.
func (c *client) show(use, short, pattern string) *cobra.Command {
	return command(use, short, func(ctx context.Context, args []string) error {
		return c.print(ctx, get(c.path(pattern, args...)), c.out.fields)
	})
}

// print makes a request, and prints its answer as it is for --json, or else through forPeople.
func (c *client) print(ctx context.Context, request remote.Request, forPeople func(field.Value)) error {
	answer, err := remote.Fetch[json.RawMessage](ctx, c.broker, request)
	if err != nil {
		return err
	}
	return c.printAnswer(answer, forPeople)
}

func (c *client) printAnswer(answer json.RawMessage, forPeople func(field.Value)) error {
	var value field.Value
	if c.json {
		c.out.jsonLine(answer)
	} else if err := value.UnmarshalJSON(answer); err != nil {
		return err
	} else {
		forPeople(value)
	}
	return c.out.Flush()
}

// report prints a result: the value for --json, or else the text.
func report[T any](c *client, value T, text string) error {
	if c.json {
		writeJSON(c.out, value)
	} else {
		c.out.line(safe(text))
	}
	return c.out.Flush()
}

// deletion returns a command that deletes something, with a flag for each condition that the API takes.
func (c *client) deletion(use, short, pattern, done string, conditions ...string) *cobra.Command {
	wanted := make([]bool, len(conditions))
	deletion := command(use, short, func(ctx context.Context, args []string) error {
		request := remote.Request{Method: http.MethodDelete, Path: c.path(pattern, args...), Query: url.Values{}}
		for i, condition := range conditions {
			request.Query.Set(condition, strconv.FormatBool(wanted[i]))
		}
		return c.change(ctx, request, fmt.Sprintf(done, args[0]))
	})
	for i, condition := range conditions {
		deletion.Flags().BoolVar(&wanted[i], condition, false, "fail unless it is "+condition[len("if-"):])
	}
	return deletion
}
