package uses

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// credentialStores are searched for a credential that has no absolute path.
var credentialStores = [...]string{"/etc/credstore", "/etc/credstore.encrypted", "/usr/lib/credstore", "/usr/lib/credstore.encrypted"}

var presenceChecks = []string{"PathExists", "PathExistsGlob", "FileNotEmpty"}

// sourcesOf reads a unit, once, and gives a source for each setting that names something.
func (x *Index) sourcesOf(u *unit.Unit) []*source {
	if sources, done := x.units[u]; done {
		return sources
	}
	base := x.processOf(u)
	var sources []*source
	seen := map[[2]string]bool{}
	for _, s := range u.Settings {
		read := readerOf(s.Section, s.Key)
		if read == nil || seen[[2]string{s.Section, s.Key}] {
			continue
		}
		seen[[2]string{s.Section, s.Key}] = true
		from := &source{unit: u.Name, setting: s.Key}
		for _, value := range u.Values(s.Section, s.Key) {
			p := base
			p.source = from
			read(&p, u, unit.Expand(value, u.Name))
		}
		sources = append(sources, from)
	}
	x.units[u] = sources
	return sources
}

// processOf gives the directory and the variables that a unit's commands start with.
func (x *Index) processOf(u *unit.Unit) process {
	value := func(key string) string { return unit.Expand(u.Value("Service", key), u.Name) }
	p := process{Index: x, env: map[string]string{"HOME": x.homeOf(value("User"))}, budget: newBudget()}
	if p.dir = strings.TrimPrefix(value("WorkingDirectory"), "-"); p.dir == "~" {
		p.dir = p.env["HOME"]
	}
	if p.dir = p.resolve(p.dir); p.dir == "/" {
		p.dir = ""
	}
	for key, top := range map[string]string{"Configuration": "/etc/", "State": "/var/lib/", "Runtime": "/run/"} {
		if dir := value(key + "Directory"); dir != "" {
			p.env[strings.ToUpper(key)+"_DIRECTORY"] = top + dir
		}
	}
	for _, line := range u.Values("Service", "Environment") {
		for _, word := range splitWords(unit.Expand(line, u.Name)) {
			name, text, _ := strings.Cut(word, "=")
			p.env[name] = text
		}
	}
	for _, line := range u.Values("Service", "EnvironmentFile") {
		maps.Copy(p.env, x.variablesIn(strings.TrimPrefix(unit.Expand(line, u.Name), "-")))
	}
	return p
}

func (x *Index) homeOf(user string) string {
	if user == "" || user == "root" || user == "0" {
		return "/root"
	}
	if declared := model.FindUser(x.config, user); declared != nil && declared.Home != "" {
		return declared.Home
	}
	return "/home/" + user
}

// variablesIn reads an environment file, which need not be declared. One that cannot be read has none.
func (x *Index) variablesIn(file string) map[string]string {
	variables, done := x.scripts.variables[file]
	if done || !path.IsAbs(file) || IsVolatile(file) {
		return variables
	}
	variables = map[string]string{}
	text, _ := x.host.TryRead(cmp.Or(x.files.find(file), x.host.TryReal(file)))
	for _, s := range unit.Parse(append([]byte("[Environment]\n"), text...)) {
		variables[s.Key] = strings.Join(splitWords(s.Value), " ")
	}
	x.scripts.variables[file] = variables
	return variables
}

// settingReader records what one value of a setting names. Its specifiers are expanded.
type settingReader func(p *process, u *unit.Unit, value string)

