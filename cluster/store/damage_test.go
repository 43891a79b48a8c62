package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
)

// An image is the files of a data directory, by path.
type image map[string][]byte

func readImage(t *testing.T, dir string) image {
	files := image{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = os.ReadFile(filepath.Join(dir, path))
		}
		return err
	}))
	return files
}

func (files image) write(t *testing.T) (dir string) {
	dir = t.TempDir()
	for path, data := range files {
		must(t, errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(dir, path)), 0o700), os.WriteFile(filepath.Join(dir, path), data, 0o600)))
	}
	return dir
}

func (files image) with(path string, data []byte) image {
	changed := maps.Clone(files)
	if changed[path] = data; data == nil {
		delete(changed, path)
	}
	return changed
}

// varied returns a model with every kind of file.
func varied(t *testing.T) *model {
	m := newModel(t, 3)
	for _, step := range []func(){m.append, m.append, m.append, m.consume, m.save, m.reopen, m.save, m.collect, m.append, m.append, m.reopen, m.append, m.sync} {
		step()
	}
	return m
}

func TestDamageIsReportedOrHarmless(t *testing.T) {
	m := varied(t)
	m.close()
	whole, reported := readImage(t, m.options.Path), map[string]int{}
	for _, path := range slices.Sorted(maps.Keys(whole)) {
		data := whole[path]
		used := max(1, len(bytes.TrimRight(data, "\x00")))
		harms := [][]byte{nil, {}, data[:len(data)/2], data[:len(data)-1], make([]byte, len(data))}
		for _, at := range []int{0, used - 1, m.random.IntN(used), m.random.IntN(used)} {
			flipped, zeroed := slices.Clone(data), slices.Clone(data)
			flipped[at] ^= 1 << m.random.IntN(8)
			clear(zeroed[at&^511 : min(len(data), at&^511+512)])
			harms = append(harms, flipped, zeroed)
		}
		for i, harmed := range harms {
			s, err := Open(Options{Path: whole.with(path, harmed).write(t), SegmentSize: testSegmentSize})
			if err == nil {
				scrubbed := s.Scrub(unpaced)
				if err = m.read(s); err != nil && scrubbed == nil {
					t.Errorf("harm %d to %s: the scrub missed %v", i, path, err)
				}
				must(t, s.Close())
			}
			if errors.As(err, new(*Damage)) {
				reported[filepath.Ext(path)]++
			} else if err != nil {
				t.Errorf("harm %d to %s is not reported as damage: %v", i, path, err)
			}
		}
	}
	if len(reported) != 4 {
		t.Fatalf("damage was reported only in %v", reported)
	}
}

func TestAStreamOvertakenByAnInstallIsNotDamage(t *testing.T) {
	follower, leader := varied(t), varied(t)
	follower.options.Failed = func(err error) { t.Errorf("the store was given up: %v", err) }
	follower.reopen()
	_, backup, err := follower.store.Open("")
	must(t, err)
	meta, in, err := leader.store.Open("")
	must(t, err)
	sink, err := follower.store.Create(1, meta.Index, meta.Term, raft.Configuration{}, 0, nil)
	must(t, err)
	_, err = io.Copy(sink, in)
	must(t, errors.Join(err, in.Close(), sink.Close()))
	if _, err := io.Copy(io.Discard, backup); !errors.Is(err, errSuperseded) {
		t.Errorf("the stream ended with %v", err)
	}
	must(t, backup.Close())
}

func TestASalvageKnowsThatTheEndOfTheLogIsLost(t *testing.T) {
	m := varied(t)
	path, extents := filepath.Join(logDirName, dataName(m.store.active.serial)), m.store.active.extents
	m.close()
	whole, lastRecord := readImage(t, m.options.Path), extents[len(extents)-1].at
	flipped := slices.Clone(whole[path])
	flipped[lastRecord] ^= 1
	for i, data := range [][]byte{whole[path], nil, whole[path][:lastRecord], flipped} {
		v, err := OpenSalvage(whole.with(path, data).write(t))
		if must(t, err); v.Damaged != (i > 0) {
			t.Errorf("case %d: Damaged is %v", i, v.Damaged)
		}
	}
}

