//go:build e2e

package boot

import (
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

// The real ostree runs on the scratch sysroot. Nothing boots there, so nothing can
// be staged, and the file "booted" says which deployment passes for booted.
const onScratch = `for arg; do
	shift
	case $arg in
	--stage) arg=--retain ;;
	--repo=/* | --origin-file=/*) arg=${arg%%=*}=$PWD${arg#*=} ;;
	esac
	set -- "$@" "$arg"
done
case "$1 $2" in
"admin status") ostree admin status --sysroot=. | sed "s/^  demo $(cat booted)/* demo $(cat booted)/" ;;
"admin deploy") ostree "$@" --sysroot=. --os=demo ;;
"admin "*) ostree "$@" --sysroot=. ;;
*) ostree "$@" ;;
esac`

const makeSysroot = `mkdir -p tree/usr/lib/modules/1 tree/usr/etc
echo kernel >tree/usr/lib/modules/1/vmlinuz; echo 'ID=demo' >tree/usr/lib/os-release
ostree admin init-fs .; ostree admin os-init --sysroot=. demo
ostree config --repo=ostree/repo set sysroot.bootloader none
ostree commit --repo=ostree/repo -b os/v1 tree
ostree admin deploy --sysroot=. --os=demo --karg=root=/dev/a --karg=quiet os/v1
ostree init --repo=far --mode=archive; ostree remote add --repo=ostree/repo --no-gpg-verify far file://$PWD/far
echo 2 >tree/usr/lib/version; ostree commit --repo=far -b os/v2 tree`

func (s *scratch) sh(script string) string {
	s.t.Helper()
	s.write("/usr/bin/script", script)
	out, err := s.Output(s.t.Context(), "script")
	rig.Must(s.t, err)
	return string(out)
}

// boot starts the deployment that is next, and gives its version and arguments.
func (s *scratch) boot() string {
	s.t.Helper()
	return s.sh(`ostree admin status --sysroot=. | awk 'NR == 1 {print $2}' >booted; mkdir -p proc
		sed -n 's/^options //p' $(ls boot/loader/entries/* | tail -1) >proc/cmdline
		echo $(cat ostree/deploy/demo/deploy/$(cat booted)/usr/lib/version 2>/dev/null || echo 1) $(sed 's/ostree=[^ ]*//; s/init=[^ ]*//' proc/cmdline)`)
}

func newSysroot(t *testing.T) *scratch {
	t.Helper()
	s := newScratch(t, rig.Files{"/usr/bin/ostree": onScratch})
	t.Cleanup(func() {
		_ = exec.Command("sh", "-c", `chattr -i "$0"/ostree/deploy/demo/deploy/*.[0-9]`, s.Dir()).Run()
	})
	s.sh(makeSysroot)
	return s
}

func TestOSTreeOnAScratchSysroot(t *testing.T) {
	s := newSysroot(t)
	rig.Equal(t, "at first", s.boot(), "1 root=/dev/a quiet\n")

	to := arguments(pages + ` bar="hello world"`)
	to.Image, to.AbsentKernelArguments = "far:os/v2", []string{"quiet"}
	var err error
	to.PinnedImage, err = s.PinImage(t.Context(), to.Image)
	rig.Must(t, err)
	s.sh("echo moved >tree/usr/lib/version; ostree commit --repo=far -b os/v2 tree")
	r, err := s.prepare(config.OS{}, to)
	rig.Must(t, err)
	rig.Equal(t, "after a stray reboot", s.boot(), "1 root=/dev/a quiet\n")
	wantError(t, s.Verify(t.Context(), r, false), "has booted os/v1")

	const updated = "2 root=/dev/a " + pages + ` bar="hello world"` + "\n"
	s.sh("rm -r far")
	rig.Must(t, s.Apply(t.Context(), r))
	rig.Must(t, s.Apply(t.Context(), r))
	rig.Equal(t, "updated", s.boot(), updated)
	rig.Must(t, s.Verify(t.Context(), r, false))
	rig.Must(t, s.Revert(t.Context(), r))
	rig.Equal(t, "reverted", s.boot(), "1 root=/dev/a quiet\n")
	rig.Must(t, s.Verify(t.Context(), r, true))
}

func TestARevertCanBeRepeatedAfterTheRefHasMoved(t *testing.T) {
	s := newSysroot(t)
	s.boot()
	update := func(from config.OS) (config.OS, json.RawMessage) {
		pinned, err := s.PinImage(t.Context(), "far:os/v2")
		rig.Must(t, err)
		to := config.OS{Image: "far:os/v2", PinnedImage: pinned}
		return to, s.change(from, to)
	}
	second, r := update(config.OS{})
	s.boot()
	rig.Must(t, s.Commit(t.Context(), r))
	s.sh("echo 3 >tree/usr/lib/version; ostree commit --repo=far -b os/v2 tree")
	_, r = update(second)
	rig.Equal(t, "updated", s.boot(), "3 root=/dev/a quiet\n")
	for range 3 {
		rig.Must(t, s.Revert(t.Context(), r))
	}
	rig.Equal(t, "reverted", s.boot(), "2 root=/dev/a quiet\n")
}
