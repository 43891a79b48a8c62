package field

import (
	"hash/maphash"
	"math"
)

var seed = maphash.MakeSeed()

// Hash is the same for tables that are Equal, within one process.
func (t Table) Hash() (sum uint64) {
	if len(t) == 0 {
		return 0
	}
	for key, value := range t.Map() {
		sum += maphash.Comparable(seed, [2]uint64{maphash.String(seed, key), value.hash()})
	}
	return sum
}

func (v Value) hash() (sum uint64) {
	if number, ok := v.Float(); ok && number == 0 {
		return 0 // whatever its sign
	} else if ok {
		return math.Float64bits(number)
	}
	switch v.Kind {
	case KindTable:
		return v.Table().Hash()
	case KindArray:
		for item := range v.Items() {
			sum = maphash.Comparable(seed, [2]uint64{sum, item.hash()})
		}
		return sum
	}
	return maphash.Bytes(seed, v.Data)
}
