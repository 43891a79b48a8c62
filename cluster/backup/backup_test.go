package backup

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
)

const snapshot = "what a store streamed"

var header = Header{Cluster: "c", TakenMillis: 5, Index: 7, Term: 2, SnapshotSize: int64(len(snapshot))}

func written(t testing.TB) []byte {
	var file bytes.Buffer
	if err := Write(&file, header, strings.NewReader(snapshot)); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestABackupReadsBack(t *testing.T) {
	var got bytes.Buffer
	file := written(t)
	h, err := Read(bytes.NewReader(file), func(Header) (io.Writer, error) { return &got, nil })
	if err != nil || h != header || got.String() != snapshot || int64(len(file)) != h.FileSize() {
		t.Fatalf("read %+v and %q from %d bytes: %v", h, got.String(), len(file), err)
	}
}

func TestEveryChangeIsRefused(t *testing.T) {
	file := written(t)
	changed := [][]byte{append(slices.Clone(file), 0)}
	for bit := range 8 * len(file) {
		flipped := slices.Clone(file)
		flipped[bit/8] ^= 1 << (bit % 8)
		changed = append(changed, flipped, file[:bit/8])
	}
	for _, file := range changed {
		if _, err := Verify(bytes.NewReader(file)); err == nil {
			t.Fatalf("accepted %q", file)
		}
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(written(f))
	f.Fuzz(func(t *testing.T, file []byte) {
		if h, err := Verify(bytes.NewReader(file)); err == nil && h.SnapshotSize > int64(len(file)) {
			t.Fatalf("accepted %d bytes as %+v", len(file), h)
		}
	})
}
