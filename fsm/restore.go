package fsm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/selector"
	"github.com/sluicemq/sluice/queue/wire"
)

// Restore returns the machine that Image.Encode described. The caller has
// checked the snapshot's checksum.
func Restore(snapshot []byte, reader queue.BlobReader) (*Machine, error) {
	r := wire.NewReader(snapshot)
	var head imageHead
	if err := wire.Unpack(r.Counted(), &head); err != nil {
		return nil, err
	}
	if head.Format > FormatVersion {
		return nil, fmt.Errorf("the snapshot has format %d, which needs a newer Sluice", head.Format)
	}
	m := empty(reader)
	m.Counters = head.Counters
	for _, member := range head.Members {
		m.members[member.ID] = &member
	}
	for _, user := range head.Users {
		m.users[user.Name] = user
	}
	for _, v := range head.Vhosts {
		m.addVhost(v.VhostState)
	}
	for _, e := range head.Epochs {
		m.epochs[e.State.ID] = newEpoch(e.State)
	}
	var consumed []*queueImage
	for range head.Queues {
		image := new(queueImage)
		if err := wire.Unpack(r.Counted(), image); err != nil {
			return nil, err
		}
		if err := m.restoreQueue(image); err != nil {
			return nil, err
		}
		if len(image.Takers) > 0 {
			consumed = append(consumed, image)
		}
	}
	for i := range head.Vhosts {
		if err := m.restoreExchanges(&head.Vhosts[i]); err != nil {
			return nil, err
		}
	}
	return m, m.restoreChannels(head.Epochs, consumed)
}

func (m *Machine) restoreQueue(image *queueImage) error {
	index, err := image.Index.Restore(m.pager)
	if err != nil {
		return err
	}
	q, v := &Queue{QueueState: image.State, Index: index}, m.vhosts[image.Vhost]
	options, refusal := q.check(v)
	if refusal != nil {
		return refusal
	}
	q.options = options
	m.register(v, q)
	if q.Owner.Epoch != 0 {
		m.epochs[q.Owner.Epoch].own(q)
	}
	for _, g := range image.Groups {
		q.putGroup(g)
	}
	q.restoreSightings(image.Sightings)
	m.setTimer(timer{queue: q.ID}, new(int64), q.Due)
	return nil
}

func (m *Machine) restoreExchanges(image *vhostImage) error {
	v := m.vhosts[image.Name]
	for _, d := range image.Exchanges {
		x, err := v.newExchange(d)
		if err != nil {
			return err
		}
		v.exchanges[x.Name] = x
		if topic, needed := x.topicDefinition(); needed {
			x.topic = v.queues[topic.Name]
			x.topic.exchange = x
		}
	}
	if image.Bindings != nil {
		for _, b := range image.Bindings.Value {
			v.addBinding(b)
		}
	}
	return m.restorePolicies(image)
}

func (m *Machine) restorePolicies(image *vhostImage) error {
	v := m.vhosts[image.Name]
	for i := range image.Policies {
		if _, err := v.setPolicy(&image.Policies[i]); err != nil {
			return err
		}
	}
	if len(v.policies) > 0 {
		m.govern(v, func(*Queue) bool { return true })
	}
	return nil
}

func (m *Machine) restoreChannels(epochs []epochImage, consumed []*queueImage) error {
	consumers := map[uint64]*Consumer{}
	gone := &Queue{gone: true}
	for _, e := range epochs {
		for _, image := range e.Channels {
			ch := address{m.epochs[e.State.ID], image.ID}.open()
			ch.channelState, ch.unacked = image.State, len(image.Holds)
			m.setTimer(timer{epoch: e.State.ID, channel: image.ID}, new(int64), ch.Deadline)
			for _, c := range image.Consumers {
				filter, err := selector.Parse(c.State.Selector)
				if err != nil {
					return err
				}
				consumers[c.State.Serial] = &Consumer{ConsumerState: c.State, channel: ch, queue: m.queues[c.Queue], selector: filter}
			}
			for _, h := range image.Holds {
				ch.holds = append(ch.holds, hold{h.State, cmp.Or(m.queues[h.Queue], gone), consumers[h.Consumer]})
			}
		}
	}
	for c := range inOrder(consumers) {
		attach(c.channel, c.queue, c)
	}
	for _, image := range consumed {
		q := m.queues[image.State.ID]
		for _, t := range image.Takers {
			link(consumers[t.Serial], q).cursors = slices.Clone(t.Cursors)
		}
		for _, serial := range image.Line {
			consumers[serial].taker(q).joinLine()
		}
	}
	return nil
}
