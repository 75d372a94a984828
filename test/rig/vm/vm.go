// Package vm gives tests a QEMU guest with a real kernel, GRUB and OSTree. It is
// emulated, and so slow. It needs root.
package vm

import (
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mcagent/mcagent/test/rig"
)

//go:embed disks.sh
var disksScript string

// The guests.
const (
	GRUB   = "grub.img"
	OSTree = "ostree.img"
)

// VM is a guest. Its disk lasts until the test ends.
type VM struct {
	rig.Agent
	dir     string
	network *rig.Network
	qemu    *exec.Cmd
}

// Start boots a copy of a guest.
func Start(t testing.TB, guest string) *VM {
	t.Helper()
	disks := rig.Cached(t, "vm", disksScript, func(dir string) error { return rig.Host("sh", "-ec", disksScript, "sh", dir) })
	v := &VM{dir: t.TempDir(), network: rig.NewNetwork(t)}
	v.Agent = rig.Agent{T: t, Exec: v.exec, Poll: v.exec}
	err := rig.Host("sh", "-ec", `cd "$0"; qemu-img create -q -f qcow2 -F raw -b "$1" disk
		mkdir tools; cp "$2" tools/mcagent; mke2fs -q -t ext4 -O ^has_journal -d tools tools.img 200M`,
		v.dir, filepath.Join(disks, guest), rig.Binary(t))
	rig.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			console := v.Console()
			t.Logf("console:\n%s\njournal:\n%s", console[max(0, len(console)-2<<10):], v.exec("journalctl", "-t", "mcagent-guard", "-n", "40").Stdout)
		}
		v.PowerCut()
	})
	v.Boot()
	return v
}

// Boot turns the guest on, and waits until it answers. Its disk honours flushes.
func (v *VM) Boot() {
	v.T.Helper()
	v.qemu = v.network.Command("qemu-system-x86_64", "-accel", "tcg", "-m", "1024", "-display", "none", "-serial", "file:console",
		"-drive", "file=disk,if=virtio,cache=writeback", "-drive", "file=tools.img,if=virtio,format=raw,readonly=on",
		"-netdev", "user,id=n,restrict=on,hostfwd=tcp:127.0.0.1:2323-:23", "-device", "virtio-net-pci,netdev=n,romfile=")
	v.qemu.Dir, v.qemu.Stderr = v.dir, os.Stderr
	rig.Must(v.T, v.qemu.Start())
	v.WaitReboot("")
}

// PowerCut kills QEMU, which loses all that the guest had not flushed.
func (v *VM) PowerCut() { _, _ = v.qemu.Process.Kill(), v.qemu.Wait() }

// Console gives what the guest has printed since it was turned on.
func (v *VM) Console() string {
	text, _ := os.ReadFile(filepath.Join(v.dir, "console"))
	return string(text)
}

// WaitReboot waits for a boot other than old, and gives its ID.
func (v *VM) WaitReboot(old string) (id string) {
	v.T.Helper()
	rig.Eventually(v.T, "the guest to boot", func() error {
		r := v.run("cat /proc/sys/kernel/random/boot_id", 3*time.Second)
		if id = strings.TrimSpace(r.Stdout); r.Code != 0 || id == old {
			return fmt.Errorf("%v", r)
		}
		return nil
	})
	return id
}

// Sh runs a script that must succeed, and gives its output with the space around it trimmed.
func (v *VM) Sh(script string) string {
	v.T.Helper()
	return v.run(script, rig.Timeout).Output(v.T, script)
}

// WriteFile writes a file and its parents, durably.
func (v *VM) WriteFile(path, text string) {
	v.T.Helper()
	v.Sh(fmt.Sprintf("mkdir -p %s; echo %s | base64 -d >%s; sync", filepath.Dir(path), base64.StdEncoding.EncodeToString([]byte(text)), path))
}

// exec has a short timeout, since a connection that a reboot cuts is never closed.
func (v *VM) exec(args ...string) rig.Result {
	var script strings.Builder
	for _, arg := range args {
		script.WriteString("'" + strings.ReplaceAll(arg, "'", `'\''`) + "' ")
	}
	return v.run(script.String(), 20*time.Second)
}

func (v *VM) run(script string, limit time.Duration) rig.Result {
	conn, err := v.network.DialContext(context.Background(), "tcp", "127.0.0.1:2323")
	if err != nil {
		return rig.Result{Stderr: err.Error(), Code: -1}
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(limit))
	fmt.Fprintln(conn, base64.StdEncoding.EncodeToString([]byte(script)))
	answer, err := io.ReadAll(conn)
	parts := strings.Split(string(answer), " ")
	if len(parts) != 4 {
		return rig.Result{Stderr: fmt.Sprint("no answer: ", err), Code: -1}
	}
	code, _ := strconv.Atoi(parts[0])
	stdout, _ := base64.StdEncoding.DecodeString(parts[1])
	stderr, _ := base64.StdEncoding.DecodeString(parts[2])
	return rig.Result{Stdout: string(stdout), Stderr: string(stderr), Code: code}
}
