package system

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

var mountEscapes = strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)

// Mounted reports whether this process sees a file system mounted at a directory of the host.
func (sys *System) Mounted(dir string) (bool, error) {
	const pointField = 4
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return false, fmt.Errorf("cannot list the mounts: %w", err)
	}
	point := mountEscapes.Replace(filepath.Join(sys.root.Dir(), dir))
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > pointField && fields[pointField] == point {
			return true, nil
		}
	}
	return false, nil
}

// UnitsUsing names the units whose processes have a directory, or something below it,
// open, mapped or as their working directory. It passes over the processes that it may not inspect.
func (sys *System) UnitsUsing(dir string) ([]string, error) {
	proc, err := sys.root.Path("/proc")
	if err != nil {
		return nil, err
	}
	processes, err := filepath.Glob(proc + "/[0-9]*")
	var units []string
	for _, process := range processes {
		if uses(process, dir) {
			units = append(units, unitOf(process))
		}
	}
	slices.Sort(units)
	return slices.Compact(units), err
}

// uses takes a process that ends meanwhile to use nothing.
func uses(process, dir string) bool {
	open, _ := filepath.Glob(process + "/fd/*")
	for _, link := range append(open, process+"/cwd", process+"/root") {
		if target, _ := os.Readlink(link); strings.HasPrefix(target+"/", dir+"/") {
			return true
		}
	}
	mapped, _ := os.ReadFile(process + "/maps")
	return strings.Contains(string(mapped), " "+dir+"/")
}

// unitOf gives the system unit that a process is in, or else its ID in words.
func unitOf(process string) string {
	groups, _ := os.ReadFile(process + "/cgroup")
	for name := range strings.FieldsFuncSeq(string(groups), func(r rune) bool { return r == '/' || r == '\n' }) {
		if ext := path.Ext(name); ext == ".service" || ext == ".scope" {
			return name
		}
	}
	return "process " + path.Base(process)
}
