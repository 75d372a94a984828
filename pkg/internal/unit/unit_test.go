package unit_test

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/internal/unit"
)

// The expected values are what systemd 252 does with the same files.

const (
	etc = unit.ConfigDir + "/"
	usr = "/usr/lib/systemd/system/"
)

// files maps a path to its contents, or to "-> " and an absolute target.
type files map[string]string

func (f files) Readlink(file string) string {
	if target, ok := strings.CutPrefix(f[file], "-> "); ok {
		return target
	}
	return ""
}

func (f files) Real(file string) string {
	for f.Readlink(file) != "" {
		file = f.Readlink(file)
	}
	return file
}

func (f files) Read(file string) ([]byte, bool) {
	text, ok := f[f.Real(file)]
	return []byte(text), ok
}

func (f files) List(dir string) []string {
	names := map[string]bool{}
	for file := range f {
		if below, ok := strings.CutPrefix(file, dir+"/"); ok {
			name, _, _ := strings.Cut(below, "/")
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

func equal(t *testing.T, what string, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("%s: got %v, want %s", what, got, want)
	}
}

func TestSyntax(t *testing.T) {
	for text, want := range map[string]string{
		"\ufeff[A]\r\n k = a b \r\n":   "[{A k a b}]",
		"k=outside\n[A]\nno sign\nk==": "[{A k =}]",
		"[A]\nk=a\\\n# b\n; c\nd":      "[{A k a d}]",
		"[A]\nk=a\\\\\nl=b":            `[{A k a\\} {A l b}]`,
		"[A]\nk=a\\ \nl=b":             `[{A k a\} {A l b}]`,
		"[A]\n# a\\\nk=b # c":          "[{A k b # c}]",
		"[A]\nk=a\\":                   "[{A k a}]",
	} {
		equal(t, text, unit.Parse([]byte(text)), want)
	}
}

func TestAnEmptyValueResetsAllButDependencies(t *testing.T) {
	for _, c := range [][3]string{
		{"Service", "ExecStart", "[b]"}, {"Install", "WantedBy", "[b]"}, {"Install", "Alias", "[b]"},
		{"Unit", "Before", "[a b]"}, {"Unit", "Requires", "[a b]"}, {"Install", "Also", "[a b]"},
	} {
		settings := unit.Parse(fmt.Appendf(nil, "[%s]\n%[2]s=a\n%[2]s=\n%[2]s=b", c[0], c[1]))
		equal(t, c[1], settings.Values(c[0], c[1]), c[2])
	}
}

func TestABadBooleanIsSkipped(t *testing.T) {
	for lines, want := range map[string]string{"": "true", "k=OFF": "false", "k=no\nk=": "false", "k=no\nk=maybe": "false", "k=no\nk=1": "true"} {
		equal(t, lines, unit.Parse([]byte("[A]\n"+lines)).Bool("A", "k", true), want)
	}
}

func TestSpecifiers(t *testing.T) {
	equal(t, "an instance", unit.Expand("%i %I %f %p %P %j %%i %H", `a-b-c@x\x2dy-z.service`), `x\x2dy-z x-y/z /x-y/z a-b-c a/b/c c %i %H`)
	equal(t, "a plain unit", unit.Expand("%n %N [%i] %f %E", "var-data.mount"), "var-data.mount var-data [] /var/data /etc")
}

func TestDropIns(t *testing.T) {
	f := files{usr + "a-b@.service": "[Unit]", etc + "other@.service": "-> " + usr + "a-b@.service"}
	want := []string{
		etc + "a-.service.d/0.conf", usr + "a-b@x.service.d/1.conf", etc + "a-b@.service.d/2.conf", etc + "a-@x.service.d/3.conf",
		etc + "a-@.service.d/4.conf", etc + "other@x.service.d/5.conf", etc + "service.d/6.conf",
	}
	ignored := []string{
		etc + "a-@x.service.d/0.conf", // The plain beginning comes first.
		etc + "service.d/1.conf",      // One for a whole type loses to any other.
		usr + "a-b@x.service.d/2.conf", etc + "a-b@y.service.d/7.conf", etc + "a-b@x.service.d/.8.conf", etc + "a-b@x.service.d/9.txt",
	}
	for _, file := range slices.Concat(want, ignored) {
		f[file] = "[Unit]"
	}
	equal(t, "drop-ins", unit.NewCatalog(f).Load("other@x.service").DropIns, fmt.Sprint(want))
}

func TestWhichFileCounts(t *testing.T) {
	c := unit.NewCatalog(files{
		usr + "a.service": "[Unit]", etc + "a.service": "[Unit]", "/run/systemd/system/a.service": "[Unit]",
		usr + "b.service": "[Unit]", "/run/systemd/generator/b.service": "[Unit]",
		usr + "null.service": "[Unit]", etc + "null.service": "-> /dev/null",
		usr + "empty.service": "[Unit]", etc + "empty.service": "",
		etc + "alias.service": "-> " + usr + "a.service",
		etc + "t@.service":    "-> /dev/null",
	})
	for name, want := range map[string]string{
		"a.service":     "a.service " + etc + "a.service true",
		"alias.service": "a.service " + etc + "a.service true",
		"b.service":     "b.service /run/systemd/generator/b.service true",
		"null.service":  "null.service " + etc + "null.service false",
		"empty.service": "empty.service " + etc + "empty.service false",
		"t@1.service":   "t@1.service " + etc + "t@.service false",
		"none.service":  "none.service  false",
	} {
		u := c.Load(name)
		equal(t, name, fmt.Sprint(u.Name, " ", u.Path, " ", u.Exists()), want)
	}
}

func TestEnable(t *testing.T) {
	c := unit.NewCatalog(files{
		usr + "a.service":                  "[Install]\nWantedBy=x.target\nRequiredBy=y.target\nAlias=b.service\nAlso=a.socket",
		usr + "a.socket":                   "[Install]\nWantedBy=sockets.target\nAlso=a.service",
		usr + "t@.service":                 "[Install]\nWantedBy=%p-%i.target\nDefaultInstance=one",
		usr + "static.service":             "[Unit]",
		etc + "service.d/all.conf":         "[Install]\nWantedBy=never.target",
		etc + "masked.service":             "-> /dev/null",
		"/run/systemd/generator/g.service": "[Install]\nWantedBy=x.target",
	})
	none := func(string) bool { return false }
	for name, want := range map[string]string{
		"a.service":     "[b.service x.target.wants/a.service y.target.requires/a.service sockets.target.wants/a.socket]",
		"t@.service":    "[t-one.target.wants/t@one.service]",
		"t@two.service": "[t-two.target.wants/t@two.service]",
	} {
		links, err := c.Enable(name, none)
		var got []string
		for _, link := range links {
			got = append(got, strings.TrimPrefix(link.Path, etc))
		}
		equal(t, name, fmt.Sprint(got, err), want+" <nil>")
	}
	for name, want := range map[string]error{
		"static.service": unit.ErrStatic, "masked.service": unit.ErrMasked, "g.service": unit.ErrGenerated, "none.service": unit.ErrNotInstalled,
	} {
		if _, err := c.Enable(name, none); !errors.Is(err, want) {
			t.Errorf("%s: got the error %v, want %v", name, err, want)
		}
	}
}

func TestDisableLeavesTheVendorsLinks(t *testing.T) {
	f := files{usr + "a.service": "[Unit]"}
	for _, link := range []string{etc + "b.service", etc + "x.target.requires/a.service", usr + "y.target.wants/a.service"} {
		f[link] = "-> " + usr + "a.service"
	}
	c := unit.NewCatalog(f)
	equal(t, "links", c.Disable("a.service", func(string) bool { return false }), fmt.Sprint([]string{etc + "b.service", etc + "x.target.requires/a.service"}))
	equal(t, "wanted by", c.WantedBy("b.service"), "[x.target y.target]")
	equal(t, "required", c.Required("x.target"), "[a.service]")
}

func TestOfPath(t *testing.T) {
	for file, want := range map[string]unit.Role{
		"a.service": unit.Fragment, "a.service.d/x.conf": unit.DropIn, "x.target.upholds/a.service": unit.Dependency,
		"a.service.d/x.txt": unit.NoRole, "service.d/x.conf": unit.NoRole, "../user/a.service": unit.NoRole, "a b.service": unit.NoRole,
	} {
		if name, role := unit.OfPath(path.Join(etc, file)); role != want || (name == "a.service") == (want == unit.NoRole) {
			t.Errorf("%s: got %q in role %d, want role %d", file, name, role, want)
		}
	}
}
