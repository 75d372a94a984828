package system

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// BootID names the current boot of a live host.
func (sys *System) BootID() (string, error) {
	id, err := sys.root.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", fmt.Errorf("cannot read the boot ID: %w", err)
	}
	return strings.TrimSpace(string(id)), nil
}

// Uptime is a clock that does not jump, and that all processes of a boot share.
func (sys *System) Uptime() time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &ts) // It cannot fail for this clock.
	return time.Duration(ts.Nano())
}

// ProcessStart tells a process from a later one with the same ID. It is empty
// if the process is gone.
func (sys *System) ProcessStart(pid int) string {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return ""
	}
	// The name is in parentheses and may hold anything; the state comes next.
	const startField = 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startField || fields[0] == "Z" {
		return ""
	}
	return fields[startField]
}

// Sync flushes all file systems, for the results of commands.
func (sys *System) Sync() { unix.Sync() }
