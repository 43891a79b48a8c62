package queue

import (
	"encoding/binary"
	"errors"

	"github.com/sluicemq/sluice/queue/field"
	"github.com/sluicemq/sluice/queue/wire"
)

// Property names one of AMQP 0-9-1's basic properties.
type Property uint8

// The properties, in their wire order.
const (
	ContentType Property = iota
	ContentEncoding
	Headers
	DeliveryMode
	Priority
	CorrelationID
	ReplyTo
	Expiration
	MessageID
	Timestamp
	Type
	UserID
	AppID
	ClusterID
	PropertyCount
)

var propertyNames = [PropertyCount]string{
	"content_type", "content_encoding", "headers", "delivery_mode", "priority", "correlation_id", "reply_to",
	"expiration", "message_id", "timestamp", "type", "user_id", "app_id", "cluster_id",
}

// String returns the property's name in the management API.
func (p Property) String() string { return propertyNames[p] }

func (p Property) flag() uint16 { return 0x8000 >> p }

func (p Property) read(r *wire.Reader) []byte {
	switch p {
	case Headers:
		return r.Long()
	case DeliveryMode, Priority:
		return r.Bytes(1)
	case Timestamp:
		return r.Bytes(8)
	}
	return r.Short()
}

func (p Property) append(dst, value []byte) []byte {
	switch p {
	case Headers:
		return wire.AppendLong(dst, value)
	case DeliveryMode, Priority, Timestamp:
		return append(dst, value...)
	}
	return wire.AppendShort(dst, value)
}

// Properties is an AMQP 0-9-1 property list as it is sent: flags, then values.
// It is read in place. Nil has no properties.
type Properties []byte

func (ps Properties) flags() uint16 {
	if len(ps) < 2 {
		return 0
	}
	return binary.BigEndian.Uint16(ps)
}

// Has reports whether the property is set.
func (ps Properties) Has(p Property) bool { return ps.flags()&p.flag() != 0 }

// Get returns a property's bytes without their length, or nil if it is not set.
func (ps Properties) Get(p Property) []byte {
	if !ps.Has(p) {
		return nil
	}
	flags, r := ps.flags(), wire.NewReader(ps[2:])
	for before := range p {
		if flags&before.flag() != 0 {
			before.read(&r)
		}
	}
	return p.read(&r)
}

// Uint returns DeliveryMode, Priority or Timestamp, or 0 if it is not set.
func (ps Properties) Uint(p Property) (n uint64) {
	for _, b := range ps.Get(p) {
		n = n<<8 | uint64(b)
	}
	return n
}

// Headers returns the headers table.
func (ps Properties) Headers() field.Table { return ps.Get(Headers) }

// Values returns every property, to change and then encode.
func (ps Properties) Values() (values PropertyValues) {
	r := wire.NewReader(ps)
	flags := r.Uint16()
	for p := range PropertyCount {
		if flags&p.flag() != 0 {
			values[p] = p.read(&r)
		}
	}
	return values
}

// With returns a copy in which p has the given bytes. Nil removes it.
func (ps Properties) With(p Property, value []byte) Properties {
	values := ps.Values()
	values[p] = value
	return values.Append(nil)
}

// Validate checks the encoding, and that of the headers.
func (ps Properties) Validate(maxNesting int) error {
	r := wire.NewReader(ps)
	flags := r.Uint16()
	if flags&3 != 0 {
		return errors.New("unknown property flags")
	}
	for p := Property(0); flags<<p != 0; p++ {
		if flags&p.flag() == 0 {
			continue
		}
		if value := p.read(&r); p == Headers {
			if err := field.Table(value).Validate(maxNesting); err != nil {
				return err
			}
		}
	}
	if r.Len() > 0 {
		return errors.New("bytes follow the last property")
	}
	return r.Err()
}

// PropertyValues holds each property's bytes, or nil where it is not set.
// DeliveryMode and Priority are one byte, and Timestamp eight.
type PropertyValues [PropertyCount][]byte

// Append appends the encoding of the values.
func (values *PropertyValues) Append(dst []byte) Properties {
	start, flags := len(dst), uint16(0)
	dst = append(dst, 0, 0)
	for p := range PropertyCount {
		if values[p] != nil {
			flags |= p.flag()
			dst = p.append(dst, values[p])
		}
	}
	binary.BigEndian.PutUint16(dst[start:], flags)
	return dst
}