func readerOf(section, key string) settingReader {
	switch {
	case section == "Unit" && slices.Contains(presenceChecks, strings.TrimPrefix(strings.TrimPrefix(key, "Condition"), "Assert")):
		// A unit that starts only with a file most likely reads it.
		return func(p *process, _ *unit.Unit, value string) {
			if file := strings.TrimPrefix(value, "|"); path.IsAbs(file) {
				p.note(file, use{link: Mentioned})
			}
		}
	case section != "Service" && section != "Socket":
		return quadletReader(section, key)
	case strings.HasPrefix(key, "Exec") && key != "ExecPaths" && key != "ExecSearchPath":
		return (*process).execLine
	}
	switch key {
	case "Environment":
		return func(p *process, _ *unit.Unit, value string) {
			p.dir = ""
			for _, word := range splitWords(value) {
				if !strings.HasPrefix(word, "PATH=") && !strings.HasPrefix(word, "HOME=") {
					p.readArgument(word)
				}
			}
		}
	case "EnvironmentFile":
		return func(p *process, _ *unit.Unit, value string) {
			p.readText(p.note(strings.TrimPrefix(value, "-"), use{link: Beneath, exact: true}))
		}
	case "LoadCredential", "LoadCredentialEncrypted", "ImportCredential":
		return (*process).credential
	case "StandardInput", "OpenFile", "RootImage", "ExtensionImages":
		return func(p *process, _ *unit.Unit, value string) { p.readArgument(strings.TrimPrefix(value, "-")) }
	case "WorkingDirectory":
		return func(p *process, _ *unit.Unit, _ string) { p.note(p.dir, use{link: Housed}) }
	case "RootDirectory":
		return func(p *process, _ *unit.Unit, value string) { p.note(value, use{link: Housed}) }
	case "ConfigurationDirectory":
		return func(p *process, _ *unit.Unit, value string) {
			for _, word := range splitWords(value) {
				name, _, _ := strings.Cut(word, ":")
				p.note("/etc/"+name, use{link: Housed})
			}
		}
	case "BindPaths", "BindReadOnlyPaths":
		return func(p *process, _ *unit.Unit, value string) {
			for _, word := range splitWords(value) {
				p.volume(strings.TrimPrefix(word, "-"))
			}
		}
	}
	return nil
}

// credential reads "NAME:PATH", or a name or a pattern that systemd looks up in its stores.
func (p *process) credential(_ *unit.Unit, value string) {
	name, file, _ := strings.Cut(value, ":")
	if path.IsAbs(file) {
		p.note(file, use{link: Mounted})
		return
	}
	if p.source.setting != "ImportCredential" {
		name = cmp.Or(file, name)
	}
	for _, store := range credentialStores {
		p.note(store+"/"+name, use{link: Mounted, exact: true})
	}
}

// execLine reads the commands of one Exec line.
func (p *process) execLine(_ *unit.Unit, line string) {
	for words := splitWords(line); len(words) > 0; {
		end := slices.Index(words, ";")
		if end < 0 {
			end = len(words)
		}
		if argv := p.expandVariables(words[:end]); len(argv) > 0 {
			program := strings.TrimLeft(argv[0], "-@:+!|")
			prefixes := strings.TrimSuffix(argv[0], program)
			// After "@", the second word is only the name that the program sees.
			if strings.Contains(prefixes, "@") && len(argv) > 1 {
				argv = argv[1:]
			}
			if argv[0] = program; strings.Contains(prefixes, "|") {
				argv = []string{"sh", "-c", strings.Join(argv, " ")}
			}
			p.command(argv)
		}
		words = words[min(end+1, len(words)):]
	}
}

// expandVariables does as systemd does: $NAME as a word of its own is split, and
// ${NAME} is replaced anywhere. It leaves a variable that is not known, which may be a shell's.
func (p *process) expandVariables(words []string) []string {
	var argv []string
	for _, word := range words {
		if !strings.Contains(word, "$") {
			argv = append(argv, word)
		} else if value, known := p.env[word[1:]]; known && word[0] == '$' {
			argv = append(argv, splitWords(value)...)
		} else {
			argv = append(argv, unexpanded().ReplaceAllStringFunc(strings.ReplaceAll(word, "$$", "$"), func(match string) string {
				if value, known := p.env[strings.Trim(match, "${}")]; known && strings.HasPrefix(match, "${") {
					return value
				}
				return match
			}))
		}
	}
	return argv
}

// splitWords splits a value at white space, with systemd's quotes and its common escapes.
func splitWords(value string) []string {
	var words []string
	var word strings.Builder
	var quote byte
	begun := false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '\\' && i+1 < len(value):
			i++
			if escape := strings.IndexByte(`nts\"'`, value[i]); escape >= 0 {
				word.WriteByte("\n\t \\\"'"[escape])
			} else {
				word.WriteString(value[i-1 : i+1])
			}
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && (c == ' ' || c == '\t'):
			if begun {
				words = append(words, word.String())
			}
			word.Reset()
			begun = false
			continue
		default:
			word.WriteByte(c)
		}
		begun = true
	}
	if begun {
		words = append(words, word.String())
	}
	return words
}
