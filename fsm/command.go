package fsm

import (
	"reflect"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// An op is a command's code in the log. Codes are stored: never reuse one.
type op uint8

// The hot commands have codecs of their own, and give no Reply.
const (
	opPublish op = iota + 1
	opChunk
	opSettle
	opCredit
)

// commands gives every other command its op. They are encoded with msgpack.
var commands = map[op]Command{
	16: &BeginEpoch{}, 17: &EndEpoch{}, 18: &ForgetMember{}, 19: &ReportDisk{}, 20: &Digest{},
	24: &Sync{}, 25: &CloseChannel{}, 26: &CloseConnection{}, 27: &SetPrefetch{}, 28: &Recover{},
	29: &Commit{}, 30: &Rollback{},
	32: &DeclareQueue{}, 33: &DeleteQueue{}, 34: &PurgeQueue{}, 35: &PauseQueue{},
	40: &DeclareExchange{}, 41: &DeleteExchange{}, 42: &Bind{}, 43: &Unbind{},
	48: &Consume{}, 49: &Cancel{}, 50: &Take{}, 51: &SettleLease{}, 52: &Move{},
	64: &PutUser{}, 65: &DeleteUser{}, 66: &SetPermission{}, 67: &PutVhost{}, 68: &DeleteVhost{},
	72: &PutPolicy{}, 73: &DeletePolicy{}, 74: &Import{}, 75: &NameCluster{},
}

var ops = func() map[reflect.Type]op {
	byType := map[reflect.Type]op{}
	for code, c := range commands {
		byType[reflect.TypeOf(c)] = code
	}
	return byType
}()

// A Command is a change that gets exactly one Replied effect, unless its
// channel has failed.
type Command interface {
	// apply either makes the change and fills in the call's reply, or changes
	// nothing and returns why.
	apply(c *call) *queue.Error
}

// A Caller is who sends a command. Permissions are checked before proposing.
type Caller struct {
	Vhost string `codec:",omitempty"`
	User  string `codec:",omitempty"`
	// Connection is unique within the epoch. It is 0 for a one-off request,
	// which can own nothing, and may reach its user's exclusive queues.
	Connection uint64 `codec:",omitempty"`
	// Administrator lets a one-off request reach anyone's exclusive queues.
	Administrator bool `codec:",omitempty"`
	// Strict makes a refusal fail the channel, as AMQP 0-9-1 does, so that the
	// commands already sent behind it do nothing.
	Strict bool `codec:",omitempty"`
}

// AppendCommand appends a command to a batch.
func AppendCommand(dst []byte, channel uint64, caller Caller, c Command) []byte {
	payload := append(wire.AppendCounted(nil, wire.Pack(&caller)), wire.Pack(c)...)
	return append(appendFrame(dst, ops[reflect.TypeOf(c)], channel, len(payload)), payload...)
}

// A call is one command being applied.
type call struct {
	*Machine
	Caller
	address
	reply Reply
}

func (m *Machine) applyCommand(at address, prototype Command, payload []byte) {
	c := &call{Machine: m, address: at}
	command := reflect.New(reflect.TypeOf(prototype).Elem()).Interface().(Command)
	r := wire.NewReader(payload)
	if wire.Unpack(r.Counted(), &c.Caller) != nil || wire.Unpack(r.Rest(), command) != nil {
		m.malformed(at)
		return
	}
	if _, closing := command.(*CloseChannel); !closing && at.failed() {
		return
	}
	if _, own := command.(clusterCommand); own != (at.epoch.ID == 0) {
		return
	}
	c.reply.Err = command.apply(c)
	if c.reply.Err != nil && c.Strict {
		m.fail(at, c.reply.Err, ByCommand)
	} else if effect := m.emit(at, Replied); effect != nil {
		reply := c.reply
		effect.Reply = &reply
	}
}

func (m *Machine) malformed(at address) {
	if at.epoch.ID != 0 {
		m.fail(at, queue.InternalError.Errorf("a command could not be decoded"), ByBroker)
	}
}

// A clusterCommand comes from a node and not from a client, outside any epoch.
type clusterCommand interface {
	Command
	fromCluster()
}

// Sync changes nothing. Once it is applied, the node's state includes all that
// was committed before it was sent, which makes a read linearizable.
type Sync struct{}

func (*Sync) apply(*call) *queue.Error { return nil }

// Digest has every node hash its state at this entry, whose index is the reply's ID.
type Digest struct{}

func (*Digest) apply(c *call) *queue.Error {
	c.output.Digest, c.reply.ID = true, c.Index
	return nil
}
