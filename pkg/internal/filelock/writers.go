package filelock

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// ErrBeingWritten means that a file is open for writing, so that it may not be whole.
var ErrBeingWritten = errors.New("it is still being written")

// networkFilesystems refuse a lease for reasons of their own, and have writers on other machines.
var networkFilesystems = []uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.V9FS_MAGIC}

// HasWriter reports whether any process has f open for writing. It asks for a read
// lease, which the kernel refuses in just that case. The answer is not known on a
// network filesystem, or for another user's file without CAP_LEASE.
func HasWriter(f *os.File) (has, known bool) {
	var mount unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &mount) != nil || slices.Contains(networkFilesystems, uint32(mount.Type)) {
		return false, false
	}
	if _, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		refused := errors.Is(err, unix.EAGAIN)
		return refused, refused
	}
	// A new writer waits while the lease is held. Closing f would end it too.
	_, _ = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	return false, true
}

// ReadWhole is os.ReadFile for a file that must not be read in part. It gives a
// writer a second to finish, and then fails with ErrBeingWritten.
func ReadWhole(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	for range 20 {
		if has, _ := HasWriter(f); !has {
			return io.ReadAll(f)
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil, &fs.PathError{Op: "read", Path: name, Err: ErrBeingWritten}
}
