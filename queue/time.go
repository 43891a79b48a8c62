package queue

import "math"

// After returns the time that is millis after now, or the end of time.
func After(now, millis int64) int64 {
	if millis > math.MaxInt64-now {
		return math.MaxInt64
	}
	return now + millis
}

// Earliest returns the earlier of two times, where 0 means never.
func Earliest(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
