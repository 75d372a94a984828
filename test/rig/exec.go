package rig

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	// Code is the exit status; -1 if the command was killed or could not start.
	Code int
}

func (r Result) String() string {
	return fmt.Sprintf("exit status %d\nstdout:\n%s\nstderr:\n%s", r.Code, r.Stdout, r.Stderr)
}

// Output ends the test unless the command succeeded, and returns its output with the space around it trimmed.
func (r Result) Output(t testing.TB, command string) string {
	t.Helper()
	if r.Code != 0 {
		t.Fatalf("%s: %v", command, r)
	}
	return strings.TrimSpace(r.Stdout)
}

// Capture runs a command and returns how it ended.
func Capture(cmd *exec.Cmd) Result {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return Result{Stderr: err.Error(), Code: -1}
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Exec runs a command as root in the machine, and returns how it ended. It never fails the test.
func (m *Machine) Exec(args ...string) Result { return m.execWithin(2*Timeout, args) }

func (m *Machine) poll(args ...string) Result { return m.execWithin(20*time.Second, args) }

func (m *Machine) execWithin(limit time.Duration, args []string) Result {
	pid, err := m.PID()
	if err != nil {
		return Result{Stderr: err.Error(), Code: -1}
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	enter := []string{
		"--target", strconv.Itoa(pid), "--all", "--root", "--wd",
		"env", "-i", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root",
	}
	cmd := exec.CommandContext(ctx, "nsenter", append(enter, args...)...)
	cmd.WaitDelay = 10 * time.Second
	return Capture(cmd)
}

// Run runs a command that must succeed, and returns its output with the space around it trimmed.
func (m *Machine) Run(args ...string) string {
	m.t.Helper()
	return m.Exec(args...).Output(m.t, m.Name+": "+strings.Join(args, " "))
}

// Sh is Run for a shell script, which stops at its first failure.
func (m *Machine) Sh(script string) string {
	m.t.Helper()
	return m.Run("sh", "-ec", script)
}

// Property returns one property of a unit, such as "MainPID" or "ActiveState".
func (m *Machine) Property(unit, name string) string {
	m.t.Helper()
	return m.Run("systemctl", "show", "--value", "--property="+name, unit)
}
