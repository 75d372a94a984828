package mounts

import (
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
)

// Edit says what a file system that is mounted needs after an edit of its unit.
type Edit int

// The edits, from the least to the most.
const (
	// NoRemount is for options that only matter to a boot.
	NoRemount Edit = iota
	Remount
	// Reboot is for all else, and Replace for another file system, which takes a reboot too.
	Reboot
	Replace
)

// Options gives the mount options of a mount or a swap unit.
func Options(u *unit.Unit) []string {
	return strings.FieldsFunc(u.Value("Mount", "Options")+u.Value("Swap", "Options"), func(r rune) bool { return r == ',' })
}

// Compare takes the settings of two units that matter while they are active.
func Compare(old, next unit.Settings) Edit {
	if old.Value("Mount", "What") != next.Value("Mount", "What") {
		return Replace
	}
	was, is := Options(&unit.Unit{Settings: old}), Options(&unit.Unit{Settings: next})
	isOptions := func(s unit.Setting) bool { return s.Key == "Options" }
	edit := NoRemount
	if !slices.Equal(slices.DeleteFunc(slices.Clone(old), isOptions), slices.DeleteFunc(slices.Clone(next), isOptions)) {
		edit = Reboot
	}
	// A remount reaches only the top of a recursive bind, and FUSE has none.
	fixed := slices.Contains(is, "rbind") || strings.HasPrefix(next.Value("Mount", "Type"), "fuse") || next.Value("Mount", "What") == ""
	for _, option := range slices.Concat(was, is) {
		if slices.Contains(was, option) == slices.Contains(is, option) {
			continue
		}
		needs := optionEdit(option, next.Value("Mount", "Type"), is)
		if needs == Remount && fixed {
			needs = Reboot
		}
		edit = max(edit, needs)
	}
	return edit
}

// optionEdit is for an option that comes or goes. A remount resets the kernel's flags,
// but for those of access times, and keeps each other option that it is not given.
func optionEdit(option, fsType string, next []string) Edit {
	has := func(prefixes ...string) bool {
		return slices.ContainsFunc(next, func(other string) bool {
			return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(other, prefix) })
		})
	}
	switch key, _, _ := strings.Cut(option, "="); key {
	case "defaults", "auto", "noauto", "nofail", "_netdev", "comment", "x-systemd.device-timeout", "x-systemd.mount-timeout":
		return NoRemount
	case "ro", "rw", "exec", "noexec", "suid", "nosuid", "dev", "nodev":
		return Remount
	case "noatime", "strictatime":
		if has("noatime", "strictatime") {
			return Remount
		}
	case "size", "nr_inodes":
		if fsType == "tmpfs" && has(key+"=") {
			return Remount
		}
	case "subvol", "subvolid":
		return Replace
	}
	return Reboot
}
