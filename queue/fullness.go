package queue

// Fullness returns the share of its nearer bound that a queue uses, and whether
// it has a bound. A requeue is never refused, so the share can pass 1.
func (l *Limit) Fullness(t *Totals) (share float64, bounded bool) {
	used := l.Used(t)
	if l.Qpid {
		used.BodyBytes += used.HeaderBytes
	}
	of := func(n, bound int64) float64 {
		switch bound {
		case None:
			return 0
		case 0:
			return 1
		}
		return float64(n) / float64(bound)
	}
	return max(of(used.Count, l.Count), of(used.BodyBytes, l.Bytes)), l.Policy != Unlimited
}
