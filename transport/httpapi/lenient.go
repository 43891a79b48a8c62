package httpapi

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/queue/field"
)

// RabbitMQ's API takes several spellings of some values, and tools use them all.

// A Flag is a boolean, which may be written in quotes.
type Flag bool

// UnmarshalJSON implements json.Unmarshaler.
func (f *Flag) UnmarshalJSON(data []byte) error {
	switch text := strings.Trim(string(data), `"`); text {
	case "true", "false":
		*f = text == "true"
	case "null":
	default:
		return fmt.Errorf("%.40s is not true or false", data)
	}
	return nil
}

// A Number is a whole number, which may be written in quotes or with a point.
type Number int64

// UnmarshalJSON implements json.Unmarshaler.
func (n *Number) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	var value field.Value
	err := value.UnmarshalJSON(data)
	whole, ok := value.Whole()
	if err != nil || !ok {
		return fmt.Errorf("%.40s is not a whole number", data)
	}
	*n = Number(whole)
	return nil
}

// Tags is a list of words, which may be written as one string with commas.
type Tags []string

// MarshalJSON never writes null.
func (t Tags) MarshalJSON() ([]byte, error) { return json.Marshal(append([]string{}, t...)) }

// UnmarshalJSON implements json.Unmarshaler.
func (t *Tags) UnmarshalJSON(data []byte) error {
	words := make([]string, 1)
	if json.Unmarshal(data, &words[0]) != nil && json.Unmarshal(data, &words) != nil {
		return fmt.Errorf("%.40s is not a list of tags", data)
	}
	*t = Tags{}
	for word := range strings.SplitSeq(strings.Join(words, ","), ",") {
		if word = strings.TrimSpace(word); word != "" {
			*t = append(*t, word)
		}
	}
	return nil
}
