package docs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/cmd/sluice/serve"
	"github.com/sluicemq/sluice/jepsen/rig"
)

func TestEveryFlagOfServeIsDescribed(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(root, "docs", "configuration.md"))
	rig.Must(t, err)
	serve.Command("", nil).Flags().VisitAll(func(f *pflag.Flag) {
		if !strings.Contains(string(page), "`--"+f.Name+"`") {
			t.Errorf("--%s is not in configuration.md", f.Name)
		}
	})
}
