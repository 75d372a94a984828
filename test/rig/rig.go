// Package rig gives tests real hosts to change: Debian containers with systemd
// as PID 1, each on its own overlay and in its own network namespace, with no
// route out. It needs root, and the tools that install-tools.sh installs.
//
//	m := rig.Start(t, rig.Options{})
//	m.WriteFile("/root/a.yaml", config, 0o644)
//	m.Run("mcagent", "apply", "/root/a.yaml")
//
// All that a test makes is removed when it ends, and what a killed test left is
// removed by the next. Test processes can run side by side.
package rig

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Timeout bounds each wait. It is generous, since a busy machine is no failure.
var Timeout = 3 * time.Minute

// Eventually calls check until it returns nil, and fails the test with the last
// error if that takes longer than [Timeout].
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for pause := 50 * time.Millisecond; ; pause = min(pause*5/4, Timeout/180) {
		began := time.Now()
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		// A slow check takes the CPU from what it waits for, above all in an emulated guest.
		time.Sleep(max(pause, min(2*time.Since(began), Timeout/90)))
	}
}

// Repo returns the top directory of the source tree.
func Repo(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	Must(t, err)
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("cannot find go.mod above the working directory")
	return ""
}

var binary struct {
	once sync.Once
	err  error
}

// Binary returns the path of mcagent: $MCAGENT_BIN, or else one built from this
// source tree. It needs no root.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("MCAGENT_BIN"); path != "" {
		return path
	}
	repo := Repo(t)
	path := filepath.Join(repo, "bin", "test", "mcagent")
	binary.once.Do(func() { binary.err = buildBinary(repo, path) })
	Must(t, binary.err)
	return path
}

func buildBinary(repo, path string) error {
	// go test caches a result until a file that the test looked at changes.
	for _, dir := range []string{"cmd", "pkg", "systemd", "templates"} {
		_ = filepath.WalkDir(filepath.Join(repo, dir), func(string, fs.DirEntry, error) error { return nil })
	}
	held, err := lock(path+".lock", unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer held.Close()
	cmd := exec.Command("go", "build", "-buildvcs=false", "-tags=grpcnotrace", "-ldflags=-s -w", "-o", path, "./cmd/mcagent")
	cmd.Dir = repo
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	return runCmd(cmd)
}

// lock takes a file lock, which lasts until the file is closed.
func lock(path string, how int) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(f.Fd()), how)
	}
	if err != nil {
		f.Close()
		return nil, fmt.Errorf("cannot lock %s: %w", path, err)
	}
	return f, nil
}

// Host runs a command on the machine that runs the test. The error holds its output.
func Host(name string, args ...string) error {
	return runCmd(exec.Command(name, args...))
}

func runCmd(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, bytes.TrimSpace(out))
	}
	return nil
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
