package boot

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

const pages = "hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=512"

func TestEntriesKeepOrderRepeatsAndWhatIsNotOurs(t *testing.T) {
	const ours, theirs = "/boot/loader/entries/a.conf", "/boot/loader/entries/other.conf"
	entry := func(options string) string { return "title A\noptions " + options + "\nlinux /vmlinuz\n" }
	s := newScratch(t, rig.Files{
		"/etc/machine-id": "1\n",
		ours:              "title A\noptions root=/dev/a\noptions  quiet splash\nlinux /vmlinuz",
		theirs:            "machine-id 2\n" + entry("quiet"),
	})
	a := arguments(pages + ` bar="hello world" quiet`)
	a.AbsentKernelArguments = []string{"gone", "splash"}
	r := s.change(config.OS{}, a)
	must(t, s.Apply(t.Context(), r))
	const line = "root=/dev/a quiet " + pages + ` bar="hello world" quiet`
	s.has(ours, entry(line))
	s.has(kernelCmdline, line+"\n")
	s.has(theirs, "machine-id 2\n"+entry("quiet"))

	s.write("/proc/cmdline", "root=/dev/a quiet splash")
	wantError(t, s.Verify(t.Context(), r, false), "hugepagesz=1G is missing")
	s.write("/proc/cmdline", "BOOT_IMAGE=/vmlinuz "+line)
	must(t, s.Verify(t.Context(), r, false))
	must(t, s.Commit(t.Context(), r))

	s.write(ours, entry(line+" by-hand"))
	r = s.change(a, arguments("b=1"))
	s.has(ours, entry("root=/dev/a quiet splash by-hand b=1"))
	must(t, s.Revert(t.Context(), r))
	s.has(ours, entry("root=/dev/a quiet by-hand "+pages+` bar="hello world" quiet`))
	must(t, s.Verify(t.Context(), r, true))

	s.change(a, config.OS{})
	s.has(ours, entry("root=/dev/a quiet splash by-hand"))
	s.has(kernelCmdline, "")
}

func TestWhatABackendCannotDoIsRefusedByName(t *testing.T) {
	s := newScratch(t, nil)
	_, err := s.prepare(config.OS{}, arguments("a"))
	wantError(t, err, "kernelArguments", "no boot backend")
	rig.Equal(t, "it is unsupported", errors.Is(err, errors.ErrUnsupported), true)

	s.write("/boot/loader/entries/a.conf", "linux /vmlinuz\n")
	s.chosen = func() (string, error) { return entriesName, nil }
	_, err = s.prepare(config.OS{}, config.OS{Image: "registry.example/os", Extensions: []string{"usbguard"}, KernelType: "realtime"})
	wantError(t, err, "extensions, kernelType, osImageURL", "bls")
	for _, arg := range []string{"x=$(id)", "y=a;b"} {
		_, err = s.prepare(config.OS{}, arguments(arg))
		wantError(t, err, arg, "cannot pass")
	}
}

func TestTheGRUBDropInIsTextToTheShell(t *testing.T) {
	t.Parallel()
	os := arguments(`own=1 bar="hello world" x=$(id) y=a;b`)
	os.AbsentKernelArguments = []string{"*", "quiet"}
	out, err := exec.Command("sh", "-ec", `GRUB_CMDLINE_LINUX="quiet own=1"; GRUB_CMDLINE_LINUX_DEFAULT="a=* quiet"
		`+dropIn([]string{"quiet", "own=1"}, os)+`echo "$GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT"`).Output()
	must(t, err)
	rig.Equal(t, "GRUB's words", strings.Join(strings.Fields(string(out)), " "), `own=1 a=* 'bar=hello world' 'x=$(id)' 'y=a;b'`)
}

// This stand-in knows the options that are used, and takes --args as the whole tail of the line.
const grubbyStandIn = `case $1 in
--info=DEFAULT) printf 'index=0\nargs="ro %s"\nroot="UUID=1"\n' "$(cat line)" ;;
--update-kernel=ALL) echo "$*" >>log; [ -e deaf ] || echo "${3#--args=}" >line ;;
*) exit 1 ;;
esac`

func TestGrubbyKeepsTheHostsArgumentsOfTheSameKey(t *testing.T) {
	s := newScratch(t, rig.Files{"/usr/bin/grubby": grubbyStandIn, "/line": "console=tty0"})
	r := s.change(config.OS{}, arguments("console=ttyS0 "+pages))
	must(t, s.Revert(t.Context(), r))
	const remove = "--update-kernel=ALL --remove-args=console hugepagesz hugepages --args=console=tty0"
	s.ran(remove+" console=ttyS0 "+pages, remove)

	s.write("/deaf", "")
	wantError(t, s.Apply(t.Context(), r), "console=ttyS0 is missing")
}
