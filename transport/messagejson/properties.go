package messagejson

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
)

// Properties are a message's properties under the management API's names, as a table.
type Properties struct{ field.Table }

// NewProperties returns a copy of encoded properties.
func NewProperties(encoded queue.Properties) (out Properties) {
	for i, value := range encoded.Values() {
		switch p := queue.Property(i); {
		case value == nil:
		case p == queue.Headers:
			out.Table = out.Append(p.String(), field.Nested(value))
		case p == queue.DeliveryMode || p == queue.Priority || p == queue.Timestamp:
			out.Table = out.Append(p.String(), field.Int(int64(encoded.Uint(p))))
		default:
			out.Table = out.Append(p.String(), field.Value{Kind: field.KindString, Data: value})
		}
	}
	return out
}

var propertiesByName = func() map[string]queue.Property {
	byName := map[string]queue.Property{}
	for p := range queue.PropertyCount {
		byName[p.String()] = p
	}
	return byName
}()

// Encode returns the properties as a message holds them. It refuses, by name,
// one that is unknown or whose value does not fit.
func (ps Properties) Encode() (queue.Properties, error) {
	var values queue.PropertyValues
	for name, v := range ps.All() {
		p, known := propertiesByName[string(name)]
		n, whole := v.Whole()
		switch {
		case !known:
			return nil, fmt.Errorf("there is no property %q; put it under \"headers\"", name)
		case v.Kind == field.KindVoid:
		case p == queue.Headers && (v.Kind == field.KindTable || v.Kind == field.KindArray && len(v.Data) == 0):
			values[p] = append([]byte{}, v.Data...)
		case p == queue.Timestamp && whole && n >= 0:
			values[p] = binary.BigEndian.AppendUint64(nil, uint64(n))
		case (p == queue.DeliveryMode || p == queue.Priority) && whole && n == int64(uint8(n)):
			values[p] = []byte{byte(n)}
		case p == queue.Expiration && whole:
			values[p] = fmt.Append(nil, n)
		case p != queue.Headers && p != queue.Timestamp && p != queue.DeliveryMode && p != queue.Priority && v.IsText() && len(v.Data) <= wire.MaxShort:
			values[p] = bytes.Clone(v.Data)
		default:
			return nil, fmt.Errorf("the property %q cannot be %.60s", name, v)
		}
	}
	return values.Append(nil), nil
}
