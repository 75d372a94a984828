package reach

import (
	"os"
	"strconv"
	"strings"
)

// Login names the SSH connection that this process runs under, by its two addresses
// and ports. It is empty if there is none.
func Login() string { return loginOf(os.Getpid(), readProc) }

// loginOf looks at the process's ancestors too, since sudo and su clear the environment.
func loginOf(pid int, read func(name string) string) string {
	for pid > 1 {
		dir := strconv.Itoa(pid)
		for variable := range strings.SplitSeq(read(dir+"/environ"), "\x00") {
			if connection, ok := strings.CutPrefix(variable, "SSH_CONNECTION="); ok && connection != "" {
				return connection
			}
		}
		_, rest, _ := strings.Cut(read(dir+"/status"), "\nPPid:")
		parent, _, _ := strings.Cut(rest, "\n")
		pid, _ = strconv.Atoi(strings.TrimSpace(parent))
	}
	return ""
}
