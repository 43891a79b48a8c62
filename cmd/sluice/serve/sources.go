package serve

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Variable returns the environment variable that stands for a flag.
func Variable(flag string) string {
	return "SLUICE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// fill gives each flag that is not on the command line its value from the
// environment, or else from the config file.
func fill(flags *pflag.FlagSet, configFile *string) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		if value := os.Getenv(Variable(f.Name)); value != "" && !f.Changed && err == nil {
			if err = flags.Set(f.Name, value); err != nil {
				err = fmt.Errorf("%s: %w", Variable(f.Name), err)
			}
		}
	})
	if err != nil || *configFile == "" {
		return err
	}
	if err := fillFromFile(flags, *configFile); err != nil {
		return fmt.Errorf("config file %s: %w", *configFile, err)
	}
	return nil
}

// Text reads what a person may have saved with a byte order mark.
func Text(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// ReadText reads a file through Text.
func ReadText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(Text(bytes.NewReader(data)))
}

func fillFromFile(flags *pflag.FlagSet, path string) error {
	text, err := ReadText(path)
	if err != nil {
		return err
	}
	var values map[string]any
	if err := toml.Unmarshal(text, &values); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			return fmt.Errorf("line %d: %w", line, err)
		}
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		name := strings.ReplaceAll(key, "_", "-")
		f := flags.Lookup(name)
		if f == nil {
			return fmt.Errorf("unknown key %q; did you mean %q?", key, Nearest(flags, name))
		}
		items, list := values[key].([]any)
		if !list {
			items = []any{values[key]}
		} else if _, takesList := f.Value.(pflag.SliceValue); !takesList {
			return fmt.Errorf("%s takes one value, not a list", key)
		}
		for i, given := 0, f.Changed; i < len(items) && !given; i++ {
			if _, table := items[i].(map[string]any); table {
				return fmt.Errorf("%s takes a value, not a table", key)
			}
			if err := flags.Set(name, fmt.Sprint(items[i])); err != nil {
				return err
			}
		}
	}
	return nil
}

// Nearest returns the name of the flag that a mistyped one is most like.
func Nearest(flags *pflag.FlagSet, name string) (nearest string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if nearest == "" || levenshtein.ComputeDistance(name, f.Name) < levenshtein.ComputeDistance(name, nearest) {
			nearest = f.Name
		}
	})
	return nearest
}

// Secret reads a variable, or the file that its _FILE twin names, without the last line break.
func Secret(name string) (string, error) {
	value, path := os.Getenv(name), os.Getenv(name+"_FILE")
	if path == "" {
		return value, nil
	} else if value != "" {
		return "", fmt.Errorf("set %s or %s_FILE, not both", name, name)
	}
	value, err := ReadSecret(path)
	if err != nil {
		return "", fmt.Errorf("%s_FILE: %w", name, err)
	}
	return value, nil
}

// ReadSecret reads a file that must not be empty, without the last line break.
func ReadSecret(path string) (string, error) {
	text, err := ReadText(path)
	value := strings.TrimRight(string(text), "\r\n")
	if err == nil && value == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	return value, err
}
