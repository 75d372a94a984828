package hostview

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// ConfigDirs gives the directories that systemd's tools search, strongest first.
func ConfigDirs(name string) []string {
	return []string{"/etc/" + name, "/run/" + name, "/usr/local/lib/" + name, "/usr/lib/" + name, "/lib/" + name}
}

// InForce lists the files of some directories in the order they are read. Of
// those with one name, that in the first directory hides the others.
func (v *View) InForce(dirs []string, suffix string) []string {
	byName := map[string]string{}
	for _, dir := range dirs {
		for _, name := range v.List(dir) {
			if strings.HasSuffix(name, suffix) && name[0] != '.' && byName[name] == "" {
				byName[name] = dir + "/" + name
			}
		}
	}
	var files []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		files = append(files, byName[name])
	}
	return files
}

// Counterpart gives the file that is read under the name of another: itself,
// one that hides it, or one that it hid.
func (v *View) Counterpart(dirs []string, file string) string {
	if slices.Contains(dirs, path.Dir(file)) {
		for _, dir := range dirs {
			if other := dir + "/" + path.Base(file); v.Lstat(other).Type != model.Absent {
				return other
			}
		}
	}
	return file
}

// Directives gives the lines of files, less comments and blanks, with
// continued lines joined.
func (v *View) Directives(files ...string) []string {
	var lines []string
	for _, file := range files {
		text, _ := v.Read(file)
		pending := ""
		for line := range strings.Lines(string(text) + "\n\n") {
			if line = strings.TrimSpace(line); line != "" && (line[0] == '#' || line[0] == ';') {
				continue
			}
			if start, continued := strings.CutSuffix(line, `\`); continued {
				pending += start + " "
				continue
			}
			if line = strings.Join(strings.Fields(pending+line), " "); line != "" {
				lines = append(lines, line)
			}
			pending = ""
		}
	}
	return lines
}

// Settings reads files of systemd's syntax, one after the other.
func (v *View) Settings(files ...string) unit.Settings {
	var settings unit.Settings
	for _, file := range files {
		text, _ := v.Read(file)
		settings = append(settings, unit.Parse(text)...)
	}
	return settings
}
