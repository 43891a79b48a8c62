package peer

import (
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// termLog is a log whose entry i has the term terms[i-1], which is 0 if it has been compacted.
type termLog struct {
	terms  []uint64
	synced uint64
}

func (l *termLog) Compacted() (index uint64) {
	for index < uint64(len(l.terms)) && l.terms[index] == 0 {
		index++
	}
	return index
}

func (l *termLog) Sync(index uint64) error { l.synced = max(l.synced, index); return nil }
func (l *termLog) Synced() uint64          { return l.synced }
func (*termLog) Stalled() time.Duration    { return 0 }

func (l *termLog) GetLog(index uint64, entry *raft.Log) error {
	if index > uint64(len(l.terms)) || index <= l.Compacted() {
		return raft.ErrLogNotFound
	}
	entry.Term = l.terms[index-1]
	return nil
}

func TestNoticeCommitsOnlyWhatAMajorityHasSynced(t *testing.T) {
	for name, c := range map[string]struct {
		log  termLog
		want []uint64
	}{
		"neither entry has come":          {termLog{}, nil},
		"the stored entry has not come":   {termLog{[]uint64{7}, 1}, []uint64{1}},
		"the stored entry is not synced":  {termLog{[]uint64{7, 7}, 1}, []uint64{1}},
		"another term's entry is synced":  {termLog{[]uint64{7, 8}, 2}, []uint64{1}},
		"the stored entry is synced, too": {termLog{[]uint64{7, 7}, 2}, []uint64{1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			transport := NewTransport(NewNetwork("follower", nil, nil), Options{Log: &c.log})
			committed := func() (indexes []uint64) {
				for len(transport.rpcs) > 0 {
					request := (<-transport.rpcs).Command.(*raft.AppendEntriesRequest)
					if request.Term != 7 || request.PrevLogTerm != 7 || request.PrevLogEntry != request.LeaderCommitIndex {
						t.Errorf("Raft could accept %+v outside the notice's term, or past its entry", request)
					}
					indexes = append(indexes, request.LeaderCommitIndex)
				}
				slices.Sort(indexes)
				return indexes
			}
			if err := transport.serveNotice("leader", notice{committed: 1, term: 7, stored: 2}.append(nil)); err != nil {
				t.Fatal(err)
			}
			if got := committed(); !slices.Equal(got, c.want) {
				t.Fatalf("Raft was told of the commits %v, not %v", got, c.want)
			}
			c.log = termLog{[]uint64{7, 7}, 2}
			transport.releaseNotices()
			if got, want := committed(), []uint64{1, 2}[len(c.want):]; !slices.Equal(got, want) {
				t.Fatalf("once all was synced Raft was told of %v, not %v", got, want)
			}
		})
	}
}
