package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sluicemq/sluice/cmd/sluice/serve"
)

// standardStream, as a file's name, is standard input or output.
const standardStream = "-"

func readInput(path string) ([]byte, error) {
	if path == standardStream {
		return io.ReadAll(serve.Text(os.Stdin))
	}
	return serve.ReadText(path)
}

// replaceFile has fill write a temporary file that only its owner can read, and
// gives it the name once it is whole and on disk.
func replaceFile(path string, fill func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; for standard output, write %s", path, standardStream)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
