package opens

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"
	"strings"

	"golang.org/x/sys/unix"
)

// group is a fanotify group, as its file descriptor.
type group int

// newGroup asks for notifications only, so the kernel never waits for us. Events name
// a file by its directory's handle and its name (Linux 5.9). The older kind opens each
// file for us, which would break its leases and, on closing, drop our own locks on it.
func newGroup() (group, error) {
	fd, err := unix.FanotifyInit(unix.FAN_CLASS_NOTIF|unix.FAN_REPORT_DFID_NAME|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK, unix.O_RDONLY)
	return group(fd), err
}

// A mark on a directory outlasts a rename over one of its files, and sees opens from
// each mount namespace. Only in /etc are opens of directories reported too.
const (
	filesMask = unix.FAN_OPEN | unix.FAN_EVENT_ON_CHILD
	etcMask   = filesMask | unix.FAN_ONDIR
)

func (g group) mark(dir int, mask uint64) error {
	return unix.FanotifyMark(int(g), unix.FAN_MARK_ADD, mask, dir, ".")
}

func (g group) unmark(dir int) error {
	return unix.FanotifyMark(int(g), unix.FAN_MARK_REMOVE, etcMask, dir, ".")
}

// mute has the kernel drop the events of one file in a marked directory.
func (g group) mute(dir int, name string) error {
	const flags = unix.FAN_MARK_ADD | unix.FAN_MARK_IGNORED_MASK | unix.FAN_MARK_IGNORED_SURV_MODIFY | unix.FAN_MARK_DONT_FOLLOW
	return unix.FanotifyMark(int(g), flags, unix.FAN_OPEN, dir, name)
}

// openDir opens a real path below root, only to refer to it. It follows no link.
func openDir(root int, dir string) (int, error) {
	return unix.Openat2(root, "./"+strings.TrimPrefix(dir, "/"), &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}

// handleOf gives a directory's identity as events have it: the ID of its file system,
// and then a struct file_handle.
func handleOf(dir int) (string, error) {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(dir, &fs); err != nil {
		return "", err
	}
	handle, _, err := unix.NameToHandleAt(dir, "", unix.AT_EMPTY_PATH|unix.AT_HANDLE_FID)
	if errors.Is(err, unix.EINVAL) {
		// Before Linux 6.5 there was one kind of handle, and no such flag.
		handle, _, err = unix.NameToHandleAt(dir, "", unix.AT_EMPTY_PATH)
	}
	if err != nil {
		return "", err
	}
	id, err := binary.Append(nil, binary.NativeEndian, [...]int32{fs.Fsid.Val[0], fs.Fsid.Val[1], int32(handle.Size()), handle.Type()})
	return string(append(id, handle.Bytes()...)), err
}

// event is one open. Its slices point into the buffer that was read.
type event struct {
	pid int
	// handle is that of the file's directory, or with isDir that of the opened directory.
	handle, name []byte
	isDir        bool
}

// The layout of struct fanotify_event_metadata, and of the fanotify_event_info_fid after it.
const (
	maskOffset, pidOffset, infoOffset = 8, 20, unix.FAN_EVENT_METADATA_LEN
	// These are within the info.
	handleOffset, sizeOffset, bytesOffset = 4, 12, 20
)

// events decodes what was read from a group. It passes over events that name no file,
// such as the one that reports an overflow.
func events(data []byte) iter.Seq[event] {
	number := binary.NativeEndian
	return func(yield func(event) bool) {
		for len(data) >= infoOffset {
			length := int(number.Uint32(data))
			if length < infoOffset || length > len(data) {
				return
			}
			head, info := data[:infoOffset], data[infoOffset:length]
			if data = data[length:]; len(info) < bytesOffset || info[0] != unix.FAN_EVENT_INFO_TYPE_DFID_NAME {
				continue
			}
			end := bytesOffset + int(number.Uint32(info[sizeOffset:]))
			if end > len(info) {
				continue
			}
			e := event{pid: int(number.Uint32(head[pidOffset:])), handle: info[handleOffset:end]}
			e.isDir = number.Uint64(head[maskOffset:])&unix.FAN_ONDIR != 0
			if e.name, _, _ = bytes.Cut(info[end:], []byte{0}); !yield(e) {
				return
			}
		}
	}
}
