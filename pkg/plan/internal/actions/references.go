package actions

import (
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// references indexes a host's services and sockets by the files that they name.
type references struct {
	// units maps a path, as written and as real, to the units that read it when they start.
	units map[string][]string
	// globs holds the keys of units that are patterns.
	globs      []string
	conditions map[string][]condition
}

// condition says that a unit starts only if a file is there, or only if it is not.
type condition struct {
	unit    string
	present bool
}

// referringTo lists the units that name a file, before or after the update.
func (v *unitView) referringTo(file policy.Change) []string {
	var names []string
	for _, h := range []*hostState{v.old, v.next} {
		refs := v.references(h)
		for _, name := range append([]string{file.Name}, file.Paths...) {
			names = append(names, refs.units[name]...)
			for _, pattern := range refs.globs {
				if ok, _ := path.Match(pattern, name); ok {
					names = append(names, refs.units[pattern]...)
				}
			}
		}
		for _, link := range h.linksTo(file.Name) {
			names = append(names, refs.units[link]...)
		}
	}
	return model.SortedSet(names)
}

// references builds a host's index on first use, since that reads every unit.
func (v *unitView) references(h *hostState) *references {
	if h.references != nil {
		return h.references
	}
	refs := &references{units: map[string][]string{}, conditions: map[string][]condition{}}
	var names []string
	for _, name := range h.installed() {
		if kind := unit.Type(name); kind == "service" || kind == "socket" {
			names = append(append(names, h.canonicalName(name)), v.instances(name)...)
		}
	}
	realDirs := map[string]string{}
	for _, name := range model.SortedSet(names) {
		refs.addConditions(name, h.load(name))
		for _, file := range namedFiles(h.load(name)) {
			dir := path.Dir(file)
			if hostview.IsGlob(file) && refs.units[file] == nil {
				refs.globs = append(refs.globs, file)
			}
			refs.units[file] = append(refs.units[file], name)
			if _, known := realDirs[dir]; !known {
				realDirs[dir] = realUnlessVolatile(h.View, dir)
			}
			if realDirs[dir] != dir {
				moved := path.Join(realDirs[dir], path.Base(file))
				refs.units[moved] = append(refs.units[moved], name)
			}
		}
	}
	h.references = refs
	return refs
}

func (refs *references) addConditions(name string, u *unit.Unit) {
	for _, key := range [...]string{"ConditionPathExists", "ConditionFileNotEmpty", "ConditionFileIsExecutable"} {
		for _, value := range u.Values("Unit", key) {
			file, negated := strings.CutPrefix(strings.TrimPrefix(unit.Expand(value, name), "|"), "!")
			refs.conditions[file] = append(refs.conditions[file], condition{name, !negated})
		}
	}
}

// realUnlessVolatile follows the links in a directory's path, but does not look
// into the trees that the kernel and running services keep.
func realUnlessVolatile(v *hostview.View, dir string) string {
	if slices.ContainsFunc([]string{"/proc", "/sys", "/dev", "/run", "/var/run"}, func(top string) bool { return hostview.Within(dir, top) }) {
		return dir
	}
	return v.TryReal(dir)
}

// namedFiles lists the paths in the settings that a unit reads when it starts.
func namedFiles(u *unit.Unit) []string {
	var files []string
	seen := map[[2]string]bool{}
	for _, s := range u.Settings {
		if seen[[2]string{s.Section, s.Key}] || !namesFiles(s.Key) {
			continue
		}
		seen[[2]string{s.Section, s.Key}] = true
		for _, value := range u.Values(s.Section, s.Key) {
			value = strings.TrimLeft(unit.Expand(value, u.Name), "-@:+!|")
			words := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" \t\"'=:;,()<>|&`", r) })
			// A path with spaces is the whole value, or is in quotes.
			quoted := strings.FieldsFunc(value, func(r rune) bool { return r == '"' || r == '\'' })
			for i, word := range append(words, quoted...) {
				switch {
				case path.IsAbs(word):
					if s.Key == "EnvironmentFile" || !hostview.IsGlob(word) {
						files = append(files, path.Clean(word))
					}
				case i > 0:
				case hostview.Within(u.Path, quadletDir) && s.Section != "Service":
					files = append(files, path.Join(path.Dir(u.Path), word))
				case strings.HasPrefix(s.Key, "Exec"):
					for _, dir := range programDirs {
						files = append(files, dir+"/"+word)
					}
				}
			}
		}
	}
	return model.SortedSet(files)
}

func namesFiles(key string) bool {
	switch key {
	case "Environment", "EnvironmentFile", "LoadCredential", "LoadCredentialEncrypted", "StandardInput",
		"BindPaths", "BindReadOnlyPaths", "Volume", "Mount", "Yaml", "ConfigMap":
		return true
	}
	return strings.HasPrefix(key, "Exec")
}
