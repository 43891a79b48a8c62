package messaging

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/rig"
)

// These rules show only with many messages or with clients that race.
func TestManyMessages(t *testing.T) {
	c := rig.Start(t, 3)
	for name, test := range map[string]func(*testing.T, *rig.Cluster){
		"groups keep their order":       groupsKeepTheirOrder,
		"a hash ring spreads and stays": hashRingSpreadsAndStays,
		"transactions are seen whole":   transactionsAreSeenWhole,
		"racing duplicates enter once":  racingDuplicatesEnterOnce,
		"timers outlast one log entry":  timersOutlastOneEntry,
	} {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
	c.Verify()
}

// publishAll returns once the messages have been enqueued.
func publishAll(ch *rig.Channel, exchange string, count int, message func(i int) (key string, m amqp.Publishing)) {
	for i := range count {
		key, m := message(i)
		ch.Must(ch.Publish(exchange, key, false, false, m))
	}
	ch.Must(ch.Flow(true))
}

// Consumers come and go, and requeue. A key's messages must be acked in order, by one holder at a time.
func groupsKeepTheirOrder(t *testing.T, c *rig.Cluster) {
	const keys, total = 7, 1400
	seed := rand.Uint64()
	t.Log("seed", seed)
	ch := c.Nodes[0].Channel()
	ch.Declare("groups", amqp.Table{"x-group-header": "key"})
	publishAll(ch, "", total, func(i int) (string, amqp.Publishing) {
		return "groups", amqp.Publishing{Headers: amqp.Table{"key": strconv.Itoa(i % keys)}, Body: []byte(strconv.Itoa(i))}
	})
	var mu sync.Mutex
	var next [keys]int
	acked, workers, finished := 0, map[string]bool{}, make(chan struct{})
	var working sync.WaitGroup
	defer working.Wait()
	defer close(finished)
	for i, n := range c.Nodes {
		conn, random := n.Dial(), rand.New(rand.NewPCG(seed, uint64(i)))
		session := func() error {
			ch, err := conn.Channel()
			if err != nil {
				return err
			}
			defer func() { _ = ch.Close() }()
			_ = ch.Qos(1+random.IntN(5), 0, false) // a failure shows in the next call
			deliveries, err := ch.Consume("groups", "", false, false, false, false, nil)
			for left := random.IntN(60); err == nil && left > 0; left-- {
				select {
				case d := <-deliveries:
					number, _ := strconv.Atoi(string(d.Body))
					mu.Lock()
					if number/keys != next[number%keys] {
						t.Errorf("key %d went from %d to %d", number%keys, next[number%keys]-1, number/keys)
					}
					next[number%keys], workers[n.Name] = number/keys+1, true
					acked++
					mu.Unlock()
					err = d.Ack(false)
				case <-finished:
					return amqp.ErrClosed
				}
			}
			return err
		}
		working.Go(func() {
			for session() == nil {
			}
		})
	}
	rig.Eventually(t, "every message", func() error {
		mu.Lock()
		defer mu.Unlock()
		if acked < total || len(workers) < 2 {
			return fmt.Errorf("%d were acked, by %v", acked, workers)
		}
		return nil
	})
}

func hashRingSpreadsAndStays(t *testing.T, c *rig.Cluster) {
	const keys = 2000
	ch := c.Nodes[1].Channel()
	for _, by := range []struct {
		name      string
		arguments amqp.Table
		message   func(key string) (string, amqp.Publishing)
	}{
		{"key", nil, func(key string) (string, amqp.Publishing) { return key, amqp.Publishing{} }},
		{"header", amqp.Table{"hash-header": "h"}, func(key string) (string, amqp.Publishing) {
			return "", amqp.Publishing{Headers: amqp.Table{"h": key}}
		}},
		{"property", amqp.Table{"hash-property": "message_id"}, func(key string) (string, amqp.Publishing) {
			return "", amqp.Publishing{MessageId: key}
		}},
	} {
		ch.Must(ch.ExchangeDeclare(by.name, "x-consistent-hash", true, false, false, false, by.arguments))
		reader := c.Nodes[2].Channel()
		arrivals := make(chan amqp.Delivery, keys)
		bind := func(name, weight string) {
			ch.Declare(by.name+name, nil)
			ch.Must(ch.QueueBind(by.name+name, weight, by.name, false, nil))
			deliveries, err := reader.Consume(by.name+name, name, true, false, false, false, nil)
			ch.Must(err)
			go func() {
				for d := range deliveries {
					arrivals <- d
				}
			}()
		}
		place := func() (places map[string]string, shares map[string]int) {
			publishAll(ch, by.name, keys, func(i int) (string, amqp.Publishing) {
				key, m := by.message(strconv.Itoa(i))
				m.Body = []byte(strconv.Itoa(i))
				return key, m
			})
			places, shares = map[string]string{}, map[string]int{}
			for range keys {
				d := rig.Receive(t, arrivals)
				places[string(d.Body)] = d.ConsumerTag
				shares[d.ConsumerTag]++
			}
			return places, shares
		}
		bind("light", "1")
		bind("heavy", "3")
		before, shares := place()
		if light := shares["light"]; len(before) != keys || light < keys*18/100 || light > keys*32/100 {
			t.Errorf("by %s, weights of 1 and 3 gave %v", by.name, shares)
		}
		bind("new", "1")
		after, shares := place()
		maps.DeleteFunc(after, func(key, place string) bool { return place == "new" || place == before[key] })
		if len(after) > 0 || shares["new"] < keys/10 {
			t.Errorf("by %s, a new queue moved %d keys between the old ones, and gave %v", by.name, len(after), shares)
		}
	}
}

func transactionsAreSeenWhole(t *testing.T, c *rig.Cluster) {
	const batch, batches = 10, 30
	reader := c.Nodes[1].Channel()
	reader.Declare("left", nil)
	reader.Declare("right", nil)
	writer, err := c.Nodes[0].Dial().Channel()
	reader.Must(err)
	reader.Must(writer.Tx())
	written := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < batch*batches && err == nil; i++ {
			// Large enough that a transaction spans log entries. A failure shows in the commit.
			_ = writer.Publish("", "left", false, false, amqp.Publishing{Body: make([]byte, 40_000)})
			_ = writer.Publish("", "right", false, false, amqp.Publishing{})
			if i%batch == batch-1 {
				err = writer.TxCommit()
			}
		}
		written <- err
	}()
	for done := false; !done; {
		done = len(written) > 0
		left := c.Nodes[1].Queue("left").Messages
		right := c.Nodes[2].Queue("right").Messages
		if left%batch != 0 || right%batch != 0 || right < left || done && left != batch*batches {
			t.Fatalf("saw %d on the left, and then %d on the right", left, right)
		}
	}
	reader.Must(<-written)
}

