package queue

import "hash/fnv"

// Hash returns a hash that is never 0 and is the same in every release.
func Hash(data []byte) uint64 {
	h := fnv.New64a()
	_, _ = h.Write(data)
	return max(1, mix(h.Sum64()))
}

// mix is SplitMix64's finalizer. FNV alone leaves similar keys close together.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
