package kubenode

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
)

// checkSourceForContainerd refuses a source that is not one whole registry. To send all of
// the registry's images to the mirror would let it answer for some that it was not trusted with.
func checkSourceForContainerd(source string) error {
	if strings.ContainsAny(source, "/*") {
		return fmt.Errorf("containerd mirrors only one whole registry, and %s is not one; name the registry alone as the source", source)
	}
	return nil
}

// writeRancherHosts writes the mirrors where k3s and RKE2 write those of their registries.yaml.
// They leave a directory alone unless that file names its registry.
func (g *generator) writeRancherHosts(r *rancher) error {
	own := readYAML(g.View, r.registriesFile())
	for _, m := range g.config.Mirrors {
		if own.Get("mirrors", m.Source) != nil || own.Get("configs", m.Source) != nil {
			return fmt.Errorf("%s names %s too, so %s would replace its mirrors; take it out of one of the two", r.registriesFile(), m.Source, r.name)
		}
	}
	dir := r.agentDir() + "/etc/containerd"
	if text, ok := g.Read(dir + "/config.toml"); ok && !strings.Contains(string(text), dir+"/certs.d") {
		return fmt.Errorf("the containerd of %s does not read %s/certs.d; upgrade it, or set config_path in its template", r.name, dir)
	}
	return g.writeHosts(dir + "/certs.d")
}

// writeHosts writes a hosts.toml for each source. root is containerd's config_path.
func (g *generator) writeHosts(root string) error {
	for _, m := range g.config.Mirrors {
		if err := checkSourceForContainerd(m.Source); err != nil {
			return err
		}
		if err := g.write(g.hostDir(root, m.Source)+"/hosts.toml", g.hostsFile(root, m)); err != nil {
			return err
		}
	}
	return nil
}

// hostDir gives a registry's directory. containerd looks for HOST_PORT_ before HOST:PORT.
func (g *generator) hostDir(root, host string) string {
	if name, port, ok := strings.Cut(host, ":"); ok && g.Exists(root+"/"+name+"_"+port+"_") {
		host = name + "_" + port + "_"
	}
	return root + "/" + host
}

// hostsFile gives the text of a hosts.toml. containerd tries each table in order, and then the top level.
func (g *generator) hostsFile(root string, m config.Mirrors) string {
	// Only for tags does the order decide which image is pulled, so theirs is kept.
	mirrors := append(slices.DeleteFunc(slices.Clone(m.ByDigest), func(mirror string) bool { return slices.Contains(m.ByTag, mirror) }), m.ByTag...)
	if slices.ContainsFunc(m.ByTag, func(mirror string) bool { return !slices.Contains(m.ByDigest, mirror) }) {
		g.Warnings = append(g.Warnings, "containerd also pulls by digest from the tag mirrors of "+m.Source+
			", since it cannot limit a mirror to tags; to say that this is meant, name them in an ImageDigestMirrorSet too")
	}
	top, tables := g.certificates(root, m.Source), ""
	for i, mirror := range mirrors {
		url, settings := g.endpoint(root, mirror, slices.Contains(m.ByTag, mirror))
		if m.NeverContactSource && i == len(mirrors)-1 {
			top = "server = " + url + "\n" + settings
		} else {
			tables += "\n[host." + url + "]\n" + settings
		}
	}
	if tables == "" {
		// containerd 1.6 passes over a file that has no such table.
		tables = "\n[host]\n"
	}
	return top + tables
}

// endpoint gives a mirror's URL, in quotes, and its lines in hosts.toml.
func (g *generator) endpoint(root, mirror string, servesTags bool) (url, settings string) {
	host, prefix, hasPrefix := strings.Cut(mirror, "/")
	settings = "capabilities = [\"pull\"]\n"
	if servesTags {
		settings = "capabilities = [\"pull\", \"resolve\"]\n"
	}
	switch certificates := g.certificates(root, host); {
	case host == "docker.io":
		url = "https://registry-1.docker.io"
	case certificates == "" && isLoopback(host):
		url, settings = "http://"+host, settings+"skip_verify = true\n"
	default:
		url, settings = "https://"+host, settings+certificates
	}
	if hasPrefix {
		url, settings = url+"/v2/"+prefix, settings+"override_path = true\n"
	}
	return strconv.Quote(url), settings
}

// certificates gives the lines that name the certificates in a registry's
// directory. containerd finds those by itself only where there is no hosts.toml.
func (g *generator) certificates(root, host string) (lines string) {
	dir := g.hostDir(root, host)
	var authorities, clients []string
	for _, file := range g.Glob(dir + "/*.crt") {
		authorities = append(authorities, strconv.Quote(file))
	}
	for _, file := range g.Glob(dir + "/*.cert") {
		key := strings.TrimSuffix(file, ".cert") + ".key"
		if !g.Exists(key) {
			key = ""
		}
		clients = append(clients, fmt.Sprintf("[%q, %q]", file, key))
	}
	if len(authorities) > 0 {
		lines = "ca = [" + strings.Join(authorities, ", ") + "]\n"
	}
	if len(clients) > 0 {
		lines += "client = [" + strings.Join(clients, ", ") + "]\n"
	}
	return lines
}
