package system

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	systemd "github.com/coreos/go-systemd/v22/dbus"
)

// ServicesOf lists the installed services that have a process with a UID. What cannot be read is left out.
func (sys *System) ServicesOf(ctx context.Context, uid string) (names []string) {
	for name, pids := range serviceProcesses(filepath.Join(sys.root.Dir(), "proc"), uid) {
		_ = sys.ask(ctx, func(ctx context.Context, conn *systemd.Conn) error {
			all, err := conn.GetAllPropertiesContext(ctx, name)
			// The children of such services as cron and sshd are jobs, which a restart leaves as they are.
			sparesChildren := slices.Contains([]string{"process", "none"}, property[string](all, "KillMode"))
			if err == nil && !property[bool](all, "Transient") && (!sparesChildren || slices.Contains(pids, int(property[uint32](all, "MainPID")))) {
				names = append(names, name)
			}
			return err
		})
	}
	slices.Sort(names)
	return names
}

// serviceProcesses maps each system service to its processes that have a UID. It leaves out
// what the user started by logging in, and containers, where the number is another user's.
func serviceProcesses(proc, uid string) map[string][]int {
	found := map[string][]int{}
	ours, _ := os.Readlink(proc + "/1/ns/pid")
	dirs, _ := filepath.Glob(proc + "/[0-9]*")
	for _, dir := range dirs {
		read := func(name string) string {
			text, _ := os.ReadFile(dir + "/" + name)
			return strings.TrimSpace(string(text))
		}
		_, ids, _ := strings.Cut(read("status"), "\nUid:")
		ids, _, _ = strings.Cut(ids, "\n")
		if !slices.Contains(strings.Fields(ids), uid) || read("loginuid") == uid {
			continue
		}
		its, _ := os.Readlink(dir + "/ns/pid")
		if name := systemService(read("cgroup")); name != "" && its == ours {
			pid, _ := strconv.Atoi(path.Base(dir))
			found[name] = append(found[name], pid)
		}
	}
	return found
}

// systemService finds a service of the system's manager in the text of /proc/PID/cgroup.
func systemService(cgroups string) string {
	for line := range strings.Lines(cgroups) {
		for part := range strings.SplitSeq(strings.TrimSpace(line), "/") {
			if part == "user.slice" || strings.HasSuffix(part, ".scope") {
				return ""
			}
			if strings.HasSuffix(part, ".service") {
				return part
			}
		}
	}
	return ""
}
