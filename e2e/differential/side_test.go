package differential

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/e2e/transcript"
	"github.com/sluicemq/sluice/jepsen/rig"
)

// The channels that get random operations are numbered from 1. One more looks at the queues.
const (
	channels = 3
	observer = channels + 1
)

// A side is one broker under comparison.
type side struct {
	t    *testing.T
	conn *transcript.Conn
	open [observer + 1]bool
	// heard is what each channel has been sent during the current step.
	heard [observer + 1][]transcript.Line
	// queues are those that may exist.
	queues map[string]bool
}

func newSide(t *testing.T, url string) *side {
	conn, err := transcript.Dial(url)
	rig.Must(t, err)
	t.Cleanup(conn.Close)
	return &side{t: t, conn: conn, queues: map[string]bool{}}
}

func (s *side) send(channel uint16, text string) {
	if err := s.conn.Send(channel, transcript.Parse(text)); err != nil {
		s.t.Fatalf("%s: %v", text, err)
	}
}

// call sends a method, and returns its reply or the close of its channel.
// Whatever else arrives meanwhile is added to heard.
func (s *side) call(channel uint16, text, reply string) transcript.Line {
	if !s.open[channel] {
		s.open[channel] = true
		s.call(channel, "channel.open", "channel.open-ok")
	}
	s.send(channel, text)
	for {
		from, line, err := s.conn.Receive()
		if err != nil || from == 0 {
			s.t.Fatalf("the connection ended after %s: %s %v", text, line, err)
		}
		if line.Name == "channel.close" {
			s.send(from, "channel.close-ok")
		}
		closed := strings.HasPrefix(line.Name, "channel.close")
		s.open[from] = !closed
		if from == channel && (closed || strings.HasPrefix(line.Name, reply)) {
			return line
		}
		s.heard[from] = append(s.heard[from], line)
	}
}

// do begins a step with its operation.
func (s *side) do(channel uint16, text string) {
	clear(s.heard[:])
	s.flush(channel)
	line := transcript.Parse(text)
	switch line.Name {
	case "basic.publish", "basic.ack", "basic.nack", "basic.reject":
		s.send(channel, text)
		s.flush(channel)
		return
	case "queue.declare":
		s.queues[line.Fields["queue"]] = true
	}
	reply := s.call(channel, text, line.Name+"-")
	s.heard[channel] = append(s.heard[channel], reply)
}

// flush receives what the channel has been sent so far.
func (s *side) flush(channel uint16) {
	if reply := s.call(channel, "channel.flow active", "channel.flow-ok"); reply.Name != "channel.flow-ok" {
		s.heard[channel] = append(s.heard[channel], reply)
	}
}

// observe returns all that the step has caused so far, and the state of the queues.
func (s *side) observe() (report []string) {
	for _, name := range slices.Sorted(maps.Keys(s.queues)) {
		if reply := s.call(observer, "queue.declare passive queue="+name, "queue.declare-ok"); reply.Name == "queue.declare-ok" {
			report = append(report, "then "+reply.String())
		} else {
			delete(s.queues, name)
		}
	}
	for channel := uint16(1); channel <= channels; channel++ {
		s.flush(channel)
		for _, line := range s.heard[channel] {
			report = append(report, fmt.Sprint(channel, " ", withoutAllowedDifferences(line)))
		}
	}
	// RabbitMQ's confirms, deliveries and replies come from different processes, in any order.
	slices.Sort(report)
	return report
}

var (
	deathTime = regexp.MustCompile(`"time":\d+`)
	// RabbitMQ's classic queues do not count deliveries.
	deliveryCount = regexp.MustCompile(`"x-delivery-count":\d+,|,?"x-delivery-count":\d+`)
)

// withoutAllowedDifferences leaves out error texts, times and counts that only one broker keeps.
func withoutAllowedDifferences(line transcript.Line) transcript.Line {
	line.Fields = maps.Clone(line.Fields)
	switch line.Name {
	case "channel.close":
		delete(line.Fields, "text")
	case "basic.ack", "basic.nack": // only one confirm is due at a time
		line.Fields = map[string]string{"tag": line.Fields["tag"]}
	}
	line.Fields["headers"] = deliveryCount.ReplaceAllString(deathTime.ReplaceAllString(line.Fields["headers"], `"time":0`), "")
	if len(line.Fields["headers"]) <= len("{}") {
		delete(line.Fields, "headers")
	}
	return line
}
