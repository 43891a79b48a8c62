package httpapi

import (
	"math"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
)

// RateJSON is messages a second, over the last five seconds.
type RateJSON struct {
	Rate float64 `json:"rate"`
}

// MessageStatsJSON is exact counts of messages, each with its rate. Publish
// counts a message once for each queue that took it.
type MessageStatsJSON struct {
	Publish        uint64   `json:"publish"`
	PublishDetails RateJSON `json:"publish_details"`
	// DeliverGet is Deliver and DeliverNoAck together.
	DeliverGet          uint64   `json:"deliver_get"`
	DeliverGetDetails   RateJSON `json:"deliver_get_details"`
	Deliver             uint64   `json:"deliver"`
	DeliverDetails      RateJSON `json:"deliver_details"`
	DeliverNoAck        uint64   `json:"deliver_no_ack"`
	DeliverNoAckDetails RateJSON `json:"deliver_no_ack_details"`
	Redeliver           uint64   `json:"redeliver"`
	RedeliverDetails    RateJSON `json:"redeliver_details"`
	Ack                 uint64   `json:"ack"`
	AckDetails          RateJSON `json:"ack_details"`
	// DropUnroutable is counted for the cluster as a whole.
	DropUnroutable        uint64   `json:"drop_unroutable,omitzero"`
	DropUnroutableDetails RateJSON `json:"drop_unroutable_details,omitzero"`
}

func describeTraffic(count broker.Traffic[uint64], rates broker.Traffic[float64]) MessageStatsJSON {
	rate := func(r float64) RateJSON { return RateJSON{math.Round(r*10) / 10} }
	return MessageStatsJSON{
		count.Published, rate(rates.Published), count.Delivered, rate(rates.Delivered),
		count.Delivered - count.AutoAcked, rate(rates.Delivered - rates.AutoAcked), count.AutoAcked, rate(rates.AutoAcked),
		count.Redelivered, rate(rates.Redelivered), count.Acked, rate(rates.Acked), count.Unroutable, rate(rates.Unroutable),
	}
}

// QueueTotalsJSON is the messages in a set of queues.
type QueueTotalsJSON struct {
	Messages               int64 `json:"messages"`
	MessagesReady          int64 `json:"messages_ready"`
	MessagesUnacknowledged int64 `json:"messages_unacknowledged"`
	MessagesDelayed        int64 `json:"messages_delayed"`
}

// totals is the sums over a set of queues.
type totals struct {
	QueueTotalsJSON
	queues, consumers int
	counts            broker.Traffic[uint64]
	rates             broker.Traffic[float64]
}

// sumQueues returns the totals of each vhost in c.vhosts that has a queue.
func (c *call) sumQueues() (map[string]totals, *queue.Error) {
	byVhost, err := c.visibleQueues()
	sums, rates := map[string]totals{}, c.broker.Rates()
	for _, queues := range byVhost {
		var sum totals
		var vhost string
		for _, one := range viewQueues(c, queues, func(_ *fsm.Machine, q *fsm.Queue, _ int64) totals {
			vhost = q.Vhost().Name
			messages := QueueTotalsJSON{q.Live.Count, q.Ready.Count, q.Unacked.Count, q.Delayed().Count}
			return totals{messages, 1, len(q.Consumers()), broker.TrafficOf(&q.Stats), rates[q.ID]}
		}) {
			sum.add(one)
		}
		sums[vhost] = sum
	}
	return sums, err
}

func (t *totals) add(u *totals) {
	t.Messages += u.Messages
	t.MessagesReady += u.MessagesReady
	t.MessagesUnacknowledged += u.MessagesUnacknowledged
	t.MessagesDelayed += u.MessagesDelayed
	t.queues += u.queues
	t.consumers += u.consumers
	t.counts.Add(u.counts)
	t.rates.Add(u.rates)
}
