package uses

import (
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
)

// server says how a well-known server's config names other files. Its directives are in lower case.
type server struct {
	units []string
	// configs are where its config begins. The usual drop-ins are listed too, since an imagined host has no main file.
	configs []string
	// includes name more config, keys name certificates and keys that it loads with its config, and roots name web roots.
	includes, keys, roots []string
}

var servers = []server{
	{
		units:    []string{"nginx.service"},
		configs:  []string{"/etc/nginx/nginx.conf", "/etc/nginx/conf.d/*.conf", "/etc/nginx/sites-enabled/*"},
		includes: []string{"include"},
		keys: strings.Fields(`ssl_certificate ssl_certificate_key ssl_client_certificate ssl_trusted_certificate ssl_dhparam ssl_crl
			proxy_ssl_certificate proxy_ssl_certificate_key proxy_ssl_trusted_certificate`),
		roots: []string{"root", "alias"},
	},
	{
		units:    []string{"apache2.service", "httpd.service"},
		configs:  []string{"/etc/apache2/apache2.conf", "/etc/apache2/sites-enabled/*.conf", "/etc/httpd/conf/httpd.conf", "/etc/httpd/conf.d/*.conf"},
		includes: []string{"include", "includeoptional"},
		keys:     strings.Fields(`sslcertificatefile sslcertificatekeyfile sslcertificatechainfile sslcacertificatefile`),
		roots:    []string{"documentroot"},
	},
	{configs: []string{"/etc/haproxy/haproxy.cfg", "/etc/haproxy/conf.d/*.cfg"}, keys: []string{"crt", "ca-file", "crl-file"}},
	{
		configs: []string{"/etc/postfix/main.cf"},
		keys:    strings.Fields(`smtpd_tls_cert_file smtpd_tls_key_file smtp_tls_cert_file smtp_tls_key_file`),
	},
	{
		configs:  []string{"/etc/dovecot/dovecot.conf", "/etc/dovecot/conf.d/*.conf"},
		includes: []string{"!include", "!include_try"},
		keys:     strings.Fields(`ssl_cert ssl_key ssl_server_cert_file ssl_server_key_file`),
	},
	{
		configs:  []string{"/etc/redis/redis.conf", "/etc/redis.conf", "/etc/valkey/valkey.conf"},
		includes: []string{"include"},
		keys:     []string{"tls-cert-file", "tls-key-file", "tls-ca-cert-file", "aclfile"},
	},
}

// serverFiles is what the configs of the well-known servers name.
type serverFiles struct {
	// loadedBy maps a file to one config of each server that loads it.
	loadedBy map[string][]string
	// roots has the web roots of each unit.
	roots map[string][]string
}

// LoadedBy gives, for each well-known server that loads a file, the config that leads to it.
func (x *Index) LoadedBy(file string) []string { return x.serverFiles().loadedBy[canonical(file)] }

// serverFiles reads the configs on first use, the host's own too. What cannot be read names nothing.
func (x *Index) serverFiles() *serverFiles {
	if x.servers == nil {
		x.servers = &serverFiles{loadedBy: map[string][]string{}, roots: map[string][]string{}}
		x.host.Try(func() {
			for _, s := range servers {
				r := configReader{Index: x, server: s, read: map[string]bool{}, loaded: map[string]bool{}}
				for _, pattern := range s.configs {
					for _, r.config = range x.host.Glob(pattern) {
						r.readFile(r.config)
					}
				}
			}
		})
	}
	return x.servers
}

// configReader follows the includes of one server.
type configReader struct {
	*Index
	server server
	// config is the file at which the reading began.
	config       string
	read, loaded map[string]bool
}

func (r *configReader) readFile(file string) {
	if r.read[file] {
		return
	}
	r.read[file] = true
	for line := range strings.Lines(r.files.text(file)) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.FieldsFunc(line, func(c rune) bool { return strings.ContainsRune(" \t\n;{}=<\"'", c) })
		for i := 1; i < len(words); i++ {
			r.readDirective(strings.ToLower(words[i-1]), words[i])
		}
	}
}

func (r *configReader) readDirective(name, value string) {
	includes := slices.Contains(r.server.includes, name)
	if includes && !path.IsAbs(value) {
		// The config is in /etc/NAME or below it.
		value = path.Join("/etc", strings.Split(r.config, "/")[2], value)
	}
	switch {
	case !path.IsAbs(value) || strings.Contains(value, "$") || IsVolatile(value):
	case includes || slices.Contains(r.server.keys, name):
		for _, file := range r.host.Glob(path.Clean(value)) {
			r.load(file)
			if includes {
				r.readFile(file)
			}
		}
	case slices.Contains(r.server.roots, name) && !hostview.IsGlob(value):
		for _, name := range r.server.units {
			r.servers.roots[name] = append(r.servers.roots[name], path.Clean(value))
		}
	}
}

// load records a file under its own name, and under that of a link's target.
func (r *configReader) load(file string) {
	for _, route := range [...]string{canonical(file), canonical(r.host.Real(file))} {
		if !r.loaded[route] {
			r.loaded[route] = true
			r.servers.loadedBy[route] = append(r.servers.loadedBy[route], r.config)
		}
	}
}

// webRootsOf gives a source for the pages and assets that a unit serves, or nil.
func (x *Index) webRootsOf(name string) *source {
	if !slices.ContainsFunc(servers, func(s server) bool { return slices.Contains(s.units, name) }) {
		return nil
	}
	// Any other file there may be the code or the settings of an application.
	from := &source{unit: name, setting: "its config", readsAnew: func(_ Link, file string) bool {
		return isServed("/html/"+path.Base(file)) && !strings.Contains(file, "/templates/") && !strings.Contains(file, "/views/")
	}}
	for _, root := range x.serverFiles().roots[name] {
		from.uses = append(from.uses, use{from: from, path: root, link: Beneath})
	}
	return from
}
