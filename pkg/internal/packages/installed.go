package packages

import (
	"bytes"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mcagent/mcagent/pkg/internal/host"
)

// installed is the packages that a host has. What cannot be read counts as not there.
type installed struct {
	// names has each package. dpkg adds ":ARCH" to some.
	names []string
	// list gives a package's paths, one on each line. The next call may overwrite them.
	list func(name string) []byte
	// source names what a package was built from, which is the same for its siblings.
	source func(name string) string
}

func readInstalled(ctx context.Context, h *host.Host) installed {
	if found := installedByDpkg(h); len(found.names) > 0 {
		return found
	}
	return installedByRPM(ctx, h)
}

// installedByDpkg reads the database's files, since `dpkg --search` takes longer than a whole plan.
func installedByDpkg(h *host.Host) (found installed) {
	status, _ := h.Path("/var/lib/dpkg/status")
	dir, _ := h.Path("/var/lib/dpkg/info")
	if info, err := os.Stat(status); err != nil || info.Size() == 0 {
		return found
	}
	files, _ := h.Tree().List("/var/lib/dpkg/info")
	for _, file := range files {
		if name, ok := strings.CutSuffix(file, ".list"); ok {
			found.names = append(found.names, name)
		}
	}
	// ucf installs config files that dpkg knows nothing of.
	byUcf := map[string]string{}
	registry, _ := h.ReadFile("/var/lib/ucf/registry")
	for line := range strings.Lines(string(registry)) {
		if name, file, ok := strings.Cut(line, "\t"); ok {
			byUcf[strings.TrimSpace(name)] += "\n" + strings.TrimSpace(file)
		}
	}
	var buffer []byte
	found.list = func(name string) []byte {
		buffer = append(appendFile(buffer[:0], filepath.Join(dir, name+".list")), byUcf[withoutArch(name)]...)
		return buffer
	}
	sources := sync.OnceValue(func() map[string]string { return dpkgSources(appendFile(nil, status)) })
	found.source = func(name string) string { return sources()[withoutArch(name)] }
	return found
}

// appendFile adds a file's contents to a buffer. It makes half the system calls
// of os.ReadFile, which counts for the many small files of dpkg's database.
func appendFile(buffer []byte, file string) []byte {
	fd, err := unix.Open(file, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return buffer
	}
	defer unix.Close(fd)
	for {
		buffer = slices.Grow(buffer, 64<<10)
		free := buffer[len(buffer):cap(buffer)]
		n, _ := unix.Read(fd, free)
		if buffer = buffer[:len(buffer)+max(n, 0)]; n < len(free) {
			return buffer
		}
	}
}

func withoutArch(name string) string {
	name, _, _ = strings.Cut(name, ":")
	return name
}

func dpkgSources(status []byte) map[string]string {
	sources, name := map[string]string{}, ""
	for line := range bytes.Lines(status) {
		if value, ok := bytes.CutPrefix(line, []byte("Package: ")); ok {
			name = string(bytes.TrimSpace(value))
			sources[name] = name
		} else if value, ok := bytes.CutPrefix(line, []byte("Source: ")); ok {
			sources[name], _, _ = strings.Cut(string(bytes.TrimSpace(value)), " ")
		}
	}
	return sources
}

// installedByRPM needs a running host, since only rpm can read its database.
func installedByRPM(ctx context.Context, h *host.Host) (found installed) {
	out, _ := h.Output(ctx, "rpm", "--query", "--all", "--nodigest", "--nosignature", "--queryformat", `%{NAME} %{SOURCERPM}\n[%{FILENAMES}\n]\n`)
	lists, sources := map[string][]byte{}, map[string]string{}
	for block := range bytes.SplitSeq(out, []byte("\n\n")) {
		head, files, _ := bytes.Cut(block, []byte("\n"))
		if name, source, ok := strings.Cut(string(head), " "); ok {
			lists[name], sources[name] = append(append(lists[name], files...), '\n'), source
		}
	}
	return installed{
		names:  slices.Sorted(maps.Keys(lists)),
		list:   func(name string) []byte { return lists[name] },
		source: func(name string) string { return sources[name] },
	}
}
