package queue

// Size is what one or many messages count for against a limit.
type Size struct {
	Count, BodyBytes, HeaderBytes int64
}

// Plus returns the sum of two sizes.
func (s Size) Plus(t Size) Size {
	return Size{s.Count + t.Count, s.BodyBytes + t.BodyBytes, s.HeaderBytes + t.HeaderBytes}
}

// Minus returns the difference of two sizes.
func (s Size) Minus(t Size) Size {
	return Size{s.Count - t.Count, s.BodyBytes - t.BodyBytes, s.HeaderBytes - t.HeaderBytes}
}

// Totals are a queue's counters.
type Totals struct {
	// End is the position that the next message gets.
	End uint64
	// Live is every unsettled message. Those neither Ready nor Unacked are delayed.
	Live, Ready, Unacked Size
}

// Delayed returns the size of the messages whose time has not come.
func (t *Totals) Delayed() Size { return t.Live.Minus(t.Ready).Minus(t.Unacked) }
