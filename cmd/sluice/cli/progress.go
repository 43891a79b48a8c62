package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

// progressDelay keeps a bar from flashing up for quick work.
const progressDelay = 300 * time.Millisecond

// A progress is a bar on standard error, drawn only on a terminal and once the work has proved long.
type progress struct {
	// total is -1 if it is unknown.
	total, done int64
	title       string
	bytes, off  bool
	began       time.Time
	bar         *progressbar.ProgressBar
}

func newProgress(title string, total int64) *progress {
	return &progress{title: title, total: total, began: time.Now(), off: !isTerminal(os.Stderr)}
}

func (p *progress) add(n int64) {
	if p.done += n; p.off || time.Since(p.began) < progressDelay {
		return
	}
	if p.bar == nil {
		options := []progressbar.Option{
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(p.title), progressbar.OptionShowBytes(p.bytes),
			progressbar.OptionShowCount(), progressbar.OptionThrottle(100 * time.Millisecond), progressbar.OptionSetWidth(20),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionSetPredictTime(p.total > 0),
		}
		if p.total <= 0 {
			p.total = -1
		}
		p.bar = progressbar.NewOptions64(p.total, options...)
	}
	_ = p.bar.Set64(p.done) // it fails only past the total
}

// Write counts bytes.
func (p *progress) Write(data []byte) (int, error) {
	p.add(int64(len(data)))
	return len(data), nil
}

// clear takes the bar off the screen, until there is more progress.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

// ByteBar returns the progress bar for commands outside this package: add counts
// bytes, and end takes it off the screen.
func ByteBar(title string, total int64) (add func(bytes int), end func()) {
	bar := newProgress(title, total)
	bar.bytes = true
	return func(bytes int) { bar.add(int64(bytes)) }, bar.clear
}
