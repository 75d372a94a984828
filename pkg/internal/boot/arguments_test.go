package boot

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

const pages = "hugepagesz=1G hugepages=4 hugepagesz=2M hugepages=512"

const (
	thisMachine  = "11111111111111111111111111111111"
	otherMachine = "22222222222222222222222222222222"
)

func TestWhichEntriesBootThisSystem(t *testing.T) {
	const named = otherMachine + "-6.1.conf"
	for name, c := range map[string]struct {
		machine, file, text string
		want                bool
	}{
		"no ID":               {thisMachine, "a.conf", "options root=b", true},
		"ours by name":        {thisMachine, thisMachine + "-6.1.conf", "options root=b", true},
		"another's by name":   {thisMachine, named, "options root=b", false},
		"another subvolume":   {thisMachine, named, "options root=a rootflags=subvol=b", false},
		"a cloned disk":       {thisMachine, named, "machine-id " + otherMachine + "\noptions root=a rootflags=subvol=a", true},
		"an image with no ID": {"uninitialized", named, "machine-id " + otherMachine, true},
	} {
		t.Run(name, func(t *testing.T) {
			found, err := readEntries(newScratch(t, rig.Files{
				"/etc/machine-id": c.machine + "\n", "/proc/cmdline": "root=a rootflags=subvol=a ro",
				"/efi/loader/entries/" + c.file: "linux /vmlinuz\n" + c.text,
			}))
			rig.Must(t, err)
			rig.Equal(t, "it is ours", len(found) == 1, c.want)
		})
	}
}

func TestNewKernelsKeepTheVendorsCommandLine(t *testing.T) {
	s := newScratch(t, rig.Files{"/boot/loader/entries/a.conf": "linux /vmlinuz\noptions old\n", "/usr/lib/kernel/cmdline": "# Why.\nvendor\nquiet"})
	s.change(config.OS{}, arguments("a"))
	s.has(kernelCmdline, "# Why.\nvendor quiet a\n")
}

func TestEntriesKeepOrderRepeatsAndWhatIsNotOurs(t *testing.T) {
	const ours, theirs = "/boot/loader/entries/a.conf", "/boot/loader/entries/other.conf"
	entry := func(options string) string { return "title A\noptions " + options + "\nlinux /vmlinuz\n" }
	s := newScratch(t, rig.Files{
		"/etc/machine-id": thisMachine + "\n",
		ours:              "title A\noptions root=/dev/a\noptions  quiet splash\nlinux /vmlinuz",
		theirs:            "machine-id " + otherMachine + "\n" + entry("quiet"),
	})
	a := arguments(pages + ` bar="hello world" quiet`)
	a.AbsentKernelArguments = []string{"gone", "splash"}
	r := s.change(config.OS{}, a)
	rig.Must(t, s.Apply(t.Context(), r))
	const line = "root=/dev/a quiet " + pages + ` bar="hello world" quiet`
	s.has(ours, entry(line))
	s.has(kernelCmdline, line+"\n")
	s.has(theirs, "machine-id "+otherMachine+"\n"+entry("quiet"))

	s.write("/proc/cmdline", "root=/dev/a quiet splash")
	wantError(t, s.Verify(t.Context(), r, false), "hugepagesz=1G is missing")
	s.write("/proc/cmdline", "BOOT_IMAGE=/vmlinuz "+line)
	rig.Must(t, s.Verify(t.Context(), r, false))
	rig.Must(t, s.Commit(t.Context(), r))

	s.write(ours, entry(line+" by-hand"))
	r = s.change(a, arguments("b=1"))
	s.has(ours, entry("root=/dev/a quiet splash by-hand b=1"))
	rig.Must(t, s.Revert(t.Context(), r))
	s.has(ours, entry("root=/dev/a quiet by-hand "+pages+` bar="hello world" quiet`))
	rig.Must(t, s.Verify(t.Context(), r, true))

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
	s.chosen = func() (string, error) { return blsName, nil }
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
	rig.Must(t, err)
	rig.Equal(t, "GRUB's words", strings.Join(strings.Fields(string(out)), " "), `own=1 a=* 'bar=hello world' 'x=$(id)' 'y=a;b'`)
}

