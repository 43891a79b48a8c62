// Package backup is the format of a backup file: a line that names the format,
// a header, a snapshot with its messages as one store streams it to another,
// and the SHA-256 of all that.
package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/sluicemq/sluice/queue"
	"github.com/sluicemq/sluice/queue/wire"
)

// FormatVersion is the version that this code writes, and the newest that it reads.
const FormatVersion = 1

const (
	firstLine = "sluice backup %d\n"
	// maxHeaderSize is far above any header. A larger one is damage.
	maxHeaderSize = 4096
)

// A Header says what a backup is of.
type Header struct {
	Cluster string
	// TakenMillis is the Unix time at which it was taken.
	TakenMillis int64
	// Index and Term are those of the last entry in it.
	Index, Term uint64
	// SnapshotSize is the length of the snapshot's stream.
	SnapshotSize int64
}

func (h Header) encode() []byte {
	blob := queue.AppendBlob(nil, wire.Pack(&h))
	return append(binary.BigEndian.AppendUint32(fmt.Appendf(nil, firstLine, FormatVersion), uint32(len(blob))), blob...)
}

// FileSize returns the length of the whole backup.
func (h Header) FileSize() int64 { return int64(len(h.encode())) + h.SnapshotSize + sha256.Size }

// Write writes a backup.
func Write(out io.Writer, h Header, snapshot io.Reader) error {
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(out, hash), io.MultiReader(bytes.NewReader(h.encode()), snapshot)); err != nil {
		return err
	}
	_, err := out.Write(hash.Sum(nil))
	return err
}

// ErrDamaged is a backup that is not, byte for byte, what was written.
var ErrDamaged = errors.New("the backup is damaged")

// Read reads a whole backup. It copies the snapshot to the writer that begin
// returns, which must not trust it unless Read succeeds.
func Read(file io.Reader, begin func(Header) (io.Writer, error)) (h Header, err error) {
	buffered, hash := bufio.NewReader(file), sha256.New()
	line, _ := buffered.ReadSlice('\n')
	var version int
	if _, err := fmt.Sscanf(string(line), firstLine, &version); err != nil {
		return h, errors.New("this is not a Sluice backup, or its start is damaged")
	} else if version > FormatVersion {
		return h, fmt.Errorf("the backup has format %d, and this Sluice reads up to %d", version, FormatVersion)
	}
	hash.Write(line)
	in := io.TeeReader(buffered, hash)
	if h, err = readHeader(in); err != nil {
		return h, describe(err)
	}
	out, err := begin(h)
	if err != nil {
		return h, err
	}
	if _, err := io.CopyN(out, in, h.SnapshotSize); err != nil {
		return h, describe(err)
	}
	sum, err := io.ReadAll(io.LimitReader(buffered, sha256.Size+1))
	switch {
	case err == nil && len(sum) < sha256.Size:
		err = io.EOF
	case err == nil && !bytes.Equal(sum, hash.Sum(nil)):
		err = fmt.Errorf("%w: its checksum is wrong", ErrDamaged)
	}
	return h, describe(err)
}

// Verify reads a whole backup, and keeps nothing but its header.
func Verify(file io.Reader) (Header, error) {
	return Read(file, func(Header) (io.Writer, error) { return io.Discard, nil })
}

func readHeader(in io.Reader) (h Header, err error) {
	var size uint32
	if err := binary.Read(in, binary.BigEndian, &size); err != nil {
		return h, err
	}
	blob := make([]byte, min(size, maxHeaderSize))
	if _, err := io.ReadFull(in, blob); err != nil {
		return h, err
	}
	if data, ok := queue.OpenBlob(blob); !ok || wire.Unpack(data, &h) != nil {
		return h, fmt.Errorf("%w in its header", ErrDamaged)
	}
	return h, nil
}

func describe(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it is cut short", ErrDamaged)
	}
	return err
}
