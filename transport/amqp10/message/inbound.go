package message

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
	"github.com/sluicemq/sluice/transport/amqp10/codec"
)

const (
	// QueuePrefix starts the address of a queue, whose name is percent-encoded.
	QueuePrefix = "/queues/"
	// defaultPriority is that of a message whose header gives none. Clients
	// leave it out, so it has to be stated for the message to rank above 3.
	defaultPriority = 4
	transient       = 1
	persistent      = 2
)

// A Converter makes the broker's properties. It reuses its memory.
type Converter struct {
	properties queue.Properties
	headers    field.Table
}

// Properties returns a message's AMQP 0-9-1 properties, which are valid until the next call.
func (c *Converter) Properties(s *Sections) queue.Properties {
	var values queue.PropertyValues
	var created [8]byte
	var ttl [10]byte
	mode, priority := [1]byte{transient}, [1]byte{defaultPriority}
	if s.durable.Bool() {
		mode[0] = persistent
	}
	copy(priority[:], s.priority.Data)
	values[queue.DeliveryMode], values[queue.Priority] = mode[:], priority[:]
	if !s.ttl.IsNull() {
		values[queue.Expiration] = strconv.AppendUint(ttl[:0], s.ttl.Uint(), 10)
	}
	if millis := s.created.Int(); millis > 0 {
		values[queue.Timestamp] = binary.BigEndian.AppendUint64(created[:0], uint64(millis/1000))
	}
	c.headers = c.headers[:0]
	values[queue.MessageID], values[queue.CorrelationID] = c.identifier("x-message-id", s.messageID), c.identifier("x-correlation-id", s.correlationID)
	values[queue.ContentType], values[queue.ContentEncoding] = short(text(s.contentType)), short(text(s.encoding))
	values[queue.Type], values[queue.ReplyTo], values[queue.AppID] = short(s.Subject), short(replyQueue(text(s.replyTo))), short(text(s.groupID))
	if len(s.userID.Data) > 0 {
		values[queue.UserID] = s.userID.Data // a long one is cut, and checked against the login all the same
	}
	if c.addHeaders(s); len(c.headers) > 0 {
		values[queue.Headers] = c.headers
	}
	c.properties = values.Append(c.properties[:0])
	return c.properties
}

func short(value []byte) []byte {
	if len(value) > wire.MaxShort {
		return nil
	}
	return value
}

// replyQueue gives the name by which an AMQP 0-9-1 client reaches a queue's address.
func replyQueue(address []byte) []byte {
	if escaped, ok := bytes.CutPrefix(address, []byte(QueuePrefix)); ok {
		if name, err := url.PathUnescape(string(escaped)); err == nil {
			return []byte(name)
		}
	}
	return address
}

// identifier returns an ID as a short string, or else puts it in a header.
func (c *Converter) identifier(header string, id codec.Value) []byte {
	switch {
	case id.Kind == codec.Ulong:
		return strconv.AppendUint(nil, id.Uint(), 10)
	case id.Kind == codec.UUID:
		return uuid(id.Data)
	case id.IsText() && len(id.Data) <= wire.MaxShort:
		return id.Data
	case !id.IsNull():
		c.add([]byte(header), id)
	}
	return nil
}

func uuid(b []byte) []byte {
	return fmt.Appendf(nil, "urn:uuid:%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func (c *Converter) addHeaders(s *Sections) {
	if s.encoded {
		c.headers = c.headers.Append("x-amqp-1.0-sections", field.Bool(true))
	}
	if s.groupID.IsText() {
		c.add([]byte("JMSXGroupID"), s.groupID)
	}
	for key, value := range s.application.Pairs() {
		// These two are routing keys to AMQP 0-9-1, and mean nothing of the kind here.
		if name := string(key.Data); key.IsText() && name != "CC" && name != "BCC" {
			c.add(key.Data, value)
		}
	}
	for key, value := range s.annotations.Pairs() {
		switch name := text(key); {
		case string(name) == "x-opt-delivery-time" && (value.Kind == codec.Long || value.Kind == codec.Timestamp):
			if now := time.Now().UnixMilli(); value.Int() > now {
				c.headers = c.headers.Append("x-delay", field.Int(value.Int()-now))
			}
		case bytes.HasPrefix(name, []byte("x-")) && !bytes.HasPrefix(name, []byte("x-opt-jms-")):
			c.add(name, value)
		}
	}
}

func (c *Converter) add(key []byte, value codec.Value) {
	c.headers = appendField(c.headers, key, value)
}

func appendField(t field.Table, key []byte, value codec.Value) field.Table {
	if converted := toField(value); converted.Kind != field.Missing && len(key) <= wire.MaxShort {
		return t.Append(string(key), converted)
	}
	return t
}

// sameBytes gives the field kinds that are encoded as their AMQP 1.0 kinds' widest forms are.
var sameBytes = [codec.Described + 1]field.Kind{
	codec.Null: field.KindVoid, codec.Ubyte: field.KindUint8, codec.Ushort: field.KindUint16, codec.Uint: field.KindUint32,
	codec.Byte: field.KindInt8, codec.Short: field.KindInt16, codec.Int: field.KindInt32, codec.Long: field.KindInt64,
	codec.Float: field.KindFloat32, codec.Double: field.KindFloat64,
	codec.Binary: field.KindBytes, codec.String: field.KindString, codec.Symbol: field.KindString,
}

// toField converts a validated value. It gives a missing one if tables have no such type.
func toField(v codec.Value) field.Value {
	switch v.Kind {
	case codec.Bool:
		return field.Bool(v.Bool())
	case codec.Uint:
		return field.Value{Kind: field.KindUint32, Data: field.Int(int64(v.Uint())).Data[4:]}
	case codec.Int:
		return field.Value{Kind: field.KindInt32, Data: field.Int(v.Int()).Data[4:]}
	case codec.Long:
		return field.Int(v.Int())
	case codec.Ulong:
		if n := int64(v.Uint()); n >= 0 {
			return field.Int(n)
		}
		return field.String(strconv.FormatUint(v.Uint(), 10))
	case codec.Timestamp:
		return field.Timestamp(v.Int() / 1000)
	case codec.Char:
		return field.String(string(rune(v.Uint())))
	case codec.UUID:
		return field.Value{Kind: field.KindString, Data: uuid(v.Data)}
	case codec.Map:
		var t field.Table
		for key, value := range v.Pairs() {
			if key.IsText() {
				t = appendField(t, key.Data, value)
			}
		}
		return field.Nested(t)
	case codec.List, codec.Array:
		return toArray(v)
	}
	return field.Value{Kind: sameBytes[v.Kind], Data: v.Data}
}

func toArray(v codec.Value) field.Value {
	items := v.Items()
	if items.Len() > len(v.Data) {
		return field.Value{} // items that take no bytes could be any number
	}
	array := field.Array()
	for items.More() {
		if item := toField(items.Next()); item.Kind != field.Missing {
			array.Data = append(array.Data, field.Array(item).Data...)
		}
	}
	return array
}
