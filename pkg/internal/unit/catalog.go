package unit

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// FS is a host's files. Links in a path's parents are followed as in a chroot.
// A file that cannot be read counts as missing, and the FS must record the error
// for its own caller.
type FS interface {
	// Real follows every link in a path. The result need not exist.
	Real(path string) string
	// Readlink gives a link's text, and "" for anything else.
	Readlink(path string) string
	// List gives the sorted names in a directory.
	List(dir string) []string
	// Read gives a regular file's contents, and whether there is one.
	Read(path string) ([]byte, bool)
}

// Unit is a unit as systemd would load it.
type Unit struct {
	// Name is the unit's primary name, even if it was loaded by an alias.
	Name string
	// Path is the unit's file, its template's, or its mask; empty if it has none.
	Path   string
	Masked bool
	// DropIns are in the order they apply. A unit with no file may have some.
	DropIns []string
	// Settings are those of the file and then the drop-ins, specifiers unexpanded.
	Settings
}

// Exists reports whether the unit has a file and is not masked.
func (u *Unit) Exists() bool { return u.Path != "" && !u.Masked }

// Catalog is the units of one host. It reads files when they are first needed and
// caches them, so they must not change while it is in use.
type Catalog struct {
	fs FS
	// dirs is the search path, and forUser is set if it is that of a user's manager.
	dirs    []string
	forUser bool
	// entries maps each name in the search path to its paths, in order of precedence.
	entries  map[string][]string
	aliases  map[string][]string
	links    map[string][]string
	units    map[string]*Unit
	settings map[string]Settings
	scripts  map[string]string
}

// NewCatalog gives the units that are in fs.
func NewCatalog(fs FS) *Catalog {
	return &Catalog{fs: fs, dirs: searchPath[:], units: map[string]*Unit{}, settings: map[string]Settings{}}
}

func (c *Catalog) index() map[string][]string {
	if c.entries != nil {
		return c.entries
	}
	c.entries = map[string][]string{}
	dirs := slices.Clone(c.dirs)
	// A systemd that was built for /lib searches it before /usr/lib, so the links
	// that enable a unit must point into /lib too.
	if !c.forUser && strings.HasPrefix(c.fs.Readlink("/sbin/init"), "/lib/") {
		i := slices.Index(dirs, "/lib/systemd/system")
		dirs[i-1], dirs[i] = dirs[i], dirs[i-1]
	}
	seen := map[string]bool{}
	for _, dir := range dirs {
		if resolved := c.fs.Real(dir); !seen[resolved] {
			seen[resolved] = true
			for _, name := range c.fs.List(dir) {
				c.entries[name] = append(c.entries[name], dir+"/"+name)
			}
		}
	}
	return c.entries
}

// Installed lists, sorted, the names that have a file, an alias or a mask.
func (c *Catalog) Installed() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.index())), func(name string) bool { return !ValidName(name) })
}

const maxAliasDepth = 32

// find follows aliases and templates to a unit's primary name and its file.
func (c *Catalog) find(name string) (primary, file string) {
	for range maxAliasDepth {
		places := c.index()[name]
		if len(places) == 0 {
			places = c.index()[Template(name)]
		}
		if len(places) == 0 {
			break
		}
		file = places[0]
		target := path.Base(c.fs.Readlink(file))
		if !ValidName(target) || Type(target) != Type(name) || len(c.index()[target]) == 0 {
			return name, file
		}
		next := target
		if IsTemplate(target) {
			next = Instantiate(target, Instance(name))
		}
		if next == name {
			return name, file
		}
		name = next
	}
	return name, ""
}

// Load gives a unit with its drop-ins, by any of its names. It is never nil.
func (c *Catalog) Load(name string) *Unit {
	if u := c.units[name]; u != nil {
		return u
	}
	primary, _ := c.find(name)
	var dirs []string
	for _, alias := range append([]string{primary}, c.Aliases(primary)...) {
		dirs = append(dirs, DropInNames(alias)...)
	}
	c.units[name] = c.load(name, append(dirs, Type(name)))
	return c.units[name]
}

// load reads a unit's file, and the drop-ins in NAME.d for each of the given names.
func (c *Catalog) load(name string, dropInsOf []string) *Unit {
	u := &Unit{}
	u.Name, u.Path = c.find(name)
	if u.Path != "" {
		text, ok := c.fs.Read(u.Path)
		if u.Masked = ok && len(text) == 0 || c.fs.Real(u.Path) == "/dev/null"; u.Masked {
			return u
		}
		if !ok {
			u.Path = ""
		}
		u.Settings = Parse(text)
	}
	u.DropIns = c.dropIns(dropInsOf)
	for _, file := range u.DropIns {
		if _, ok := c.settings[file]; !ok {
			text, _ := c.fs.Read(file)
			c.settings[file] = Parse(text)
		}
		u.Settings = append(u.Settings, c.settings[file]...)
	}
	return u
}

// dropIns orders drop-ins by file name. Of those with the same file name, the one
// that is earliest in the search path wins, and then the one for the most specific
// unit name. A drop-in for a whole type, as in service.d, loses to any other.
func (c *Catalog) dropIns(names []string) []string {
	var dirs []string
	for _, name := range names {
		dirs = append(dirs, c.index()[name+".d"]...)
	}
	rank := func(dir string) int {
		if !ValidName(stem(path.Base(dir))) {
			return len(c.dirs)
		}
		return slices.Index(c.dirs, path.Dir(dir))
	}
	slices.SortStableFunc(dirs, func(a, b string) int { return rank(a) - rank(b) })
	byName := map[string]string{}
	for _, dir := range dirs {
		for _, file := range c.fs.List(dir) {
			if path.Ext(file) == ".conf" && file[0] != '.' && byName[file] == "" {
				byName[file] = dir + "/" + file
			}
		}
	}
	var files []string
	for _, file := range slices.Sorted(maps.Keys(byName)) {
		files = append(files, byName[file])
	}
	return files
}

// Aliases lists the other names of the unit whose primary name is given.
func (c *Catalog) Aliases(name string) []string {
	if c.aliases == nil {
		c.aliases = map[string][]string{}
		for _, alias := range c.Installed() {
			if primary, _ := c.find(alias); primary != alias {
				c.aliases[primary] = append(c.aliases[primary], alias)
			}
		}
	}
	aliases := slices.Clone(c.aliases[name])
	for _, template := range c.aliases[Template(name)] {
		aliases = append(aliases, Instantiate(template, Instance(name)))
	}
	return aliases
}
