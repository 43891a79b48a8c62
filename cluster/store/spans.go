package store

import (
	"slices"
	"sort"

	"github.com/sluicemq/sluice/queue"
)

// A spanSet gathers live spans. After merge they are in order and apart.
type spanSet struct {
	spans  spanList
	merged int
}

type spanList []queue.Span

// absorb extends a over b, which does not start before it, if they are close.
func absorb(a *queue.Span, b queue.Span) bool {
	if a.Index != b.Index || b.Offset < a.Offset || b.Offset > a.End()+mergeGap {
		return false
	}
	a.Length = max(a.End(), b.End()) - a.Offset
	return true
}

func (s *spanSet) add(span queue.Span) {
	if n := len(s.spans); n > 0 && absorb(&s.spans[n-1], span) {
		return
	}
	// Queues that share messages repeat their spans.
	if s.spans = append(s.spans, span); len(s.spans) > 2*s.merged+1<<16 {
		s.merge()
	}
}

func (s *spanSet) merge() {
	slices.SortFunc(s.spans, func(a, b queue.Span) int { return compareRefs(a.Ref, b.Ref) })
	kept := s.spans[:0]
	for _, span := range s.spans {
		if n := len(kept); n == 0 || !absorb(&kept[n-1], span) {
			kept = append(kept, span)
		}
	}
	s.spans, s.merged = kept, len(kept)
}

// within returns the spans with an index from first to last.
func (s *spanSet) within(first, last uint64) spanList {
	from := sort.Search(len(s.spans), func(i int) bool { return s.spans[i].Index >= first })
	to := sort.Search(len(s.spans), func(i int) bool { return s.spans[i].Index > last })
	return s.spans[from:to]
}

// overlapping returns the spans of one entry that share bytes with another.
func (l spanList) overlapping(other queue.Span) spanList {
	from := sort.Search(len(l), func(i int) bool { return l[i].End() > other.Offset })
	to := sort.Search(len(l), func(i int) bool { return l[i].Offset >= other.End() })
	return l[from:max(from, to)]
}

// storedSize returns what the spans would take in a file of their own.
func (l spanList) storedSize() (size int64) {
	for _, span := range l {
		size += int64(span.Length) + headerSize + extentSize
	}
	return size
}
