package rig

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// Files maps paths to contents.
type Files map[string]string

// With adds a file.
func (f Files) With(path, text string) Files {
	f[path] = text
	return f
}

// Butane gives a config that declares the files, and then more of Butane's YAML.
// Scripts are executable.
func (f Files) Butane(more ...string) string {
	text := "variant: fcos\nversion: 1.5.0\nstorage:\n  files:\n"
	for _, path := range slices.Sorted(maps.Keys(f)) {
		mode := "0644"
		switch {
		case strings.HasPrefix(f[path], "#!"):
			mode = "0755"
		case strings.HasSuffix(path, ".nmconnection"):
			mode = "0600"
		}
		text += fmt.Sprintf("    - {path: %q, mode: %s, contents: {inline: %q}}\n", path, mode, f[path])
	}
	return text + strings.Join(more, "\n")
}

// Policy gives a policy with these lines of its spec, and a short settle time.
func Policy(spec ...string) string {
	return "apiVersion: mcagent.io/v1\nkind: Policy\nspec:\n  settle: 300ms\n  " + strings.Join(spec, "\n  ") + "\n"
}

// Status is what tests read of `mcagent status`.
type Status struct {
	State      string
	Generation int
	Held       bool
	Update     *struct{ Phase, Waiting string }
	Failure    struct{ Error string }
	Daemon     struct {
		Running, GaveUp    bool
		Attempts, Drifted  int
		Waiting, LastError string
	}
}

// Agent runs mcagent on a container or a VM.
type Agent struct {
	T    testing.TB
	Exec func(args ...string) Result
	// Poll gives up soon, since a command that meets a reboot may never end.
	Poll func(args ...string) Result
}

// Mcagent runs mcagent and returns all its output. Another exit status ends the test.
func (a Agent) Mcagent(status int, args ...string) string {
	a.T.Helper()
	r := a.Exec(append([]string{"mcagent"}, args...)...)
	if r.Code != status {
		a.T.Fatalf("mcagent %s: want exit status %d, got %v", strings.Join(args, " "), status, r)
	}
	return r.Stdout + r.Stderr
}

// Until waits for a status of which holds is true.
func (a Agent) Until(what string, holds func(Status) bool) (s Status) {
	a.T.Helper()
	Eventually(a.T, what, func() error {
		s = Status{}
		if r := a.Poll("mcagent", "status", "-o", "json"); json.Unmarshal([]byte(r.Stdout), &s) != nil || !holds(s) {
			return fmt.Errorf("%v", r)
		}
		return nil
	})
	return s
}

// Reaches waits until the host has a state and a generation, and no open update.
func (a Agent) Reaches(state string, generation int) Status {
	a.T.Helper()
	return a.Until(fmt.Sprint(state, " at generation ", generation), func(s Status) bool {
		return s.State == state && s.Generation == generation && s.Update == nil
	})
}

// Await waits until a shell script succeeds.
func (a Agent) Await(what, script string) {
	a.T.Helper()
	Eventually(a.T, what, func() error {
		if r := a.Poll("sh", "-ec", script); r.Code != 0 {
			return fmt.Errorf("%v", r)
		}
		return nil
	})
}

// Contains ends the test unless text has each of the parts.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}

// Equal ends the test unless got equals want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