func TestTheTrialEntryNeedsNoPasswordAndLeavesOthers(t *testing.T) {
	const theirs = "menuentry mine { true; }\n"
	s := newScratch(t, rig.Files{grubCustom: theirs + "menuentry 'Another wording' --id mcagent-trial { true; }\n"})
	for range 2 {
		rig.Must(t, grub{s}.setTrialEntry(trialEntry))
		s.has(grubCustom, theirs+"menuentry 'Try the new kernel arguments' --unrestricted --id mcagent-trial { set boot_once=true; export boot_once; configfile $prefix/mcagent.cfg; }\n")
	}
	rig.Must(t, grub{s}.setTrialEntry(""))
	s.has(grubCustom, theirs)
}

func TestGRUBNeverSettlesOnAReplacedUpdate(t *testing.T) {
	s := newScratch(t, rig.Files{"/usr/bin/sh": "echo quiet", "/usr/bin/update-grub": "cat ." + grubDropIn + ` >".$2"`, grubConfig: "-"})
	s.change(arguments("a"), arguments("b"))
	rig.Must(t, s.Revert(t.Context(), s.change(arguments("b"), arguments("c"))))
	s.has(grubConfig, dropIn(nil, arguments("a")))
}

// withGrubby gives a host whose one entry has the line, and a stand-in that edits it.
func withGrubby(t *testing.T, line *string) *scratch {
	t.Helper()
	s := newScratch(t, nil)
	s.install("grubby", func(args []string) (string, error) {
		if args[0] == "--info=DEFAULT" {
			root := regexp.MustCompile(`root=(\S+) ?`).FindStringSubmatch(*line)
			return fmt.Sprintf("index=0\nargs=%q\nroot=%q\n", strings.Replace(*line, root[0], "", 1), root[1]), nil
		}
		flags, _, err := parse(args, "--update-kernel --remove-args --args")
		added := strings.Fields(strings.Join(flags["--args"], " "))
		for _, arg := range append(strings.Fields(flags["--remove-args"][0]), added...) {
			// A match takes the space after a bare word with it, which hides the next word.
			*line = regexp.MustCompile(`(^| )`+keyOf(arg)+`(=\S*| |$)`).ReplaceAllString(*line, " ")
		}
		*line = strings.Join(append(strings.Fields(*line), added...), " ")
		return "", err
	})
	return s
}

func TestGrubby(t *testing.T) {
	for name, c := range map[string]struct{ own, config, want, back string }{
		"the host's of the same key": {"root=a console=tty0", "console=ttyS0", "root=a console=tty0 console=ttyS0", "root=a console=tty0"},
		"the root is shown apart":    {"root=a ro", "root=b", "ro root=a root=b", "ro root=a"},
		"a word repeated":            {"root=a", "x x", "root=a x x", "root=a"},
		"counts stay by their sizes": {"root=a " + pages, "hugepages=9", "root=a " + pages + " hugepages=9", "root=a " + pages},
	} {
		t.Run(name, func(t *testing.T) {
			line := c.own
			s := withGrubby(t, &line)
			r := s.change(config.OS{}, arguments(c.config))
			rig.Must(t, s.Apply(t.Context(), r))
			rig.Equal(t, "applied", line, c.want)
			rig.Must(t, s.Revert(t.Context(), r))
			rig.Equal(t, "reverted", line, c.back)
		})
	}
}

func TestWhatGrubbyWouldGetWrongIsAnError(t *testing.T) {
	line := "root=a"
	s := withGrubby(t, &line)
	for _, arg := range []string{"a/b", "a=/b=c", "a+", `a="b c"`} {
		_, err := s.prepare(config.OS{}, arguments(arg))
		wantError(t, err, "cannot pass")
	}
	r := s.change(config.OS{}, arguments("a=/b"))
	// grubby exits with 0 when it cannot write.
	s.tools["grubby"] = func([]string) (string, error) { return `args="ro"`, nil }
	wantError(t, s.Apply(t.Context(), r), "a=/b is missing")
}
