package packaging

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
)

// history is a host on which updates follow each other. Its package manager knows that web needs lib.
type history struct {
	t  *testing.T
	in model.Input
}

func newHistory(t *testing.T, installed ...string) *history {
	h := &history{t: t}
	h.in.Facts.Packages = model.PackageFacts{Manager: "apt", NativeSuffix: ":amd64"}
	for _, name := range installed {
		h.byHand(name, true)
	}
	return h
}

func (h *history) byHand(name string, installed bool) {
	h.in.Facts.Packages = h.in.Facts.Packages.After([]model.PackageOp{{Package: model.Package{Name: name, Version: "1"}, After: installed}})
}

// update declares some packages, with "-" before an absent one, and checks the changes.
func (h *history) update(entries, want string) {
	h.t.Helper()
	h.in.To = &config.Resolved{}
	for entry := range strings.FieldsSeq(entries) {
		name, absent := strings.CutPrefix(entry, "-")
		h.in.To.Packages = append(h.in.To.Packages, config.Package{Name: name, Absent: absent})
	}
	host := &h.in.Facts.Packages
	if r := Request(h.in); !r.Empty() {
		host.Resolution = &model.PackageResolution{Ops: resolve(*host, r)}
	} else if strings.Contains(want, "create") || strings.Contains(want, "delete") {
		h.t.Errorf("%q asks for nothing", entries)
	}
	d := Compare(h.in)
	var got []string
	for _, c := range d.Changes {
		got = append(got, fmt.Sprint(c.Effect, " ", c.Name))
	}
	if text := strings.Join(got, ", "); text != want {
		h.t.Errorf("%q: got %q, want %q", entries, text, want)
	}
	*host = host.After(d.Ops)
	host.Resolution, h.in.From, h.in.Facts.Ledger.Packages = nil, h.in.To, d.Claims
}

func resolve(host model.PackageFacts, r model.PackageRequest) (ops []model.PackageOp) {
	add := func(name string, comes, auto bool) {
		ops = append(ops, model.PackageOp{Package: model.Package{Name: name, Version: "1"}, Before: !comes, After: comes, Auto: auto})
	}
	for _, p := range r.Install {
		if add(p.Name, true, false); p.Name == "web" && !host.Has("lib", "") {
			add("lib", true, true)
		}
	}
	webGoes := strings.Contains(fmt.Sprint(r.Remove, r.Unneeded), "web")
	for _, name := range append(r.Remove, r.Unneeded...) {
		if name != "lib" || webGoes || !host.After(ops).Has("web", "") {
			add(name, false, false)
		}
	}
	return ops
}

func TestWhatWeBroughtGoesWithItsEntry(t *testing.T) {
	h := newHistory(t, "own")
	h.update("own web:amd64", "create lib, adopt own, create web")
	if r := Request(h.in); !r.Empty() {
		t.Errorf("a config that is in place asks for %v", r)
	}
	h.update("own web", "")
	h.update("", "delete lib, release own, delete web")
	if claims := h.in.Facts.Ledger.Packages; claims != nil {
		t.Errorf("the ledger still has %v", claims)
	}
}

func TestAPackageThatIsNeededGoesLater(t *testing.T) {
	h := newHistory(t)
	h.update("lib", "create lib")
	h.update("web", "release lib, create web")
	h.update("", "delete lib, delete web")
}

func TestADependencyThatSomeoneAskedForStays(t *testing.T) {
	h := newHistory(t)
	h.update("web", "create lib, create web")
	h.byHand("lib", true)
	h.update("", "delete web")
}

func TestAnAbsentPackageStaysRemoved(t *testing.T) {
	h := newHistory(t, "own")
	h.update("-own", "delete own")
	h.update("", "release own")
}

func TestDriftIsRepairedOrLeftAndChangesNoOwner(t *testing.T) {
	h := newHistory(t, "own")
	h.update("own -old", "adopt old, adopt own")
	h.byHand("own", false)
	h.byHand("old", true)
	h.in.LeaveDrift = func(policy.Change) bool { return true }
	h.update("own -old", "")
	h.in.LeaveDrift = nil
	h.update("own -old", "repair old, repair own")
	h.update("", "release old, release own")
}

func TestShortVersions(t *testing.T) {
	host := model.PackageFacts{ShortVersions: true, Installed: []model.InstalledPackage{{Package: model.Package{Name: "a", Version: "2:1.20-3.el9"}}}}
	for version, want := range map[string]bool{"2:1.20-3.el9": true, "1.20-3.el9": true, "1.20": true, "2:1.20": true, "1.2": false, "1:1.20": false, "1.20-3": false} {
		if host.Has("a", version) != want {
			t.Errorf("version %s: want %v", version, want)
		}
	}
}
