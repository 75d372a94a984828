package kubenode

import (
	"cmp"
	"path"
	"strings"

	"github.com/mcagent/mcagent/pkg/internal/document"
	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
)

// kubeletArg is the flag of k3s and RKE2 whose value is a flag of the kubelet.
const kubeletArg = "--kubelet-arg"

// rancher is k3s or RKE2, which start the kubelet and containerd themselves.
type rancher struct {
	// name is "k3s" or "rke2".
	name string
	// settings has those of its config files and then those of its command, all as flags.
	settings Command
}

func readRancher(v *hostview.View, service *unit.Unit) *rancher {
	name, _, _ := strings.Cut(unit.Prefix(service.Name), "-")
	command := CommandOf(v, service)
	main := cmp.Or(command.Value("--config", "-c"), "/etc/rancher/"+name+"/config.yaml")
	byKey := map[string][]string{}
	for _, file := range append([]string{main}, v.Glob(main+".d/*")...) {
		if ext := path.Ext(file); file != main && ext != ".yaml" && ext != ".yml" {
			continue
		}
		for _, n := range readYAML(v, file).Items() {
			values := n.Strings()
			if n.Kind != document.List {
				values = []string{n.Text}
			}
			// A key that ends in + adds to that of an earlier file, and any other replaces it.
			key, adds := strings.CutSuffix(n.Key, "+")
			if !adds {
				byKey[key] = nil
			}
			byKey[key] = append(byKey[key], values...)
		}
	}
	r := &rancher{name: name}
	for _, key := range []string{"data-dir", "kubelet-arg", "private-registry", "container-runtime-endpoint", "docker"} {
		for _, value := range byKey[key] {
			r.settings = append(r.settings, "--"+key+"="+value)
		}
	}
	r.settings = append(r.settings, command...)
	return r
}

func (r *rancher) agentDir() string {
	return path.Join(cmp.Or(r.settings.Value("--data-dir", "-d"), "/var/lib/rancher/"+r.name), "agent")
}

// kubeletFlags gives the flags that it starts the kubelet with, as far as they stand for settings.
func (r *rancher) kubeletFlags() Command {
	flags := Command{"--read-only-port=0"}
	if r.name == "rke2" {
		flags = append(flags, "--volume-plugin-dir=/var/lib/kubelet/volumeplugins", "--file-check-frequency=5s", "--sync-frequency=30s")
	}
	for _, arg := range r.settings.Values(kubeletArg) {
		flags = append(flags, "--"+strings.TrimLeft(arg, "-"))
	}
	return flags
}

// hasOwnRuntime reports whether pods run on its own containerd.
func (r *rancher) hasOwnRuntime() bool {
	return r.settings.Value("--container-runtime-endpoint") == "" && r.settings.Value("--docker") != "true"
}

func (r *rancher) registriesFile() string {
	return cmp.Or(r.settings.Value("--private-registry"), "/etc/rancher/"+r.name+"/registries.yaml")
}

// readYAML gives a file's first document, or nil.
func readYAML(v *hostview.View, file string) *document.Node {
	text, _ := v.Read(file)
	if docs, err := document.Parse(file, text); err == nil && len(docs) > 0 {
		return docs[0]
	}
	return nil
}
