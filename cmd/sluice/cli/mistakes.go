package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/cmd/sluice/serve"
)

// NameMistakes makes every command under root answer a mistyped flag or
// subcommand with the nearest right one. Call it once the tree is whole.
func NameMistakes(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	root.SetFlagErrorFunc(explainFlag)
	walk(root, func(command *cobra.Command) {
		if command.HasSubCommands() && !command.Runnable() {
			command.Args = explainCommand
			command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
		}
	})
}

func walk(command *cobra.Command, visit func(*cobra.Command)) {
	visit(command)
	for _, child := range command.Commands() {
		walk(child, visit)
	}
}

func explainCommand(parent *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if strings.Contains(args[0], "://") { // it may hold a password
		return errors.New("a URL goes after --url, or in SLUICE_URL")
	}
	distance := func(command *cobra.Command) int {
		if strings.HasPrefix(command.Name(), args[0]) || slices.Contains(command.SuggestFor, args[0]) {
			return 0
		}
		return levenshtein.ComputeDistance(args[0], command.Name())
	}
	nearest := slices.MinFunc(parent.Commands(), func(a, b *cobra.Command) int { return distance(a) - distance(b) })
	return fmt.Errorf("unknown command %q; did you mean %q?", args[0], nearest.CommandPath())
}

// explainFlag never repeats an unknown flag's value, which may be a password.
func explainFlag(command *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if command.HasSubCommands() && command.Flags().NArg() > 0 { // the flag is the intended subcommand's
		return explainCommand(command, command.Flags().Args())
	}
	name := unknown.GetSpecifiedName()
	switch shorthands := unknown.GetSpecifiedShortnames(); {
	case name == "password":
		return errors.New("there is no flag --password, since other users can see flags: use SLUICE_PASSWORD or --password-file")
	case command.Flags().Lookup(shorthands) != nil:
		return fmt.Errorf("unknown flag -%s; did you mean --%[1]s?", shorthands)
	case shorthands != "":
		return fmt.Errorf("unknown flag -%s; see %s --help", name, command.CommandPath())
	}
	return fmt.Errorf("unknown flag --%s; did you mean --%s?", name, serve.Nearest(command.Flags(), name))
}

// Complain prints an error. It may quote names that other people chose, so it is made safe for a terminal.
func Complain(err error) {
	for i, line := range strings.Split(err.Error(), "\n") {
		if i == 0 {
			line = "sluice: " + line
		}
		notice("%s", line)
	}
}