func TestAStableStoreAloneIsNotAFreshDirectory(t *testing.T) {
	m := varied(t)
	m.close()
	dir := image{stableName: readImage(t, m.options.Path)[stableName]}.write(t)
	if _, err := Open(Options{Path: dir, SegmentSize: testSegmentSize}); !errors.As(err, new(*Damage)) {
		t.Fatalf("it opened with %v", err)
	}
}

func TestATornTailIsCut(t *testing.T) {
	m := varied(t)
	path, synced := filepath.Join(logDirName, dataName(m.store.active.serial)), m.store.active.end
	must(t, m.store.ensureSpare(false)) // so that no file is being made while they are read
	before := readImage(t, m.options.Path)
	var tail []*raft.Log
	for i := range uint64(3) {
		tail = append(tail, &raft.Log{Index: m.last() + 1 + i, Term: m.term, Data: bytes.Repeat([]byte{7}, 40)})
	}
	must(t, errors.Join(m.store.Append(tail), m.store.Sync(m.last()+3)))
	m.close()
	after, size := readImage(t, m.options.Path)[path], headerSize+40
	for lost := 0; lost < 3*size; lost += 13 {
		torn := slices.Clone(after)
		torn[synced+lost] ^= 0xff // whole records may follow it
		options := Options{Path: before.with(path, torn).write(t), SegmentSize: testSegmentSize}
		want := m.last() + uint64(lost/size)
		for range 2 {
			s, err := Open(options)
			must(t, err)
			if last, _ := s.LastIndex(); last != want {
				t.Fatalf("torn %d bytes into the tail, the log ends at %d, not %d", lost, last, want)
			}
			want++
			must(t, errors.Join(s.Append([]*raft.Log{{Index: want, Term: 9, Data: tail[0].Data}}), s.Sync(want), s.Close()))
		}
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	m := varied(t)
	m.close()
	newer := readImage(t, m.options.Path).with(formatName, []byte(formatLine(FormatVersion+1))).with(condemnedName+"/"+reasonName, []byte("x"))
	dir := newer.write(t)
	_, opened := Open(Options{Path: dir})
	for _, err := range []error{Settle(dir), opened} {
		if err == nil || errors.As(err, new(*Damage)) || !strings.Contains(err.Error(), "newer release") {
			t.Fatalf("got %v", err)
		}
	}
	if !maps.EqualFunc(readImage(t, dir), newer, bytes.Equal) {
		t.Fatal("the directory was changed")
	}
}

func TestSettingAsideSurvivesACrashAtEachStep(t *testing.T) {
	m := varied(t)
	m.close()
	whole := readImage(t, m.options.Path)
	delete(whole, filepath.Join(logDirName, reserveName))
	for moved := range len(dataNames) + 1 {
		dir := whole.write(t)
		must(t, Condemn(dir, &Damage{"first"}))
		must(t, errors.Join(move(dir, filepath.Join(dir, condemnedName), dataNames[:moved]...), Settle(dir)))
		// Damage to the copy under way must not replace what the node voted with.
		s, err := Open(Options{Path: dir, SegmentSize: testSegmentSize})
		must(t, err)
		must(t, errors.Join(s.Close(), Condemn(dir, &Damage{"second"}), Settle(dir)))
		entries, _ := os.ReadDir(dir)
		if len(entries) != 1 || !maps.EqualFunc(readImage(t, filepath.Join(dir, asideName)), whole.with(reasonName, []byte("first")), bytes.Equal) {
			t.Fatalf("after %d moves the directory has %v", moved, entries)
		}
	}
}

func TestOnlyDataKnownToBeTheClustersIsDropped(t *testing.T) {
	m := varied(t)
	must(t, errors.Join(m.store.SetCluster("earlier"), m.store.SetCluster("own")))
	label := filepath.Join(logDirName, labelPrefix+"own")
	m.close()
	whole := readImage(t, m.options.Path)
	must(t, os.Remove(filepath.Join(m.options.Path, label)))
	m.open()
	m.close()
	relabelled := readImage(t, m.options.Path)
	for name, test := range map[string]struct {
		files image
		known bool
	}{
		"no label":                      {whole.with(label, nil), true},
		"no stable store":               {whole.with(stableName, nil), true},
		"a damaged stable store":        {whole.with(stableName, []byte("damaged")), true},
		"a label that opening has made": {relabelled.with(stableName, nil), true},
		"neither":                       {whole.with(label, nil).with(stableName, nil), false},
	} {
		for _, joined := range []string{"own", "earlier", "other"} {
			dir := test.files.write(t)
			must(t, errors.Join(Condemn(dir, &Damage{name}), Settle(dir)))
			aside := readImage(t, filepath.Join(dir, asideName))
			kept, err := DropAside(dir, joined)
			must(t, err)
			if test.known && joined == "own" {
				aside = nil
			}
			if !maps.EqualFunc(readImage(t, filepath.Join(dir, kept)), aside, bytes.Equal) || (kept == "") != (aside == nil) {
				t.Errorf("with %s, on joining %q, it kept %q", name, joined, kept)
			}
		}
	}
}

func TestARebuildSurvivesACrashAtEachStep(t *testing.T) {
	old, built := image{formatName: []byte("old"), stableName: []byte("old")}, image{formatName: []byte("new"), stableName: []byte("new")}
	layout := func(places map[string]image) image {
		all := image{}
		for dir, files := range places {
			for name, data := range files {
				all[filepath.Join(dir, name)] = data
			}
		}
		return all
	}
	for i, places := range []map[string]image{
		{".": old, builtName: built},
		{".": old.with(stableName, nil), builtName: built, builtName + "/" + replacedName: old.with(formatName, nil)},
		{arrivingName: built, arrivingName + "/" + replacedName: old},
		{".": built.with(formatName, nil), arrivingName: built.with(stableName, nil), "former-1": old},
	} {
		dir := layout(places).write(t)
		must(t, Settle(dir))
		former, _ := fs.Glob(os.DirFS(dir), "former-*")
		if len(former) != 1 || !maps.EqualFunc(readImage(t, dir), layout(map[string]image{".": built, former[0]: old}), bytes.Equal) {
			t.Fatalf("from step %d it became %s", i, readImage(t, dir))
		}
	}
	if _, err := Open(Options{Path: image{buildingName + "/x": {1}}.write(t)}); !strings.Contains(fmt.Sprint(err), "did not finish") {
		t.Fatalf("an unfinished restore opened with %v", err)
	}
}

func TestWhatRootRebuildsBelongsToTheDirectorysOwner(t *testing.T) {
	const owner = 65532
	dir := t.TempDir()
	if os.Geteuid() != 0 || os.Chown(dir, owner, owner) != nil {
		t.Skip("it needs root")
	}
	must(t, Rebuild(dir, func(*Store) error { return nil }))
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Sys().(*syscall.Stat_t).Uid != owner {
			t.Errorf("%s is still root's", path)
		}
		return err
	}))
}

func FuzzRecord(f *testing.F) {
	r := record{term: 1, data: []byte("data")}
	f.Add(append(r.appendHeader(nil, 0), r.data...))
	f.Add(encodeTable(make([]extent, 2)))
	f.Fuzz(func(t *testing.T, data []byte) {
		parseMark(data)
		decodeTable(data)
		parsed, ok := parseRecord(data, 0)
		if ok && !bytes.HasPrefix(data, append(parsed.appendHeader(nil, 0), parsed.data...)) {
			t.Fatal("a record does not encode to what it was parsed from")
		}
		if _, err := readRecord(bytes.NewReader(data), 0, nil); ok != (err == nil) {
			t.Fatalf("parsing gives %v, and reading %v", ok, err)
		}
	})
}
