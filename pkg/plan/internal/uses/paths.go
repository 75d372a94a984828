package uses

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
)

// ProgramDirs are searched for a command that has no slash.
var ProgramDirs = [...]string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// ostreeLinks are the same on each host of the CoreOS family, whose configs use
// both names freely. An imagined host does not show them.
var ostreeLinks = [...][2]string{
	{"/var/home", "/home"}, {"/var/roothome", "/root"}, {"/var/opt", "/opt"}, {"/var/srv", "/srv"}, {"/var/mnt", "/mnt"}, {"/var/usrlocal", "/usr/local"},
}

// canonical gives the one name under which a path is indexed.
func canonical(file string) string {
	for _, link := range ostreeLinks {
		if hostview.Within(file, link[0]) {
			return link[1] + file[len(link[0]):]
		}
	}
	return file
}

// broadDirs hold the files of many programs, so to name one says nothing of a file in it.
var broadDirs = strings.Fields(`/ /bin /boot /dev /etc /home /lib /lib64 /media /mnt /opt /proc /run /sbin /srv /sys /tmp /usr /var
	/etc/containers /etc/containers/systemd /etc/default /etc/sysconfig /etc/systemd /etc/systemd/system /opt/bin
	/usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/sbin /usr/share /usr/local
	/usr/local/bin /usr/local/etc /usr/local/lib /usr/local/libexec /usr/local/sbin /usr/local/share
	/var/cache /var/lib /var/local /var/log /var/run /var/spool /var/tmp`)

func isBroad(dir string) bool { return slices.Contains(broadDirs, dir) }

func isHome(dir string) bool { return dir == "/root" || hostview.Parent(dir) == "/home" }

var (
	// webRoots are the names of directories that hold only what a web server sends.
	webRoots = []string{"html", "htdocs", "public_html", "wwwroot", "webroot"}
	// siteDirs are the names of those that may hold an application as well.
	siteDirs   = []string{"www", "public", "static", "srv", "caddy"}
	pageTypes  = strings.Fields(".html .htm .css .png .jpg .jpeg .gif .svg .ico .webp .woff .woff2 .pdf")
	assetTypes = strings.Fields(".js .json .txt .xml .php .map .webmanifest")
)

// isServed reports whether a path, as its reader sees it, is that of a page or
// an asset in a web root. An application reads its templates only once.
func isServed(file string) bool {
	dirs, ext := strings.Split(path.Dir(file), "/"), path.Ext(file)
	under := func(names ...string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return slices.Contains(names, dir) })
	}
	switch {
	case under("templates", "views", "etc"):
		return false
	case slices.Contains(pageTypes, ext) || path.Base(file) == "robots.txt":
		return under(webRoots...) || under(siteDirs...)
	}
	return slices.Contains(assetTypes, ext) && under(webRoots...)
}

// IsVolatile reports whether a path is in a tree that the kernel or running services keep.
func IsVolatile(file string) bool {
	return slices.ContainsFunc([]string{"/proc", "/sys", "/dev", "/run", "/var/run"}, func(top string) bool { return hostview.Within(file, top) })
}

// maxText bounds a file that is searched for commands and paths.
const maxText = 1 << 20

// declaredFiles finds what a config declares, by any path that leads to it.
type declaredFiles struct {
	host     *hostview.View
	entries  map[string]*config.Entry
	hasLinks bool
	realDirs map[string]string
}

func newDeclaredFiles(host *hostview.View, c *config.Resolved) *declaredFiles {
	d := &declaredFiles{host: host, entries: make(map[string]*config.Entry, len(c.Entries)), realDirs: map[string]string{}}
	for i := range c.Entries {
		e := &c.Entries[i]
		d.entries[canonical(e.Path)], d.entries[canonical(d.realParent(e.Path))] = e, e
		d.hasLinks = d.hasLinks || e.Type == config.Symlink
	}
	return d
}

func (d *declaredFiles) realDir(dir string) string {
	resolved, known := d.realDirs[dir]
	if !known {
		if resolved = dir; !IsVolatile(dir) {
			resolved = d.host.TryReal(dir)
		}
		d.realDirs[dir] = resolved
	}
	return resolved
}

func (d *declaredFiles) realParent(file string) string {
	dir := hostview.Parent(file)
	if resolved := d.realDir(dir); resolved != dir {
		return path.Join(resolved, path.Base(file))
	}
	return file
}

func (d *declaredFiles) isLink(file string) bool {
	e := d.entries[canonical(file)]
	return e != nil && e.Type == config.Symlink
}

// routes gives the names under which a change to what a path leads to may come. Its
// last element is followed only if it is a declared link, or is known to be a directory.
func (d *declaredFiles) routes(file string, isDir bool) []string {
	if !path.IsAbs(file) {
		return []string{file}
	}
	resolved := d.realParent(file)
	routes := model.AppendNew([]string{canonical(file)}, canonical(resolved))
	if isDir || d.isLink(resolved) {
		routes = model.AppendNew(routes, canonical(d.realDir(file)))
	}
	return routes
}

// linksAbove lists the declared links among a path's parents.
func (d *declaredFiles) linksAbove(file string) []string {
	if !d.hasLinks || !path.IsAbs(file) {
		return nil
	}
	var links []string
	for dir := hostview.Parent(file); dir != "/"; dir = hostview.Parent(dir) {
		if d.isLink(dir) {
			links = append(links, canonical(dir))
		}
	}
	return links
}

// find gives the declared path of the regular file that a path leads to, or "".
func (d *declaredFiles) find(file string) string {
	if !path.IsAbs(file) || hostview.IsGlob(file) {
		return ""
	}
	for _, route := range d.routes(file, false) {
		if e := d.entries[route]; e != nil && e.Type != config.Symlink && e.Type != config.Directory {
			return e.Path
		}
	}
	return ""
}

// localDirs hold the programs that an administrator has put on the host.
var localDirs = []string{"/usr/local", "/opt", "/srv", "/root"}

// findProgram is find, but also gives a script that the host has in one of localDirs.
func (d *declaredFiles) findProgram(file string) string {
	found := d.find(file)
	isLocal := slices.ContainsFunc(localDirs, func(dir string) bool { return hostview.Within(canonical(file), dir) })
	if found == "" && isLocal && !hostview.IsGlob(file) {
		d.host.Try(func() {
			if d.text(file) != "" {
				found = file
			}
		})
	}
	return found
}

// text gives a declared file's contents, and "" if they are large, binary or not known.
func (d *declaredFiles) text(declared string) string {
	if d.host.Stat(declared).Content.Size > maxText {
		return ""
	}
	data, _ := d.host.TryRead(declared)
	if bytes.IndexByte(data, 0) >= 0 {
		return ""
	}
	return strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
}
