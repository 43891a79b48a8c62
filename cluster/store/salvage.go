package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/sluicemq/sluice/queue"
)

// A Salvage reads what it can of a store that is not open and may be damaged.
// It does without the manifest, the mark and the files' tables if it has to.
type Salvage struct {
	// State is the snapshot's, or nil if there is none that is whole.
	State []byte
	// Index and Term are those of the snapshot, or 0 if the manifest is lost.
	Index, Term uint64
	// Last is the latest entry of which there is any trace, and Size the bytes to read.
	Last uint64
	Size int64
	// Damaged is set if anything is known to be amiss.
	Damaged bool

	dir   string
	files []fileInfo
}

// OpenSalvage returns the salvage of a locked data directory: of its own data
// or of what it has set aside, whichever reaches further.
func OpenSalvage(path string) (*Salvage, error) {
	own, aside := surveyStore(path), surveyStore(filepath.Join(path, asideName))
	if aside.Damaged = true; aside.Last > own.Last || aside.Last == own.Last && aside.State != nil && own.State == nil {
		own = aside
	}
	if own.Last == 0 && own.State == nil {
		return nil, errors.New("it holds no log and no snapshot that can be read")
	}
	return own, nil
}

func surveyStore(path string) *Salvage {
	v := &Salvage{dir: filepath.Join(path, logDirName)}
	data, _ := os.ReadFile(filepath.Join(v.dir, markName))
	mark, marked := parseMark(data)
	// bbolt answers damage by going back to the manifest before.
	if m, err := readManifest(path); err == nil && mark.generation <= m.Generation {
		v.Damaged = !marked
		v.files = slices.Clone(m.Files)
		v.files = slices.Insert(v.files, fileAt(v.files, pageSpace), fileInfo{Serial: m.Active, Last: pageSpace - 1})
		if m.Snapshot != nil && v.readSnapshot(m.Snapshot.Serial) {
			v.Index, v.Term = m.Snapshot.Meta.Index, m.Snapshot.Meta.Term
		}
		v.Last = m.ActiveFirst - 1
	} else {
		v.Damaged = true
		v.guessFiles()
	}
	for _, f := range v.files {
		if info, err := os.Stat(filepath.Join(v.dir, dataName(f.Serial))); err == nil {
			v.Size += info.Size()
		}
	}
	if pages := fileAt(v.files, pageSpace); pages > 0 {
		// Only the mark shows that the end of the log is missing.
		last, found := v.files[pages-1], uint64(0)
		size := v.scan(last, func(r *record, _ bool) { v.Last, found = max(v.Last, r.Index), found+uint64(headerSize+len(r.data)) })
		v.Damaged = v.Damaged || size == 0 || last.Serial == mark.serial && found < mark.offset
	}
	return v
}

func (v *Salvage) readSnapshot(serial uint64) bool {
	data, _ := os.ReadFile(filepath.Join(v.dir, snapshotName(serial)))
	r, ok := parseRecord(data, serial)
	if v.Damaged = v.Damaged || !ok; ok {
		v.State = r.data
	}
	return ok
}

// guessFiles does the manifest's work from the files themselves. Where two
// overlap, the one that starts later has overruled the other.
func (v *Salvage) guessFiles() {
	entries, _ := os.ReadDir(v.dir)
	for _, entry := range slices.Backward(entries) {
		f := fileInfo{Serial: serialOf(entry.Name()), Last: math.MaxUint64}
		if entry.Name() == snapshotName(f.Serial) && v.State == nil {
			v.readSnapshot(f.Serial)
		} else if entry.Name() == dataName(f.Serial) {
			v.scan(f, func(r *record, _ bool) { f.First = cmp.Or(f.First, r.Index) })
		}
		if f.First != 0 {
			v.files = append(v.files, f)
		}
	}
	slices.SortFunc(v.files, func(a, b fileInfo) int {
		return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.Serial, b.Serial))
	})
	for i := range v.files {
		if v.files[i].First < pageSpace {
			v.files[i].Last = pageSpace - 1
		}
		if i+1 < len(v.files) {
			v.files[i].Last = min(v.files[i].Last, v.files[i+1].First-1)
		}
	}
}

// scan visits each record of a file whose header is whole, and says whether its
// data is. It returns the bytes that it has read.
func (v *Salvage) scan(f fileInfo, visit func(r *record, whole bool)) int {
	data, _ := os.ReadFile(filepath.Join(v.dir, dataName(f.Serial))) // what came before an error is of use
	for rest := data; len(rest) >= headerSize; {
		if binary.BigEndian.Uint32(rest[saltOffset:]) != uint32(f.Serial) {
			rest = rest[1:]
			continue
		}
		r, length, sum, ok := parseHeader(rest, f.Serial)
		if !ok {
			rest = rest[1:]
			continue
		}
		r.data = rest[headerSize:][:min(int(length), len(rest)-headerSize)]
		if rest = rest[headerSize+len(r.data):]; r.Index <= f.Last {
			visit(&r, len(r.data) == int(length) && sum == checksum(r.data))
		}
	}
	return len(data)
}

// CopyTo gives an empty store the snapshot, which is at index and term, and
// the entries after it up to the first that is not whole. Records that the
// snapshot needs are copied even if damaged: each message has a checksum of its own.
func (v *Salvage) CopyTo(s *Store, index, term uint64, progress func(bytes int)) (err error) {
	if v.State != nil {
		sink, _ := s.Create(raft.SnapshotVersionMax, index, term, raft.Configuration{}, 0, nil)
		var last queue.Ref
		send := func(r *record) {
			if err == nil {
				_, err = sink.Write(append(r.appendHeader(nil, 0), r.data...))
			}
		}
		for _, f := range v.files {
			if f.First > index && f.First < pageSpace {
				continue
			}
			progress(v.scan(f, func(r *record, _ bool) {
				if (r.Index <= index || r.Index >= pageSpace) && compareRefs(r.Ref, last) > 0 {
					last = r.Ref
					send(r)
				}
			}))
		}
		if send(&record{kind: stateKind, data: v.State}); err != nil {
			return errors.Join(err, sink.Cancel())
		}
		err = sink.Close()
	}
	for _, f := range v.files[fileAt(v.files, index+1):fileAt(v.files, pageSpace)] {
		read := v.scan(f, func(r *record, whole bool) {
			// What collection has left of an entry has no term.
			if err == nil && whole && r.term != 0 && r.Index == s.next.Load() {
				err = s.Append([]*raft.Log{{Index: r.Index, Term: r.term, Type: r.kind, Data: r.data}})
			}
		})
		if v.State == nil || f.First > index {
			progress(read)
		}
	}
	return err
}
