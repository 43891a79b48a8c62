package admin

import (
	"bytes"
	"errors"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
	"github.com/sluicemq/sluice/transport/messagejson"
)

// AnswerMessage is the AMQP gateway: a broker's Options.Commander.
func AnswerMessage(m *broker.CommandMessage) {
	if err := answerMessage(m); err != nil {
		_ = m.Reply(errorLine(err)) // if this fails too, there is nobody to tell
	}
}

func answerMessage(m *broker.CommandMessage) *queue.Error {
	command, err := ParseMessage(m.Key, string(m.Body))
	if err != nil {
		return err
	}
	// The reply is one message, so its bodies get half of that, and JSON the rest.
	bounds := &command.Query.Bounds
	if room := m.MaxReplyBytes / 2; bounds.Bytes < 0 || bounds.Bytes > room {
		bounds.Bytes = room
	}
	command.Query.OnWait = m.Detach
	answer, err := command.Run(m.Request)
	if err != nil {
		return err
	} else if answer.Listing == nil {
		return m.Reply(jsonLine(answer.Dispatcher))
	}
	reply := boundedBuffer{room: m.MaxReplyBytes - int64(len(messagejson.ListingEnd))}
	if failure := messagejson.WriteListing(&reply, answer.Listing); failure == nil {
		err = m.Reply(append(reply.buffer.Bytes(), messagejson.ListingEnd...))
	} else if !errors.As(failure, &err) {
		err = queue.ContentTooLarge.Errorf("the reply is larger than %d bytes (max-message-size); ask for fewer entries", m.MaxReplyBytes)
	}
	if err != nil {
		answer.Listing.Abandon()
	}
	return err
}

type boundedBuffer struct {
	buffer bytes.Buffer
	room   int64
}

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if int64(b.buffer.Len()+len(data)) > b.room {
		return 0, bytes.ErrTooLarge
	}
	return b.buffer.Write(data)
}
