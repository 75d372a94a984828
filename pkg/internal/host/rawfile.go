package host

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/config"
)

// buffers spares a config of many small files an allocation for each.
var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// rawFile reads and writes a descriptor without os.File's poller and finalizer.
type rawFile int

func (f rawFile) Read(p []byte) (int, error) {
	for {
		n, err := unix.Read(int(f), p)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, err
		case n == 0 && len(p) > 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}

func (f rawFile) Write(p []byte) (int, error) {
	done := 0
	for done < len(p) {
		n, err := unix.Write(int(f), p[done:])
		if err == nil {
			done += n
		} else if !errors.Is(err, unix.EINTR) {
			return done, err
		}
	}
	return done, nil
}

// content names what the file holds. A short read that ends at the expected size
// is the end, which spares a small file the second read.
func (f rawFile) content(expected int64) (config.Content, error) {
	buf := buffers.Get().(*[64 << 10]byte) //nolint:forcetypeassert // The pool holds nothing else.
	defer buffers.Put(buf)
	sum, size := sha256.New(), int64(0)
	for {
		n, err := f.Read(buf[:])
		if err != nil && !errors.Is(err, io.EOF) {
			return config.Content{}, err
		}
		sum.Write(buf[:n])
		if size += int64(n); n == 0 || n < len(buf) && size == expected {
			return config.Content{Digest: hex.EncodeToString(sum.Sum(buf[:0])), Size: size}, nil
		}
	}
}

func copyPooled(dst io.Writer, src io.Reader) (int64, error) {
	buf := buffers.Get().(*[64 << 10]byte) //nolint:forcetypeassert // The pool holds nothing else.
	defer buffers.Put(buf)
	return io.CopyBuffer(dst, src, buf[:])
}
