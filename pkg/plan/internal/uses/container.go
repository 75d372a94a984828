package uses

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/document"
	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
)

// secretPrefix makes the name of a container's secret into a key that no path can be.
const secretPrefix = "secret "

var composeFiles = [...]string{
	"compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml",
	"compose.override.yaml", "compose.override.yml", "docker-compose.override.yaml", "docker-compose.override.yml",
}

// quadletReader gives the reader of a key in one of Podman's sections, or nil.
// A relative path starts from the quadlet's own directory.
func quadletReader(section, key string) settingReader {
	if !slices.Contains([]string{"Container", "Pod", "Kube", "Build", "Image", "Volume", "Artifact"}, section) {
		return nil
	}
	var read func(p *process, value string)
	switch key {
	case "Volume", "Device":
		read = (*process).volume
	case "Mount":
		read = (*process).mount
	case "Secret":
		read = (*process).secret
	case "Yaml":
		read = (*process).kubeYAML
	case "EnvironmentFile", "ConfigMap", "SeccompProfile", "AuthFile", "CertDir", "DecryptionKey", "ContainersConfModule", "File", "IgnoreFile", "Rootfs":
		read = (*process).readArgument
	case "SetWorkingDirectory":
		read = func(p *process, value string) { p.note(value, use{link: Housed}) }
	case "PodmanArgs", "GlobalArgs":
		read = func(p *process, value string) { p.containerFlags(splitWords(value)) }
	case "Exec", "Entrypoint", "Environment":
		return func(p *process, u *unit.Unit, value string) {
			var mounts []use
			for _, volume := range u.Values(section, "Volume") {
				from, target := splitVolume(unit.Expand(volume, u.Name))
				mounts = append(mounts, use{path: from, target: target})
			}
			p.readInside(mounts, splitWords(value))
		}
	default:
		return nil
	}
	return func(p *process, u *unit.Unit, value string) {
		p.dir = path.Dir(u.Path)
		if key == "SetWorkingDirectory" {
			// These two words stand for a directory.
			file := cmp.Or(u.Value(section, "File"), u.Value(section, "Yaml"))
			value = cmp.Or(map[string]string{"unit": ".", "file": path.Dir(file), "yaml": path.Dir(file)}[value], value)
		}
		if words := p.expandVariables([]string{strings.Trim(value, `"`)}); len(words) == 1 {
			read(p, words[0])
		}
	}
}

func splitVolume(spec string) (from, target string) {
	from, rest, _ := strings.Cut(spec, ":")
	target, _, _ = strings.Cut(rest, ":")
	return from, cmp.Or(target, from)
}

// volume reads "SOURCE:TARGET:OPTIONS". A source that is no path names one of the runtime's own volumes.
func (p *process) volume(spec string) {
	if from, target := splitVolume(spec); strings.HasPrefix(from, "/") || strings.HasPrefix(from, ".") {
		p.note(from, use{link: Mounted, target: target, exact: true})
	}
}

// mount reads "type=bind,source=PATH,target=PATH".
func (p *process) mount(spec string) {
	fields := map[string]string{}
	for field := range strings.SplitSeq(spec, ",") {
		key, value, _ := strings.Cut(field, "=")
		fields[key] = value
	}
	p.volume(cmp.Or(fields["source"], fields["src"]) + ":" + cmp.Or(fields["target"], fields["destination"], fields["dst"], fields["dest"]))
}

// secret reads a container's "NAME,OPTIONS", or a build's "id=NAME,src=PATH".
func (p *process) secret(spec string) {
	if _, file, found := strings.Cut(spec, "src="); found {
		p.readArgument(file)
		return
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(spec, "source="), ",")
	p.source.uses = append(p.source.uses, use{from: p.source, path: secretPrefix + name, link: Beneath})
}

// containerTool reads the arguments of podman or docker.
func (p *process) containerTool(args []string) {
	verbs := []string{"run", "create", "exec", "compose", "play", "secret"}
	i := slices.IndexFunc(args, func(arg string) bool { return slices.Contains(verbs, arg) })
	if i < 0 {
		p.arguments("", args)
		return
	}
	p.arguments("", args[:i])
	switch rest := args[i+1:]; args[i] {
	case "compose":
		p.compose(rest)
	case "play":
		for _, file := range operands(rest) {
			p.kubeYAML(file)
		}
		p.arguments("", rest)
	case "secret":
		if words := operands(rest); len(words) > 1 && words[0] == "create" {
			p.source.outputs = append(p.source.outputs, secretPrefix+words[max(1, len(words)-2)], secretPrefix+words[len(words)-1])
			p.arguments("", rest)
		}
	default:
		p.containerFlags(rest)
	}
}

