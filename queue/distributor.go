package queue

import (
	"maps"
	"slices"
	"strings"
)

// DistributorKey is the exchange argument that names a distributor.
const DistributorKey = "x-distributor"

// A Distributor decides what an exchange does with each message. It runs in
// the state machine on every node, so it must be deterministic, keep no state,
// and be registered on all nodes before an exchange names it.
type Distributor interface {
	// KeepsBacklog reports whether the exchange has a backlog queue, whose
	// messages each go to one consumer on a queue with a matching binding.
	KeepsBacklog() bool
	// Distribute sends one message along its route.
	Distribute(route Route)
}

// A Route is one message at one exchange.
type Route interface {
	// Head returns the message's head.
	Head() *Head
	// ToBindings copies the message to every destination whose binding matches.
	ToBindings()
	// ToBacklog puts the message in the exchange's backlog.
	ToBacklog()
}

var distributors = map[string]Distributor{}

// RegisterDistributor makes a distributor available as "name,version". The
// first version registered also answers to the bare name, so that an exchange
// keeps its meaning when another is added. Call it from an init function.
func RegisterDistributor(name, version string, d Distributor) {
	distributors[name+","+version] = d
	if distributors[name] == nil {
		distributors[name] = d
	}
}

// FindDistributor returns the distributor registered as "name" or "name,version".
func FindDistributor(name string) (Distributor, bool) {
	d, ok := distributors[name]
	return d, ok
}

func readDistributor(a *Arguments) Distributor {
	name := a.Text(DistributorKey)
	d, ok := FindDistributor(name)
	if ok {
		return d
	}
	if a.Has(DistributorKey) {
		a.Refuse(DistributorKey, "%q is not one of %s", name, strings.Join(slices.Sorted(maps.Keys(distributors)), "; "))
	}
	return broadcast{}
}

func init() {
	RegisterDistributor("Broadcast", "1.0", broadcast{})
	RegisterDistributor("ConsumableQueue", "1.0", consumableQueue{})
}

// broadcast is ordinary routing.
type broadcast struct{}

func (broadcast) KeepsBacklog() bool     { return false }
func (broadcast) Distribute(route Route) { route.ToBindings() }

// consumableQueue hands each message to exactly one subscriber.
type consumableQueue struct{}

func (consumableQueue) KeepsBacklog() bool     { return true }
func (consumableQueue) Distribute(route Route) { route.ToBacklog() }
