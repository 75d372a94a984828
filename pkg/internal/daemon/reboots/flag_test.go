package reboots

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/host"
	"github.com/mcagent/mcagent/pkg/internal/host/system"
	"github.com/mcagent/mcagent/test/rig"
)

func hostWith(t *testing.T, files ...string) *host.Host {
	t.Helper()
	root := t.TempDir()
	for _, file := range files {
		rig.Must(t, os.MkdirAll(filepath.Dir(root+file), 0o755))
		rig.Must(t, os.WriteFile(root+file, nil, 0o644))
	}
	h, err := host.Open(root)
	rig.Must(t, err)
	t.Cleanup(func() { _ = h.Close() })
	return h
}

func TestOurOwnMarkerIsNoFlagUntilAPackageAsksToo(t *testing.T) {
	r := Reader{Host: hostWith(t, "/var/run/other")}
	rig.Must(t, SetMarker(r.Host, true))
	flag, err := r.Read(t.Context(), "boot", epoch)
	rig.Must(t, err)
	rig.Equal(t, "the flag", flag.Name, "")

	rig.Must(t, os.WriteFile(r.Host.Dir()+markerPackages, []byte("libc6\ndbus\n"), 0o644))
	rig.Must(t, SetMarker(r.Host, false))
	flag, err = r.Read(t.Context(), "boot", epoch)
	rig.Must(t, err)
	rig.Equal(t, "the flag", flag.Name, "/var/run/reboot-required (libc6, dbus)")
}

func TestDnfIsAskedOnceForEachChangeAndItsErrorsAreNoFlag(t *testing.T) {
	const required = "Core libraries or services have been updated since boot-up:\n  * glibc\n  * kernel\n\nReboot is required to fully utilize these updates.\n"
	var output string
	asked := 0
	r := Reader{Host: hostWith(t, "/usr/bin/dnf", rpmDatabases[0]), Run: func(context.Context, ...string) error {
		if asked++; output == "" {
			return nil
		}
		return &system.CommandError{Program: "dnf", Err: errors.New("exit status 1"), Output: []byte(output)}
	}}
	read := func(bootID string) string {
		flag, err := r.Read(t.Context(), bootID, epoch)
		if err != nil {
			return err.Error()
		}
		return flag.Name
	}
	rig.Equal(t, "the flag", read("a")+read("a"), "")
	rig.Equal(t, "the questions", asked, 1)

	output = required
	rig.Must(t, os.Chtimes(r.Host.Dir()+rpmDatabases[0], epoch, epoch))
	rig.Equal(t, "the flag after an upgrade", read("a"), "dnf's needs-restarting (glibc, kernel)")

	output = "No such command: needs-restarting.\n"
	rig.Contains(t, read("b"), "install dnf-plugins-core")
}
