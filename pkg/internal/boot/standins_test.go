package boot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/test/rig"
)

// tree is a deployment. Its origin is an image with its transport, or an OSTree ref.
type tree struct {
	id, origin, digest      string
	line, packages, removed []string
	staged, locked, pinned  bool
}

func (d *tree) inContainer() bool { return strings.HasPrefix(d.origin, "ostree-") }

// sysroot stands in for rpm-ostree, bootc, ostree and rpm, and refuses what they refuse.
type sysroot struct {
	*scratch
	trees  []*tree
	booted *tree
	made   int
	// fetched is an image that is downloaded and that rpm-ostree's next step would prune.
	fetched   string
	downloads int
	// noQuotes is an OSTree before 2024.5, and oldBootc one that cannot download alone.
	noQuotes, oldBootc bool
}

// The image lacks two of the default kernel's packages.
const imagePackages = "bash kernel kernel-core kernel-modules"

func newHost(t *testing.T, origin, line string, tools ...string) *sysroot {
	t.Helper()
	s := &sysroot{scratch: newScratch(t, rig.Files{"/run/ostree-booted": ""})}
	s.trees = []*tree{{id: "c0", origin: origin, digest: "own", line: config.SplitKernelArguments(line)}}
	all := map[string]func([]string) (string, error){"rpm-ostree": s.rpmOSTree, "bootc": s.bootc, "ostree": s.ostree, "rpm": s.rpm}
	for _, name := range append(tools, "ostree", "rpm") {
		s.install(name, all[name])
	}
	s.reboot()
	return s
}

// reboot keeps the new deployment and the one before it, and says what has booted.
func (s *sysroot) reboot() string {
	if s.trees[0].locked {
		s.trees = s.trees[1:]
	} else if s.trees[0].staged {
		s.trees = []*tree{s.trees[0], s.booted}
	}
	d := s.trees[0]
	s.booted, d.staged = d, false
	s.write("/proc/cmdline", strings.Join(d.line, " "))
	return strings.Join(slices.Concat([]string{d.origin}, d.line, d.packages), " ")
}

func (s *sysroot) stage(d tree) {
	s.made++
	d.id, d.staged = fmt.Sprint("c", s.made), true
	s.trees = append([]*tree{&d}, slices.DeleteFunc(s.trees, func(d *tree) bool { return d.staged })...)
	s.fetched = ""
}

func (s *sysroot) fetch(d *tree) {
	if _, digest, ok := strings.Cut(d.origin, "@"); ok {
		d.digest = digest
	}
	if s.fetched != d.digest {
		s.fetched = d.digest
		s.downloads++
	}
}

func (s *sysroot) rollBack() error {
	if len(s.trees) < 2 || s.trees[0].staged {
		return errors.New("there is nothing to roll back to")
	}
	s.trees[0], s.trees[1] = s.trees[1], s.trees[0]
	return nil
}

// parse refuses a flag that is not among known.
func parse(args []string, known string) (flags map[string][]string, words []string, err error) {
	flags = map[string][]string{}
	for _, arg := range args {
		switch flag, value, _ := strings.Cut(arg, "="); {
		case !strings.HasPrefix(arg, "--"):
			words = append(words, arg)
		case slices.Contains(strings.Fields(known), flag):
			flags[flag] = append(flags[flag], value)
		default:
			return nil, nil, fmt.Errorf("unknown option %s", flag)
		}
	}
	return flags, words, nil
}

func (s *sysroot) rpm(args []string) (string, error) {
	_, _, err := parse(args, "--query --all --queryformat")
	return strings.Join(slices.Concat(lacking(strings.Fields(imagePackages), s.booted.removed), s.booted.packages), " "), err
}

func (s *sysroot) ostree(args []string) (string, error) {
	if strings.Join(args, " ") != "admin undeploy 0" || s.trees[0] == s.booted {
		return "", fmt.Errorf("cannot run %q", args)
	}
	s.trees = s.trees[1:]
	return "", nil
}

func (s *sysroot) rpmOSTree(args []string) (string, error) {
	flags, words, err := parse(args[1:], map[string]string{
		"status": "--json", "cleanup": "--pending", "kargs": "--append --delete", "override": "--install --uninstall",
		"rebase": "--bypass-driver --download-only --experimental", "deploy": "--bypass-driver --download-only",
		"install": "--allow-inactive --download-only --idempotent", "uninstall": "--idempotent",
	}[args[0]])
	if err != nil {
		return "", err
	}
	d := *s.trees[0]
	d.locked, d.pinned = false, false
	switch args[0] {
	case "status":
		return s.rpmStatus()
	case "cleanup":
		n := slices.Index(s.trees, s.booted)
		s.trees = slices.DeleteFunc(slices.Clone(s.trees), func(d *tree) bool { return !d.pinned && slices.Index(s.trees, d) < n })
		s.fetched = ""
		return "", nil
	case "rollback":
		return "", s.rollBack()
	case "kargs":
		if len(flags) == 0 {
			return strings.Join(d.line, " ") + " ostree=/ostree/boot.1/os/0\n", nil
		}
		err = s.editLine(&d, flags)
	case "rebase", "deploy":
		if flags["--bypass-driver"] == nil && slices.Contains(s.active, "zincati.service") {
			return "", errors.New("it is Zincati that drives updates")
		}
		err = s.move(&d, args[0], words)
	case "install":
		d.packages = slices.Concat(d.packages, lacking(words, d.packages))
	case "uninstall":
		d.packages = lacking(d.packages, words)
	case "override":
		err = override(&d, words[0], words[1:], flags)
	default:
		err = fmt.Errorf("unknown command %s", args[0])
	}
	if err == nil && flags["--download-only"] == nil {
		s.stage(d)
	}
	return "", err
}