func racingDuplicatesEnterOnce(t *testing.T, c *rig.Cluster) {
	const ids = 3000
	var racing sync.WaitGroup
	for _, n := range c.Nodes {
		ch := n.Channel()
		ch.Declare("once", amqp.Table{"x-deduplication-window": 3_600_000})
		racing.Go(func() {
			publishAll(ch, "", ids, func(i int) (string, amqp.Publishing) { return "once", amqp.Publishing{MessageId: strconv.Itoa(i)} })
		})
	}
	racing.Wait()
	if q := c.Nodes[0].Queue("once"); q.Messages != ids || q.Dropped["duplicate"] != 2*ids {
		t.Errorf("the queue is %+v", q)
	}
}

// One commit makes more messages due at one moment than a log entry may attend to.
func timersOutlastOneEntry(t *testing.T, c *rig.Cluster) {
	const count = 12_000
	ch := c.Nodes[0].Channel()
	ch.Declare("expired", nil)
	ch.Declare("expiring", amqp.Table{"x-message-ttl": 50, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "expired"})
	deliveries := ch.Subscribe("expired", 0, nil)
	writer, err := ch.Conn.Channel()
	ch.Must(err)
	ch.Must(writer.Tx())
	for i := range count {
		ch.Must(writer.Publish("", "expiring", false, false, amqp.Publishing{Headers: amqp.Table{"x-delay": 50}, Body: []byte(strconv.Itoa(i))}))
	}
	ch.Must(writer.TxCommit())
	for i := range count {
		if d := rig.Receive(t, deliveries); string(d.Body) != strconv.Itoa(i) {
			t.Fatalf("dead letter %d is %s", i, d.Body)
		}
	}
}
