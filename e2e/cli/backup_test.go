package cli

import (
	"github.com/sluicemq/sluice/jepsen/rig"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
)

func TestABackupThatBreaksOffReplacesNothing(t *testing.T) {
	cut := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "1000")
		_, _ = io.WriteString(w, "the first part")
	}))
	defer cut.Close()
	dir := t.TempDir()
	path := filepath.Join(dir, "backup")
	rig.Must(t, os.WriteFile(path, []byte("yesterday's"), 0o600))
	backup := start(t, []string{"SLUICE_URL=" + cut.URL}, "backup", path)
	backup.finish(1)
	backup.awaitNotice("broke off")
	files, _ := os.ReadDir(dir)
	if kept, _ := os.ReadFile(path); string(kept) != "yesterday's" || len(files) != 1 {
		t.Errorf("the file holds %q, and the directory %v", kept, files)
	}
}
