// Package unit reads systemd's unit files as systemd does: names, templates,
// search paths, drop-ins and the links that enable a unit. It does no I/O of its
// own; a Catalog reads through the FS that it is given.
package unit

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
)

// ConfigDir is where an administrator's units and enablement links go.
const ConfigDir = "/etc/systemd/system"

// searchPath is the system manager's search path, in order of precedence.
var searchPath = [...]string{
	"/etc/systemd/system.control",
	"/run/systemd/system.control",
	"/run/systemd/transient",
	"/run/systemd/generator.early",
	ConfigDir,
	"/etc/systemd/system.attached",
	"/run/systemd/system",
	"/run/systemd/system.attached",
	"/run/systemd/generator",
	"/usr/local/lib/systemd/system",
	"/usr/lib/systemd/system",
	"/lib/systemd/system",
	"/run/systemd/generator.late",
}

const maxNameLength = 255

// Type gives a name's suffix without the dot, such as "service".
func Type(name string) string { return strings.TrimPrefix(path.Ext(name), ".") }

// ValidName reports whether systemd takes name for a unit, template or instance.
func ValidName(name string) bool {
	switch Type(name) {
	case "service", "socket", "target", "device", "mount", "automount", "swap", "timer", "path", "slice", "scope":
	default:
		return false
	}
	return len(name) <= maxNameLength && Prefix(name) != "" && !strings.ContainsFunc(name, func(r rune) bool {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !alphanumeric && !strings.ContainsRune(`:-_.\@`, r)
	})
}

func stem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

// Prefix gives a name without its instance and type: "getty" for getty@tty1.service.
func Prefix(name string) string {
	prefix, _, _ := strings.Cut(stem(name), "@")
	return prefix
}

// Instance gives "tty1" for getty@tty1.service, and "" for any other kind of name.
func Instance(name string) string {
	_, instance, _ := strings.Cut(stem(name), "@")
	return instance
}

// IsTemplate reports whether name is like getty@.service.
func IsTemplate(name string) bool { return strings.Contains(name, "@") && Instance(name) == "" }

// Template gives the template of an instance, and "" for any other kind of name.
func Template(name string) string {
	if Instance(name) == "" {
		return ""
	}
	return Instantiate(name, "")
}

// Instantiate gives one instance of a template.
func Instantiate(template, instance string) string {
	return Prefix(template) + "@" + instance + path.Ext(template)
}

// Expand replaces the specifiers whose values follow from a system unit's name. It leaves
// the others, such as %H, as they are.
func Expand(text, name string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	prefix, instance := Prefix(name), Instance(name)
	last := prefix[strings.LastIndex(prefix, "-")+1:]
	return strings.NewReplacer(
		"%%", "%", "%n", name, "%N", stem(name), "%p", prefix, "%i", instance, "%j", last,
		"%P", unescape(prefix), "%I", unescape(instance), "%J", unescape(last),
		"%f", path.Join("/", unescape(cmp.Or(instance, prefix))),
		"%u", "root", "%U", "0", "%g", "root", "%G", "0", "%h", "/root",
		"%E", "/etc", "%t", "/run", "%S", "/var/lib", "%C", "/var/cache", "%L", "/var/log",
	).Replace(text)
}

// unescape undoes systemd-escape.
func unescape(part string) string {
	part = strings.ReplaceAll(part, "-", "/")
	if text, err := strconv.Unquote(`"` + part + `"`); err == nil {
		return text
	}
	return part
}

// DropInNames gives the names whose NAME.d holds drop-ins for a unit, the most
// specific first: its own, its template's, and each prefix that ends in a dash.
func DropInNames(name string) []string {
	var stems []string
	prefix := Prefix(name)
	for i := len(prefix) - 2; i > 0; i-- {
		if prefix[i] == '-' {
			stems = append(stems, prefix[:i+1]+path.Ext(name))
		}
	}
	instance := Instance(name)
	if instance == "" {
		return append([]string{name}, stems...)
	}
	names := append([]string{name, Template(name)}, stems...)
	for _, short := range stems {
		names = append(names, Instantiate(short, instance), Instantiate(short, ""))
	}
	return names
}

// IsGroup reports whether name is like web-.service, whose drop-ins are for
// each service whose name begins with "web-".
func IsGroup(name string) bool { return strings.HasSuffix(Prefix(name), "-") }

// Role says which part of a unit a path holds.
type Role int

// The roles of a path.
const (
	NoRole     Role = iota
	Fragment        // the unit file, or a mask or an alias in its place
	DropIn          // NAME.d/*.conf
	Dependency      // a link in another unit's .wants, .requires or .upholds
)

// OfPath tells which system unit a path belongs to, from the path alone. A
// drop-in for a whole type, as in service.d, belongs to none.
func OfPath(file string) (name string, role Role) {
	if !strings.Contains(file, "/systemd/") {
		return "", NoRole
	}
	dir, base := path.Dir(file), path.Base(file)
	if slices.Contains(searchPath[:], dir) && ValidName(base) {
		return base, Fragment
	}
	owner := stem(path.Base(dir))
	if !slices.Contains(searchPath[:], path.Dir(dir)) || !ValidName(owner) {
		return "", NoRole
	}
	switch {
	case path.Ext(dir) == ".d" && path.Ext(base) == ".conf":
		return owner, DropIn
	case IsDependencyDir(dir) && ValidName(base):
		return base, Dependency
	}
	return "", NoRole
}

// IsDependencyDir reports whether dir is named like one that holds the links to a unit's dependencies.
func IsDependencyDir(dir string) bool {
	ext := path.Ext(dir)
	return ext == ".wants" || ext == ".requires" || ext == ".upholds"
}