// containerFlags reads the flags that give a container something of the host's.
// Any other path is one inside the container.
func (p *process) containerFlags(args []string) {
	first := len(p.source.uses)
	var others []string
	for i := 0; i < len(args); i++ {
		flag, value, joined := strings.Cut(args[i], "=")
		var read func(string)
		switch flag {
		case "-v", "--volume":
			read = p.volume
		case "--mount":
			read = p.mount
		case "--secret":
			read = p.secret
		case "--env-file", "--label-file", "--authfile", "--security-opt", "--rootfs", "--module", "--configmap", "--opt":
			read = p.readArgument
		default:
			others = append(others, args[i])
			continue
		}
		if !joined && i+1 < len(args) {
			i++
			value = args[i]
		}
		read(value)
	}
	p.readInside(slices.Clone(p.source.uses[first:]), others)
}

// readInside records the host's files behind the paths that a container's own arguments name.
func (p *process) readInside(mounts []use, args []string) {
	for _, inside := range splitArgument(strings.Join(args, " ")) {
		for _, m := range mounts {
			target := path.Clean(m.target)
			if path.IsAbs(inside) && path.IsAbs(m.path) && path.IsAbs(target) && inside != target && hostview.Within(inside, target) {
				p.note(path.Join(m.path, strings.TrimPrefix(inside, target)), use{link: Beneath, target: inside})
			}
		}
	}
}

// compose reads the files that Compose is given, or else those that it looks for.
func (p *process) compose(args []string) {
	project := *p
	var files []string
	for i, arg := range args {
		flag, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		switch flag {
		case "-f", "--file":
			files = append(files, p.resolve(value))
		case "--project-directory":
			project.dir = p.resolve(value)
		case "--env-file":
			p.read(value)
		}
	}
	if len(files) == 0 {
		files = composeFiles[:]
	} else if project.dir == p.dir && files[0] != "" {
		project.dir = path.Dir(files[0])
	}
	project.read(".env")
	for _, file := range files {
		project.readYAML(file, (*process).composeFile)
	}
}

func (p *process) composeFile(n *document.Node) {
	for _, service := range members(n.Get("services")) {
		for _, volume := range service.Get("volumes").Items() {
			p.volume(cmp.Or(volume.Str(), volume.Get("source").Str()+":"+volume.Get("target").Str()))
		}
		for _, file := range slices.Concat([]*document.Node{service.Get("env_file")}, service.Get("env_file").Items()) {
			p.read(cmp.Or(file.Str(), file.Get("path").Str()))
		}
		p.note(cmp.Or(service.Get("build").Str(), service.Get("build", "context").Str()), use{link: Housed})
	}
	for _, item := range slices.Concat(members(n.Get("configs")), members(n.Get("secrets"))) {
		p.read(item.Get("file").Str())
	}
}

func members(n *document.Node) []*document.Node {
	if n == nil {
		return nil
	}
	return n.Kids
}

func (p *process) kubeYAML(file string) { p.readYAML(file, (*process).podVolumes) }

// podVolumes records the host's paths in each pod at or below a node.
func (p *process) podVolumes(n *document.Node) {
	targets := map[string]string{}
	for _, container := range n.Get("containers").Items() {
		for _, m := range container.Get("volumeMounts").Items() {
			targets[m.Get("name").Str()] = m.Get("mountPath").Str()
		}
	}
	for _, volume := range n.Get("volumes").Items() {
		p.note(volume.Get("hostPath", "path").Str(), use{link: Mounted, target: targets[volume.Get("name").Str()]})
		if name := volume.Get("secret", "secretName").Str(); name != "" {
			p.secret(name)
		}
	}
	for _, kid := range n.Kids {
		if kid.Key == "spec" || kid.Key == "template" {
			p.podVolumes(kid)
		}
	}
}

// readYAML records a file and, if it is declared, what each of its documents names.
func (p *process) readYAML(word string, read func(*process, *document.Node)) {
	file := p.files.find(p.note(word, use{link: Beneath}))
	if file == "" {
		return
	}
	p.readOnce(file, "yaml "+p.dir, func(inner *process) {
		// Whoever runs the file reports what is wrong with it.
		documents, _ := document.Parse(file, []byte(p.files.text(file)))
		for _, n := range documents {
			read(inner, n)
		}
	})
}
