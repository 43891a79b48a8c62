package workload

import (
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/sluicemq/sluice/jepsen/history"
)

// thrice gives each node of three a copy of the worker.
func thrice(w worker) []worker { return []worker{w, w, w} }

// plainQueues has competing consumers, a fan-out, an exclusive consumer, and
// messages that expire or are rejected into a dead-letter queue.
func plainQueues() workload {
	deadLettering := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
	work, dead := queue{name: "work", arguments: deadLettering}, queue{name: "dead"}
	left, right := queue{name: "left", exchange: "both"}, queue{name: "right", exchange: "both"}
	expiring := direct(work.name)
	expiring.expiration = "40"
	fanOut := route{exchange: "both", queues: []string{left.name, right.name}}
	competing := consumer{queue: work, prefetch: 10, requeues: 10, rejects: 20}
	alone := consumer{queue: right, prefetch: 50, exclusive: true}
	return workload{
		exchanges: []exchange{{name: "both"}},
		queues:    []queue{work, dead, left, right},
		workers: append(thrice(publisher(direct(work.name), direct(work.name), expiring, fanOut)),
			competing.run, competing.run, alone.run, alone.run, consumer{queue: left, prefetch: 20}.run, consumer{queue: dead, prefetch: 20}.run),
	}
}

func transactions() workload {
	debits, credits := queue{name: "debits"}, queue{name: "credits"}
	return workload{
		queues: []queue{debits, credits},
		workers: append(thrice(transactor(direct(debits.name), direct(credits.name))),
			consumer{queue: debits, prefetch: 20, requeues: 10, transactional: true}.run, consumer{queue: credits, prefetch: 20}.run),
	}
}

// overflow publishes faster than it consumes, so that its limit is always near.
// A fan-out or a transaction that the limit refuses must reach no other queue.
func overflow() workload {
	const limit = 12
	limited := queue{name: "limited", exchange: "limited-too", arguments: amqp.Table{"qpid.max_count": limit}, rules: history.Rules{Limit: limit}}
	roomy := queue{name: "roomy", exchange: "limited-too"}
	fanOut := route{exchange: "limited-too", queues: []string{limited.name, roomy.name}}
	return workload{
		exchanges: []exchange{{name: "limited-too"}},
		queues:    []queue{limited, roomy},
		workers: append(thrice(publisher(direct(limited.name), fanOut)),
			transactor(direct(limited.name), direct(roomy.name)), consumer{queue: limited, prefetch: 8, requeues: 10}.run),
	}
}

// consumableTopic records every subscriber's deliveries under the backlog, so a
// message that goes to two of them is a repeat.
func consumableTopic() workload {
	const backlog = "topic/jobs"
	w := workload{exchanges: []exchange{{"jobs", amqp.Table{"x-distributor": "ConsumableQueue"}}}}
	for _, name := range []string{"subscriber-1", "subscriber-2", "subscriber-3"} {
		q := queue{name: name, exchange: "jobs", backlog: backlog}
		w.queues, w.workers = append(w.queues, q), append(w.workers, consumer{queue: q, prefetch: 5, requeues: 10}.run)
	}
	w.workers = append(w.workers, slices.Repeat([]worker{publisher(route{exchange: "jobs", queues: []string{backlog}})}, 2)...)
	return w
}
