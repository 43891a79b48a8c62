package field

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/sluicemq/sluice/queue/wire"
)

// maxJSONNesting stops the decoder's recursion. The broker applies the
// configured, lower, limit to the table that results.
const maxJSONNesting = 256

// MarshalJSON writes the table as an object.
func (t Table) MarshalJSON() ([]byte, error) { return json.Marshal(t.Map()) }

// MarshalJSON writes the nearest JSON value. JSON has no NaN or infinity, so
// those become strings.
func (v Value) MarshalJSON() ([]byte, error) {
	if n, ok := v.Int(); ok {
		return strconv.AppendInt(nil, n, 10), nil
	}
	if f, ok := v.Float(); ok {
		if math.IsNaN(f) || math.IsInf(f, 0) {
			return json.Marshal(fmt.Sprint(f))
		}
		return json.Marshal(f)
	}
	if b, ok := v.Bool(); ok {
		return json.Marshal(b)
	}
	switch v.Kind {
	case KindString, KindBytes:
		return json.Marshal(string(v.Data))
	case KindTable:
		return v.Table().MarshalJSON()
	case KindArray:
		return json.Marshal(slices.AppendSeq([]Value{}, v.Items()))
	}
	return []byte("null"), nil
}

// UnmarshalJSON reads an object. Null and [], which RabbitMQ writes for a
// table without fields, give an empty table.
func (t *Table) UnmarshalJSON(data []byte) error {
	var v Value
	if err := v.UnmarshalJSON(data); err != nil {
		return err
	}
	if empty := len(v.Data) == 0 && !v.IsText(); v.Kind != KindTable && !empty {
		return errors.New("a table must be a JSON object")
	}
	*t = v.Data
	return nil
}

// UnmarshalJSON reads any JSON value. Whole numbers become 64-bit integers.
func (v *Value) UnmarshalJSON(data []byte) (err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	*v, err = decodeValue(decoder, 0)
	return err
}

func decodeValue(decoder *json.Decoder, depth int) (Value, error) {
	token, err := decoder.Token()
	if err != nil {
		return Value{}, err
	}
	switch token := token.(type) {
	case bool:
		return Bool(token), nil
	case string:
		return String(token), nil
	case json.Number:
		if n, err := token.Int64(); err == nil {
			return Int(n), nil
		}
		f, err := token.Float64()
		return Float(f), err
	case json.Delim:
		return decodeContainer(decoder, token == '{', depth+1)
	}
	return Value{Kind: KindVoid}, nil
}

func decodeContainer(decoder *json.Decoder, object bool, depth int) (Value, error) {
	if depth > maxJSONNesting {
		return Value{}, fmt.Errorf("tables nest deeper than %d", maxJSONNesting)
	}
	out := Value{Kind: KindArray}
	if object {
		out.Kind = KindTable
	}
	for decoder.More() {
		if object {
			key, err := decodeValue(decoder, depth)
			if err != nil {
				return Value{}, err
			}
			if len(key.Data) > wire.MaxShort {
				return Value{}, fmt.Errorf("a table key is longer than %d bytes", wire.MaxShort)
			}
			out.Data = wire.AppendShort(out.Data, key.Data)
		}
		item, err := decodeValue(decoder, depth)
		if err != nil {
			return Value{}, err
		}
		out.Data = item.appendTo(out.Data)
	}
	_, err := decoder.Token()
	return out, err
}
