package boot

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/kargs"
)

// kernelCmdline is what kernel-install gives the entry of each new kernel.
const kernelCmdline = "/etc/kernel/cmdline"

// bls edits the entries of the Boot Loader Specification.
type bls struct{ Host }

func (b bls) detect(context.Context) bool {
	found, _ := readEntries(b)
	return len(found) > 0
}

// entry is the file of one boot entry.
type entry struct{ path, text string }

func keyAndValue(line string) (key, value string) {
	if words := strings.Fields(line); len(words) > 0 {
		key = words[0]
	}
	return key, strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line), key))
}

// get joins the values of a key.
func (e entry) get(name string) string {
	var values []string
	for line := range strings.Lines(e.text) {
		if key, value := keyAndValue(line); key == name {
			values = append(values, value)
		}
	}
	return strings.Join(values, " ")
}

func (e entry) options() []string { return config.SplitKernelArguments(e.get("options")) }

// withOptions puts the arguments where the first line of them was.
func (e entry) withOptions(arguments []string) string {
	var text strings.Builder
	options := "options " + strings.Join(arguments, " ") + "\n"
	for line := range strings.Lines(e.text) {
		if key, _ := keyAndValue(line); key == "options" {
			line, options = options, ""
		} else if !strings.HasSuffix(line, "\n") {
			line += "\n"
		}
		text.WriteString(line)
	}
	return text.String() + options
}

var machineID = regexp.MustCompile(`^[0-9a-f]{32}`)

// boots reports whether the entry is for the system with this machine ID and command line.
// Fedora has the ID in the file's name alone, and a cloned disk has that of its original.
func (e entry) boots(machine string, running []string) bool {
	id := cmp.Or(e.get("machine-id"), machineID.FindString(path.Base(e.path)))
	root := rootOf(running)
	return id == "" || machine == "" || id == machine || len(root) > 0 && len(lacking(root, e.options())) == 0
}

func rootOf(line []string) []string {
	return slices.DeleteFunc(slices.Clone(line), func(arg string) bool { return keyOf(arg) != "root" && keyOf(arg) != "rootflags" })
}

// readEntries gives those that boot this system, by name. Others may share the partition.
func readEntries(h Host) (found []entry, err error) {
	machine, _ := read(h, "/etc/machine-id")
	machine = machineID.FindString(machine) // An image may say "uninitialized".
	running := cmdline(h)
	for _, dir := range []string{"/boot/loader/entries", "/efi/loader/entries", "/boot/efi/loader/entries"} {
		if !h.Exists(dir) {
			continue
		}
		full, err := h.Path(dir)
		if err != nil {
			return nil, err
		}
		files, err := os.ReadDir(full)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			e := entry{path: path.Join(dir, file.Name())}
			if path.Ext(e.path) != ".conf" {
				continue
			}
			if e.text, err = read(h, e.path); err != nil {
				return nil, err
			}
			if e.get("linux") != "" && e.boots(machine, running) {
				found = append(found, e)
			}
		}
	}
	return found, nil
}

func (b bls) own(_ context.Context, earlier []string, from config.OS) ([]string, error) {
	all, err := readEntries(b)
	if len(all) == 0 {
		return nil, cmp.Or(err, errors.New("it has no entry in loader/entries"))
	}
	release, _ := read(b, "/proc/sys/kernel/osrelease")
	running := slices.IndexFunc(all, func(e entry) bool { return release != "" && e.get("version") == strings.TrimSpace(release) })
	if running < 0 {
		running = len(all) - 1
	}
	return kargs.Own(all[running].options(), earlier, from), nil
}

func (b bls) prepare(_ context.Context, r *record, _ func(string)) error {
	r.MadeCmdline = r.MadeCmdline && kargs.Declared(r.From) || !b.Exists(kernelCmdline)
	return refuseCharacters(r.To, blsName, scriptCharacters)
}

func (b bls) apply(_ context.Context, r *record) error  { return b.set(r, r.To) }
func (b bls) revert(_ context.Context, r *record) error { return b.set(r, r.From) }
func (bls) commit(context.Context, *record) error       { return nil }

func (b bls) set(r *record, os config.OS) error {
	all, err := readEntries(b)
	if err != nil {
		return err
	}
	for _, e := range all {
		if line := r.withConfig(e.options(), os); !slices.Equal(line, e.options()) {
			if err := write(b, e.path, e.withOptions(line)); err != nil {
				return err
			}
		}
	}
	if r.MadeCmdline && !kargs.Declared(os) {
		return write(b, kernelCmdline, "")
	}
	text, err := read(b, kernelCmdline)
	if err == nil && text == "" {
		text, err = read(b, "/usr/lib/kernel/cmdline") // The new file will hide this one.
	}
	if err != nil {
		return err
	}
	comments, line := splitCmdline(text)
	if text == "" {
		line = r.OwnArguments
	}
	return write(b, kernelCmdline, comments+strings.Join(r.withConfig(line, os), " ")+"\n")
}

// withConfig takes both configs of the change off a command line, and puts os on it.
func (r *record) withConfig(line []string, os config.OS) []string {
	return kargs.Overlay(kargs.Own(kargs.Own(line, r.OwnArguments, r.To), r.OwnArguments, r.From), os)
}

func splitCmdline(text string) (comments string, arguments []string) {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") {
			kept.WriteString(line + "\n")
		} else {
			arguments = append(arguments, config.SplitKernelArguments(line)...)
		}
	}
	return kept.String(), arguments
}
