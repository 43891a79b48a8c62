package cli

// ByteBar returns the progress bar for commands outside this package: add counts
// bytes, and end takes it off the screen.
func ByteBar(title string, total int64) (add func(bytes int), end func()) {
	bar := newProgress(title, total)
	bar.bytes = true
	return func(bytes int) { bar.add(int64(bytes)) }, bar.clear
}
