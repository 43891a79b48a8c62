package queue

import (
	"cmp"
	"slices"
	"sort"
	"strconv"
)

// maxHashWeight bounds the points that one binding puts on the ring.
const maxHashWeight = 1000

// pointsPerWeight evens out the shares of bindings with small weights.
const pointsPerWeight = 128

// Layers are merged freely up to smallLayer points, and never beyond largeLayer.
const (
	smallLayer = 1 << 12
	largeLayer = 1 << 20
)

// hashRouter places each destination on a ring, so that adding or removing one
// moves only its own share of the keys.
//
// A ring can have millions of points, which take seconds to sort. So it is kept
// as a few layers, and a change of bindings works on at most largeLayer of them at a time.
type hashRouter struct {
	header   string
	property Property
	layers   []*layer
}

// A layer holds all the points of some bindings, in order.
type layer struct {
	points []point
	// removed holds the bindings whose points are still to be taken out. They
	// have stale points in all, which is at most half.
	removed map[*Binding]bool
	stale   int
}

type point struct {
	hash    uint64
	binding *Binding
}

func (p point) compare(q point) int {
	if p.hash != q.hash {
		return cmp.Compare(p.hash, q.hash)
	}
	return p.binding.Compare(q.binding)
}

func pointCount(b *Binding) int {
	weight, _ := strconv.Atoi(b.Key)
	return weight * pointsPerWeight
}

func (*hashRouter) Check(b *Binding) *Error {
	if weight, err := strconv.Atoi(b.Key); err != nil || weight < 1 || weight > maxHashWeight {
		return PreconditionFailed.Errorf("the binding key of a consistent hash exchange is a weight from 1 to %d, not '%s'", maxHashWeight, b.Key)
	}
	return nil
}

func (r *hashRouter) Add(b *Binding) {
	points, seed := make([]point, pointCount(b)), Hash([]byte(b.Destination))
	for i := range points {
		points[i] = point{mix(seed + uint64(i)), b}
	}
	slices.SortFunc(points, point.compare)
	for len(r.layers) > 0 {
		last := r.layers[len(r.layers)-1]
		if len(last.points) > max(2*len(points), smallLayer) || len(last.points)+len(points) > largeLayer {
			break
		}
		last.compact()
		points, r.layers = merge(last.points, points), cut(r.layers, len(r.layers)-1)
	}
	r.layers = append(r.layers, &layer{points: points})
}

func merge(a, b []point) []point {
	out := make([]point, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		if a[0].compare(b[0]) < 0 {
			out, a = append(out, a[0]), a[1:]
		} else {
			out, b = append(out, b[0]), b[1:]
		}
	}
	return append(append(out, a...), b...)
}

func (r *hashRouter) Remove(b *Binding) {
	first := point{mix(Hash([]byte(b.Destination))), b}
	for i, l := range r.layers {
		if at, found := slices.BinarySearchFunc(l.points, first, point.compare); !found || l.points[at].binding != b {
			continue
		}
		if l.removed == nil {
			l.removed = map[*Binding]bool{}
		}
		l.removed[b] = true
		if l.stale += pointCount(b); 2*l.stale > len(l.points) {
			l.compact()
		}
		if len(l.points) == 0 {
			r.layers = cut(r.layers, i)
		}
		return
	}
}

func (l *layer) compact() {
	if l.stale > 0 {
		*l = layer{points: slices.Clone(slices.DeleteFunc(l.points, func(p point) bool { return l.removed[p.binding] }))}
	}
}

// next returns the first point at or after a hash, going round the ring.
func (l *layer) next(hash uint64) point {
	i := sort.Search(len(l.points), func(i int) bool { return l.points[i].hash >= hash }) % len(l.points)
	for l.removed[l.points[i].binding] {
		i = (i + 1) % len(l.points)
	}
	return l.points[i]
}

func (r *hashRouter) Match(found []*Binding, key []byte, head *Head) []*Binding {
	if len(r.layers) == 0 {
		return found
	}
	if r.header != "" {
		key = head.Properties.Headers().Get(r.header).Data
	} else if r.property != PropertyCount {
		key = head.Properties.Get(r.property)
	}
	hash := Hash(key)
	var nearest point
	for _, l := range r.layers {
		p := l.next(hash)
		p.hash -= hash // how far round the ring it is
		if nearest.binding == nil || p.compare(nearest) < 0 {
			nearest = p
		}
	}
	return append(found, nearest.binding)
}
