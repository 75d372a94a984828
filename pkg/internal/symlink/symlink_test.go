package symlink

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

func TestResolve(t *testing.T) {
	links := map[string]string{
		"/lib":      "usr/lib",
		"/home":     "/var/home",
		"/etc/up":   "../../../srv",
		"/etc/self": "self",
		"/etc/two":  "/lib/../share",
		"/n0":       "/end",
	}
	for i := 1; i <= MaxLinks; i++ {
		links[fmt.Sprint("/n", i)] = fmt.Sprint("n", i-1)
	}
	for _, tc := range []struct {
		name, want string
		err        error
	}{
		{name: "", want: "/"},
		{name: "etc//./missing/file/", want: "/etc/missing/file"},
		{name: "/lib/systemd", want: "/usr/lib/systemd"},
		{name: "/home/core", want: "/var/home/core"},
		{name: "/etc/up/x", want: "/srv/x"},
		{name: "/etc/two", want: "/usr/share"},
		{name: "/n39", want: "/end"},
		{name: "/n40", err: ErrLoop},
		{name: "/etc/self/x", err: ErrLoop},
	} {
		got, err := Resolve(tc.name, func(path string) (string, error) { return links[path], nil })
		if got != tc.want || !errors.Is(err, tc.err) {
			t.Errorf("Resolve(%q) = %q, %v; want %q, %v", tc.name, got, err, tc.want, tc.err)
		}
	}
}

func TestResolveAsksInOrderAndStopsAtAnError(t *testing.T) {
	errMissing := errors.New("missing")
	var asked []string
	_, err := Resolve("/lib/gone/file", func(path string) (string, error) {
		asked = append(asked, path)
		if path == "/usr/lib/gone" {
			return "", errMissing
		}
		return map[string]string{"/lib": "usr/lib"}[path], nil
	})
	if want := []string{"/lib", "/usr", "/usr/lib", "/usr/lib/gone"}; !slices.Equal(asked, want) || !errors.Is(err, errMissing) {
		t.Errorf("asked for %q and got %v; want %q and %v", asked, err, want, errMissing)
	}
}
