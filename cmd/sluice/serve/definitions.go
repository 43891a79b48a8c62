package serve

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/fsm"
	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/transport/broker"
	"github.com/sluicemq/sluice/transport/httpapi"
)

// definitions is the file that a node imports as it starts.
type definitions struct {
	path            string
	skipUnsupported bool

	plan   *httpapi.ImportPlan
	digest string
}

const skipUnsupportedFlag = "definitions-skip-unsupported"

func (d *definitions) define(f *pflag.FlagSet) {
	f.StringVar(&d.path, "definitions", "", "definitions `file` to import before serving clients, unless it is the one imported last")
	f.BoolVar(&d.skipUnsupported, skipUnsupportedFlag, false, "log and leave out the definitions that cannot be honoured, and start all the same")
}

// read checks the file, so that a bad one stops the node before it has opened anything.
func (d *definitions) read(rules *broker.Options) error {
	if d.path == "" {
		return nil
	}
	if info, err := os.Stat(d.path); err == nil && info.Size() > httpapi.MaxDefinitionsBytes {
		return fmt.Errorf("definitions %s: the file is larger than %d bytes", d.path, httpapi.MaxDefinitionsBytes)
	}
	text, err := ReadText(d.path)
	if err != nil {
		return fmt.Errorf("definitions: %w", err)
	}
	var refusal *queue.Error
	if d.plan, refusal = httpapi.PlanImport(rules, text, ""); refusal == nil && !d.skipUnsupported {
		refusal = d.plan.Complete("--" + skipUnsupportedFlag)
	}
	d.digest = fmt.Sprintf("%x", sha256.Sum256(text))
	return d.explain(refusal)
}

func (d *definitions) explain(refusal *queue.Error) error {
	if refusal == nil {
		return nil
	}
	return fmt.Errorf("definitions %s: %s", d.path, refusal.Text)
}

func (d *definitions) haveUser() bool { return d.plan != nil && len(d.plan.Definitions.Users) > 0 }

// load imports the file once the node can commit.
func (d *definitions) load(ctx context.Context, b *broker.Broker) error {
	if d.plan == nil {
		return nil
	}
	made := false
	refusal := b.Prepare(ctx, func(r *broker.Request) *queue.Error {
		known := false
		err := r.Read(func(m *fsm.Machine, _ int64) { known = m.StartDefinitions == d.digest })
		if err == nil && !known {
			made, err = r.Import(&d.plan.Definitions, d.digest)
		}
		return err
	})
	switch {
	case ctx.Err() != nil:
	case refusal != nil:
		return fmt.Errorf("%w; if it is the cluster that must change, start once without --definitions", d.explain(refusal))
	case made:
		for _, skipped := range d.plan.Skipped {
			b.Logger.Warn("left out of the definitions", "reason", skipped)
		}
		for _, note := range d.plan.Notes {
			b.Logger.Info("about the definitions", "note", note)
		}
		b.Logger.Info("imported the definitions", "file", d.path)
	default:
		b.Logger.Info("the cluster has already imported the definitions", "file", d.path)
	}
	d.plan = nil
	return nil
}