func (s *sysroot) rpmStatus() (string, error) {
	var all []any
	for _, d := range s.trees {
		shown := map[string]any{
			"booted": d == s.booted, "checksum": d.id, "serial": 0, "requested-packages": d.packages, "requested-base-removals": d.removed,
		}
		if d.inContainer() {
			shown["container-image-reference"], shown["container-image-reference-digest"] = d.origin, d.digest
		} else {
			shown["origin"], shown["base-checksum"] = d.origin, d.digest
		}
		all = append(all, shown)
	}
	out, err := json.Marshal(map[string]any{"deployments": all})
	return string(out), err
}

func (s *sysroot) editLine(d *tree, flags map[string][]string) error {
	line := slices.Clone(d.line)
	if s.noQuotes {
		line = strings.Fields(strings.Join(line, " "))
	}
	for _, arg := range flags["--delete"] {
		i := slices.Index(line, arg)
		if i < 0 {
			return fmt.Errorf("there is no argument %s", arg)
		}
		line = slices.Delete(line, i, i+1)
	}
	d.line = config.SplitKernelArguments(strings.Join(append(line, flags["--append"]...), " "))
	return nil
}

func (s *sysroot) move(d *tree, command string, words []string) error {
	if command == "rebase" {
		ref := words[0]
		if remote, _, ok := strings.Cut(d.origin, ":"); ok && !d.inContainer() && !strings.Contains(ref, ":") {
			ref = remote + ":" + ref
		}
		if ref = strings.TrimPrefix(ref, ":"); ref == d.origin {
			return errors.New("the old and the new ref are equal")
		}
		d.origin, d.digest, words = ref, "own", words[1:]
		if !d.inContainer() {
			d.digest = ref
		}
	}
	if len(words) > 0 {
		if d.inContainer() || words[0] == d.origin {
			return errors.New("only a branch has revisions")
		}
		d.digest = words[0]
	}
	s.fetch(d)
	return nil
}

func override(d *tree, command string, names []string, flags map[string][]string) error {
	allowed, removed := lacking(strings.Fields(imagePackages), d.removed), slices.Concat(d.removed, names)
	if command == "reset" {
		allowed, removed = d.removed, lacking(d.removed, names)
	}
	if wrong := slices.Concat(lacking(names, allowed), lacking(flags["--uninstall"], d.packages)); len(wrong) > 0 {
		return fmt.Errorf("cannot %s %s", command, wrong)
	}
	d.removed, d.packages = removed, slices.Concat(lacking(d.packages, flags["--uninstall"]), flags["--install"])
	return nil
}

func (s *sysroot) bootc(args []string) (string, error) {
	known := "--json --help --transport --enforce-container-sigpolicy"
	if !s.oldBootc {
		known += " --download-only"
	}
	flags, words, err := parse(args[1:], known)
	switch {
	case err != nil || flags["--help"] != nil:
		return known, err
	case args[0] == "status":
		return s.bootcStatus()
	case args[0] == "rollback":
		return "", s.rollBack()
	case strings.Contains(strings.Join(s.booted.line, " "), `"`):
		return "", errors.New("a quote is not closed")
	}
	to := reference{noCheck, cmp.Or(strings.Join(flags["--transport"], ""), "registry"), words[0]}
	if flags["--enforce-container-sigpolicy"] != nil {
		to.check = policyCheck
	}
	// For the image that is staged already it does nothing, and leaves a lock in place.
	if d := (tree{origin: to.String(), digest: "own", line: s.booted.line, locked: flags["--download-only"] != nil}); d.origin != s.trees[0].origin {
		s.fetch(&d)
		s.stage(d)
		s.fetched = d.digest
	}
	return "", nil
}

func (s *sysroot) bootcStatus() (string, error) {
	shown := map[string]any{"staged": nil, "rollback": nil}
	for _, d := range s.trees {
		entry := map[string]any{
			"image": nil, "incompatible": len(d.packages) > 0, "downloadOnly": d.locked,
			"ostree": map[string]any{"checksum": d.id, "deploySerial": 0},
		}
		if ref := parseReference(d.origin); d.inContainer() && len(d.packages) == 0 {
			signature := map[string]any{policyCheck: "containerPolicy", remoteCheck + ":far": map[string]string{"ostreeRemote": "far"}}[ref.check]
			entry["image"] = map[string]any{"imageDigest": d.digest, "image": map[string]any{"image": ref.name, "transport": ref.transport, "signature": signature}}
		}
		switch {
		case d.staged:
			shown["staged"] = entry
		case d == s.booted:
			shown["booted"] = entry
		case shown["rollback"] == nil:
			shown["rollback"], shown["rollbackQueued"] = entry, shown["booted"] == nil
		}
	}
	out, err := json.Marshal(map[string]any{"status": shown})
	return string(out), err
}
