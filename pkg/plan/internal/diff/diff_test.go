package diff

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/mcagent/mcagent/pkg/config"
	"github.com/mcagent/mcagent/pkg/internal/unit"
	"github.com/mcagent/mcagent/pkg/plan/internal/hostview"
	"github.com/mcagent/mcagent/pkg/plan/internal/model"
	"github.com/mcagent/mcagent/pkg/policy"
	"github.com/mcagent/mcagent/test/rig"
)

var blobs = config.MemBlobs{}

func file(path, text string) config.Entry {
	return config.Entry{Path: path, Type: config.File, Content: new(blobs.Add([]byte(text)))}
}

func entries(list ...config.Entry) config.Resolved {
	return config.Resolved{Entries: list, Blobs: blobs}
}

// changes puts a host with some files on one config, edits it by hand, and compares it with another.
func changes(t *testing.T, in model.Input, host, byHand map[string]string) (string, model.Work) {
	t.Helper()
	nodes := map[string]model.Node{}
	write := func(files map[string]string) model.Tree {
		for path, text := range files {
			nodes[path] = model.Node{Type: model.File, Mode: 0o644, Content: blobs.Add([]byte(text))}
		}
		return hostview.NewMemTree(nodes, blobs)
	}
	first, err := Compute(model.Input{To: in.From, Facts: model.Facts{Tree: write(host), First: true}})
	rig.Must(t, err)
	maps.Copy(nodes, first.After.Replaced())
	in.Facts.Tree, in.Facts.Ledger = write(byHand), first.Ledger
	delta, err := Compute(in)
	if err != nil {
		return err.Error(), model.Work{}
	}
	var lines []string
	for _, c := range delta.Changes {
		lines = append(lines, fmt.Sprintf("%s %s %s: %s %v", c.Op, c.Kind, c.Name, c.Effect, c.Details))
	}
	return strings.Join(lines, "; "), delta.Work
}

func TestEachChangeHasItsEffect(t *testing.T) {
	one, two, theirs := entries(file("/a", "1")), entries(file("/a", "2")), map[string]string{"/a": "2"}
	const service = unit.ConfigDir + "/a.service"
	enabled := entries(file(service, "[Install]\nWantedBy=b.target"), file(service+".d/c.conf", ""))
	enabled.Units = []config.Unit{{Name: "a.service", Enabled: new(true)}}
	arguments := func(list ...string) config.Resolved { return config.Resolved{OS: config.OS{KernelArguments: list}} }
	disks := func(digest string) config.Resolved {
		return config.Resolved{Frozen: map[string]string{"storage.disks": digest}}
	}
	for _, tc := range []struct {
		from, to     config.Resolved
		host, byHand map[string]string
		boot         model.BootFacts
		want         string
	}{
		{from: one, to: one},
		{to: one, want: "add file /a: create []"},
		{to: two, host: theirs, want: "add file /a: adopt []"},
		{to: one, host: theirs, want: "add file /a: replace [contents]"},
		{from: one, to: two, want: "modify file /a: update [contents]"},
		{from: one, to: one, byHand: theirs, want: "modify file /a: repair [contents]"},
		{from: one, want: "remove file /a: delete []"},
		{from: one, host: theirs, want: "remove file /a: restore [contents]"},
		{from: two, host: theirs, want: "remove file /a: release []"},
		{to: enabled, want: "add unit a.service: create [unit file drop-in c.conf enable]"},
		{from: arguments("a", "b"), to: arguments("b", "b"), want: "modify kernelArguments kernelArguments: update [remove a add b]"},
		{from: arguments("a", "b"), to: arguments("b", "a"), want: "modify kernelArguments kernelArguments: update [order]"},
		{to: arguments("a"), boot: model.BootFacts{Cmdline: []string{"a"}}, want: "add kernelArguments kernelArguments: adopt [add a]"},
		{from: disks("1"), to: disks("1")},
		{from: disks("1"), to: disks("2"), want: "cannot apply storage.disks: only a host's first boot can change it"},
		{to: disks("1"), want: "cannot apply storage.disks: only a host's first boot can change it"},
	} {
		in := model.Input{From: &tc.from, To: &tc.to, Facts: model.Facts{Boot: tc.boot}}
		if got, _ := changes(t, in, tc.host, tc.byHand); got != tc.want {
			t.Errorf("got %q, want %q", got, tc.want)
		}
	}
}

func TestDriftThatIsLeftIsNeitherNamedNorWritten(t *testing.T) {
	from, to := entries(file("/a", "1"), file("/b", "1")), entries(file("/a", "1"), file("/b", "2"))
	in := model.Input{From: &from, To: &to, LeaveDrift: func(policy.Change) bool { return true }}
	got, work := changes(t, in, nil, map[string]string{"/a": "edited", "/b": "edited"})
	if want := "modify file /b: update [contents]"; got != want || len(work.Paths) != 1 || work.Paths[0].Path != "/b" {
		t.Errorf("got %q and %+v, want only %q", got, work.Paths, want)
	}
}
