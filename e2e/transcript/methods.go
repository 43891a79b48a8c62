// Package transcript speaks AMQP 0-9-1 as lines of text, one a method, so that a
// test can say exactly which frames it sends and expects, of Sluice or of RabbitMQ.
//
// A line is a method's name and those of its fields that are not zero:
//
//	queue.declare queue=jobs durable arguments={"x-max-priority":5}
//	basic.publish key=jobs priority=3 body="two words"
//
// A table is JSON without spaces. Any value may also be given as bytes, 0x00ff.
package transcript

import "strings"

// A method lists its fields in wire order, each as name:kind. The kinds are b
// for a bit, s and S for short and long strings, F for a table, and the width of a number.
type method struct {
	class, id uint16
	fields    string
}

const (
	closeFields   = "code:2 text:s class:2 method:2"
	bindingFields = "_:2 destination:s source:s key:s no-wait:b arguments:F"
)

var methods = map[string]method{
	"connection.start":    {10, 10, "major:1 minor:1 properties:F mechanisms:S locales:S"},
	"connection.start-ok": {10, 11, "properties:F mechanism:s response:S locale:s"},
	"connection.tune":     {10, 30, "channels:2 frame:4 heartbeat:2"},
	"connection.tune-ok":  {10, 31, "channels:2 frame:4 heartbeat:2"},
	"connection.open":     {10, 40, "vhost:s _:s _:b"},
	"connection.open-ok":  {10, 41, "_:s"},
	"connection.close":    {10, 50, closeFields},
	"connection.close-ok": {10, 51, ""},

	"channel.open":     {20, 10, "_:s"},
	"channel.open-ok":  {20, 11, "_:S"},
	"channel.flow":     {20, 20, "active:b"},
	"channel.flow-ok":  {20, 21, "active:b"},
	"channel.close":    {20, 40, closeFields},
	"channel.close-ok": {20, 41, ""},

	"exchange.declare":    {40, 10, "_:2 exchange:s type:s passive:b durable:b auto-delete:b internal:b no-wait:b arguments:F"},
	"exchange.declare-ok": {40, 11, ""},
	"exchange.delete":     {40, 20, "_:2 exchange:s if-unused:b no-wait:b"},
	"exchange.delete-ok":  {40, 21, ""},
	"exchange.bind":       {40, 30, bindingFields},
	"exchange.bind-ok":    {40, 31, ""},
	"exchange.unbind":     {40, 40, bindingFields},
	"exchange.unbind-ok":  {40, 51, ""},

	"queue.declare":    {50, 10, "_:2 queue:s passive:b durable:b exclusive:b auto-delete:b no-wait:b arguments:F"},
	"queue.declare-ok": {50, 11, "queue:s messages:4 consumers:4"},
	"queue.bind":       {50, 20, "_:2 queue:s exchange:s key:s no-wait:b arguments:F"},
	"queue.bind-ok":    {50, 21, ""},
	"queue.purge":      {50, 30, "_:2 queue:s no-wait:b"},
	"queue.purge-ok":   {50, 31, "messages:4"},
	"queue.delete":     {50, 40, "_:2 queue:s if-unused:b if-empty:b no-wait:b"},
	"queue.delete-ok":  {50, 41, "messages:4"},
	"queue.unbind":     {50, 50, "_:2 queue:s exchange:s key:s arguments:F"},
	"queue.unbind-ok":  {50, 51, ""},

	"basic.qos":        {60, 10, "size:4 count:2 global:b"},
	"basic.qos-ok":     {60, 11, ""},
	"basic.consume":    {60, 20, "_:2 queue:s consumer:s no-local:b no-ack:b exclusive:b no-wait:b arguments:F"},
	"basic.consume-ok": {60, 21, "consumer:s"},
	"basic.cancel":     {60, 30, "consumer:s no-wait:b"},
	"basic.cancel-ok":  {60, 31, "consumer:s"},
	"basic.publish":    {60, 40, "_:2 exchange:s key:s mandatory:b immediate:b"},
	"basic.return":     {60, 50, "code:2 text:s exchange:s key:s"},
	"basic.deliver":    {60, 60, "consumer:s tag:8 redelivered:b exchange:s key:s"},
	"basic.get":        {60, 70, "_:2 queue:s no-ack:b"},
	"basic.get-ok":     {60, 71, "tag:8 redelivered:b exchange:s key:s messages:4"},
	"basic.get-empty":  {60, 72, "_:s"},
	"basic.ack":        {60, 80, "tag:8 multiple:b"},
	"basic.reject":     {60, 90, "tag:8 requeue:b"},
	"basic.recover":    {60, 110, "requeue:b"},
	"basic.recover-ok": {60, 111, ""},
	"basic.nack":       {60, 120, "tag:8 multiple:b requeue:b"},

	"confirm.select":    {85, 10, "no-wait:b"},
	"confirm.select-ok": {85, 11, ""},
	"tx.select":         {90, 10, ""},
	"tx.select-ok":      {90, 11, ""},
	"tx.commit":         {90, 20, ""},
	"tx.commit-ok":      {90, 21, ""},
	"tx.rollback":       {90, 30, ""},
	"tx.rollback-ok":    {90, 31, ""},
}

// properties are those of a message, in the order of their flags.
var properties = parseLayout("content-type:s content-encoding:s headers:F delivery-mode:1 priority:1 correlation-id:s " +
	"reply-to:s expiration:s message-id:s timestamp:8 type:s user-id:s app-id:s cluster-id:s")

type slot struct {
	name string
	kind byte
}

func parseLayout(fields string) (layout []slot) {
	for f := range strings.FieldsSeq(fields) {
		layout = append(layout, slot{f[:len(f)-2], f[len(f)-1]})
	}
	return layout
}

func hasContent(name string) bool {
	return name == "basic.publish" || name == "basic.return" || name == "basic.deliver" || name == "basic.get-ok"
}
