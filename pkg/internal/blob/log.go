package blob

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
)

// A fleet's server or agent may have a log from an earlier release: one file of
// records, each a marker, a 32-bit length and the bytes. It is read as one more
// pack and is never written, until Prune finds it mostly unused.
const (
	logName       = "blobs" + packSuffix
	logMarker     = "mcb1"
	logHeaderSize = len(logMarker) + 4
)

func openLog(path string) (*Pack, error) { return openFile(path, (*Pack).scanLog) }

// scanLog computes each digest, so a damaged record cannot pass for a wanted blob.
// It ignores whatever follows the last whole record, which a crash may have torn.
func (p *Pack) scanLog() error {
	p.index = map[Key]extent{}
	in, buf := bufio.NewReaderSize(p.file, 64<<10), make([]byte, 64<<10)
	for {
		var header [logHeaderSize]byte
		_, err := io.ReadFull(in, header[:])
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		} else if err != nil || string(header[:len(logMarker)]) != logMarker {
			// A process that was killed may have left records that are only in the page cache.
			return p.file.Sync()
		}
		e := extent{p.size + int64(logHeaderSize), int64(binary.BigEndian.Uint32(header[len(logMarker):]))}
		sum := sha256.New()
		if n, err := io.CopyBuffer(sum, io.LimitReader(in, e.size), buf); err != nil {
			return err
		} else if n == e.size {
			p.index[Key(sum.Sum(nil))], p.size = e, e.offset+e.size
		}
	}
}
